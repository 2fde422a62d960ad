"""Runs one release's hooks, one after another. The record lists those that ended, so none runs twice."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from gitsync.apply.ssa.dry_run import create, dry_run
from gitsync.apply.ssa.errors import explain, is_inconclusive
from gitsync.apply.ssa.immutable import check_as_new
from gitsync.apply.ssa.managed_fields import entries_of, is_ours
from gitsync.apply.ssa.merge import pods_of_job
from gitsync.cluster.client import version_of
from gitsync.cluster.deletion import Deleter
from gitsync.cluster.errors import ApiError, Unreachable
from gitsync.cluster.target import Target
from gitsync.model import kinds
from gitsync.model.annotation_table import Phase
from gitsync.model.annotations import OWNER, PAUSED
from gitsync.model.desired import Desired
from gitsync.model.durations import format_duration
from gitsync.model.health import Verdict
from gitsync.model.hooks import HOOK_RUN
from gitsync.model.objects import GroupKind, Json, Ref, dig, has_ended, with_value, without
from gitsync.model.problems import Failure, Problem
from gitsync.model.record import Entry, HookRun, Provenance, provenance_of
from gitsync.model.redact import REDACTOR
from gitsync.model.report import Change, OnChange
from gitsync.runtime.cancellation import Waiting
from gitsync.store.record import Record

Judge = Callable[[Json], Verdict]
WhyStuck = Callable[[Desired], Verdict | None]
RequireKind = Callable[[Desired], None]
PHASES: tuple[Phase, ...] = ("pre", "sync", "post", "fail")

_RUNS_TO_COMPLETION = (kinds.JOB, kinds.POD)
_TTL = ("spec", "ttlSecondsAfterFinished")


class WaitingForHook(Waiting):
    def __init__(self, hook: Desired, phase: Phase, is_over: Callable[[], bool]) -> None:
        super().__init__(f"waiting for the {phase} hook {hook.ref}", is_over)
        self.hook = hook


@dataclass(eq=False)
class Hooks:
    """Runs the hooks during one pass. It raises Waiting for a hook that has not ended yet."""

    record: Record
    target: Target
    run: HookRun
    hooks: Sequence[Desired]
    hands_over: Callable[[str, Ref], bool]
    judge: Judge
    timeout: float
    on_change: OnChange
    why_stuck: WhyStuck
    require_kind: RequireKind

    def __post_init__(self) -> None:
        self.hooks = sorted(self.hooks, key=_order)
        self._cluster = self.target.cluster
        self._deleter = Deleter(self.target)

    def due(self, phase: Phase, wave: int | None = None) -> list[Desired]:
        if _step_name(phase, wave) in self.run.done:
            return []
        cases = {self.run.install, self.run.install or (phase == "post" and self.run.owes_install)}
        in_wave = ((hook, hook.policy.hook) for hook in self.hooks if wave in (None, hook.policy.wave))
        return [hook for hook, spec in in_wave if spec and any(spec.runs_in(phase, install=c) for c in cases)]

    def check(self, changing: set[GroupKind]) -> list[Problem]:
        if self._has_begun():
            return []
        hooks = list({hook.ref: hook for phase in PHASES for hook in self.due(phase)}.values())
        changing = changing | {hook.ref.group_kind for hook in hooks}

        def check_one(hook: Desired) -> Problem | None:
            try:
                check_as_new(self._cluster, hook.ref, hook.body, {})
            except ApiError as error:
                if not is_inconclusive(error, changing):
                    return explain(error, hook, self._cluster, ())
            return None

        served = [hook for hook in hooks if not hook.lacks_kind]
        return [problem for problem in self._cluster.in_parallel(check_one, served) if problem]

    def begin(self) -> None:
        if not self._has_begun():
            self._end_superseded()
        self.record.update(run=self.run)

    def perform(self, phase: Phase, wave: int | None = None) -> None:
        hooks = self.due(phase, wave)
        if hooks and phase != "fail":  # the phase that failed is the first that is still due
            self._raise_if_failed()
        ended: list[Desired] = []
        for _, of_wave in groupby(hooks, lambda hook: hook.policy.wave):
            running = []
            for hook in of_wave:
                if f"{phase} {hook.ref}" in self.run.done:
                    ended.append(hook)
                elif _runs_beside_others(hook):
                    running.append((hook, self._start(hook, phase)))
                else:
                    self._finish(hook, phase, self._start(hook, phase), ended)
            for hook, live in running:
                self._finish(hook, phase, live, ended)
        if hooks:
            self._clean_up(hooks, "succeeded")
            self._save(done=(*self.run.done, _step_name(phase, wave)))

    def failure_of(self, hook: Desired) -> str:
        """Why the run failed, for a place that already names the hook."""
        return (self.run.failed or "").replace(f" {hook.ref}", "", 1)

    def _finish(self, hook: Desired, phase: Phase, live: Json, ended: list[Desired]) -> None:
        """Waits for the hook, and adds it to `ended`, the hooks of this step that are over."""
        verdict = self._await(hook, phase, live)
        if verdict.health == "Degraded" and phase != "fail":
            self._save(failed=f"the {phase} hook {hook.ref} failed: {REDACTOR.text(verdict.reason)}")
            self._clean_up([hook], "failed")
            self._clean_up(ended, "succeeded")
            self._raise_if_failed()
        if hook.ref.group_kind in _RUNS_TO_COMPLETION or _runs_beside_others(hook):
            self._save(done=(*self.run.done, f"{phase} {hook.ref}"))
        ended.append(hook)

    def _has_begun(self) -> bool:
        recorded = self.record.inventory.run
        return recorded is not None and recorded.id == self.run.id

    def _end_superseded(self) -> None:
        """Deletes the unfinished hooks of an earlier release, so that two migrations never run together."""
        for ref, entry in self.record.inventory.entries.items():
            if not (entry.hook and ref.group_kind in _RUNS_TO_COMPLETION):
                continue
            live = self._cluster.get(ref)
            if live and (has_ended(live) or dig(live, "metadata", "annotations", OWNER) != self.target.owner):
                continue
            if live:
                self._delete_last_run(ref, live)
            self._wait_until_gone(ref, live["metadata"]["uid"] if live else entry.uid)

    def _delete_last_run(self, ref: Ref, body: Json) -> None:
        def is_paused() -> bool:
            now = self._cluster.get(ref, metadata_only=True)
            return now is not None and self._cluster.live(ref, now).policy.paused

        live = self._cluster.live(ref, body)
        if live.deleting_since:
            return
        if live.policy.paused:
            raise Waiting(f"waiting for {PAUSED} to be removed from the hook {ref}", lambda: not is_paused())
        if cause := self._why_stays(ref, body):
            fix = "rename the hook, or delete it by hand with --cascade=orphan"
            raise Failure(Problem(f"the hook's last run is not deleted: {cause}", fix, ref=ref))
        self._deleter.delete(ref, live)

    def _wait_until_gone(self, ref: Ref, uid: str) -> None:
        def is_gone() -> bool:
            if self._cluster.get(ref, metadata_only=True):
                return False
            return not (uid and ref.group_kind == kinds.JOB and pods_of_job(self._cluster, ref, uid))

        if not is_gone():
            raise Waiting(f"waiting for the last run of {ref} to be gone", is_gone)

    def _save(self, **fields: object) -> None:
        run = self.run._replace(**fields)  # type: ignore[arg-type]
        self.record.update(run=run)
        self.run = run

    def _raise_if_failed(self) -> None:
        if failure := self.run.failed:
            fix = f"commit a fix, or run the release again with `gitsync resume {self.record.app}`"
            if hook := failed_hook(self.run, self.hooks):
                raise Failure(hook.problem(self.failure_of(hook), fix=fix))
            raise Failure(Problem(failure, fix))

    def _start(self, hook: Desired, phase: Phase) -> Json:
        self.require_kind(hook)
        ref, mark = hook.ref, f"{self.run.id}-{phase}"
        live = self._cluster.get(ref, version_of(hook.body))
        if live and dig(live, "metadata", "annotations", HOOK_RUN) == mark:
            return live
        entry = self.record.inventory.entries.get(ref)
        old_uid = live["metadata"]["uid"] if live else entry.uid if entry else ""
        must_delete = live is not None and self._must_delete_first(hook, live)
        if live and not must_delete and self._cluster.live(ref, live).policy.paused:
            return live
        is_foreign = bool(live) and dig(live, "metadata", "annotations", OWNER) != self.target.owner
        provenance = provenance_of(entry, is_foreign=is_foreign, may_exist=bool(live))
        if ref.group_kind in _RUNS_TO_COMPLETION:  # a Job or Pod is always created again
            provenance = "created"
        self.record.update({ref: hook_entry(hook, old_uid, provenance)})
        if live and must_delete:
            self._delete_last_run(ref, live)
        if must_delete or (live is None and old_uid):
            self._wait_until_gone(ref, old_uid)
        # With its TTL, a Job could be gone before we had seen how it ended.
        body = with_value(without(hook.body, *_TTL), ("metadata", "annotations", HOOK_RUN), mark)
        try:
            live = create(self._cluster, ref, dry_run(self._cluster, ref, body, None).body)
        except ApiError as error:
            transient = is_inconclusive(error, kinds.ROLES) or error.transient
            raise Failure(replace(explain(error, hook, self._cluster, ()), transient=transient)) from None
        self.record.update({ref: hook_entry(hook, live["metadata"]["uid"], provenance)})
        self.on_change(Change("started", ref, f"{phase} hook"))
        return live

    def _must_delete_first(self, hook: Desired, live: Json) -> bool:
        owner = dig(live, "metadata", "annotations", OWNER)
        if owner not in (None, self.target.owner) and not self.hands_over(owner, hook.ref):
            message = f"the apps {self.target.owner} and {owner} both have this hook"
            raise Failure(hook.problem(message, fix="rename the hook in one of the two apps"))
        if hook.ref.group_kind in _RUNS_TO_COMPLETION or live["metadata"].get("deletionTimestamp"):
            return True
        if owner is None or not self._asks_for_deletion(hook, live, "before"):
            return False
        # Updated in place, a custom resource would still show the result of the previous release.
        return kinds.is_custom(hook.ref.group_kind) or not self._why_stays(hook.ref, live)

    def _asks_for_deletion(self, hook: Desired, body: Json, when: str) -> bool:
        if hook.policy.hook is None or when not in hook.policy.hook.delete_when:
            return False
        return "no" not in (hook.policy.prune, self._cluster.live(hook.ref, body).policy.prune)

    def _why_stays(self, ref: Ref, body: Json) -> str | None:
        is_run = ref.group_kind in _RUNS_TO_COMPLETION or has_ended(body)
        return self._deleter.why_hook_stays(ref, self._cluster.live(ref, body), is_run=is_run)

    def _await(self, hook: Desired, phase: Phase, live: Json) -> Verdict:
        def is_over() -> bool:
            now = self._cluster.get(hook.ref, version_of(hook.body))
            return now is None or self._verdict(hook, now).health != "Progressing"

        if (verdict := self._verdict(hook, live)).health == "Progressing":
            raise WaitingForHook(hook, phase, is_over)
        return verdict

    def _verdict(self, hook: Desired, live: Json) -> Verdict:
        kind = hook.ref.group_kind
        if not _is_waited_for(hook):
            return Verdict("Healthy")
        verdict = self.judge(live)
        # A Pod that runs, or a Job that is suspended, is healthy but has not ended.
        is_over = has_ended(live) if kind in _RUNS_TO_COMPLETION else verdict.qualifier != "running"
        if verdict.health in ("Healthy", "Degraded") and is_over:
            return verdict
        if time.time() - _started_at(hook, live) > self.timeout + 1:  # the server rounds that time down
            cause = (self.why_stuck(hook) or verdict).reason
            goal = "become healthy" if _runs_beside_others(hook) else "end"
            return Verdict("Degraded", f"it did not {goal} within {format_duration(self.timeout)}: {cause}")
        return Verdict("Progressing")

    def _clean_up(self, hooks: Sequence[Desired], ending: str) -> None:
        """Deletes the hooks whose policy asks for it after this ending, and gives the others their TTL."""
        for hook in reversed(hooks):
            ref, ttl = hook.ref, dig(hook.body, *_TTL)
            uid = self.record.inventory.entries.get(ref, Entry()).uid
            if ttl is None and not (hook.policy.hook and ending in hook.policy.hook.delete_when):
                continue
            try:
                live = self._cluster.get(ref)
                if live is None or live["metadata"]["uid"] != uid:
                    continue
                if self._asks_for_deletion(hook, live, ending) and not self._why_stays(ref, live):
                    self._deleter.delete(ref, self._cluster.live(ref, live))
                elif ttl is not None:
                    self._cluster.merge_patch(ref, with_value({}, _TTL, ttl), version_of(hook.body))
            except Unreachable:
                raise
            except Failure:  # a leftover does no harm, and the next run deletes it
                continue


def failed_hook(run: HookRun, hooks: Sequence[Desired]) -> Desired | None:
    return next((hook for hook in hooks if f" {hook.ref} failed" in (run.failed or "")), None)


def hook_entry(hook: Desired, uid: str, provenance: Provenance) -> Entry:
    return Entry(uid, prune=hook.policy.prune, hook=True, provenance=provenance)


def _is_waited_for(hook: Desired) -> bool:
    """Helm waits only for Jobs and Pods, gitsync also for custom resources, and Argo CD for every kind."""
    kind, tool = hook.ref.group_kind, hook.policy.hook and hook.policy.hook.tool
    if kind in _RUNS_TO_COMPLETION or _runs_beside_others(hook):
        return kind in _RUNS_TO_COMPLETION or not hook.policy.skip_health
    return kinds.is_custom(kind) and tool != "Helm"


def _runs_beside_others(hook: Desired) -> bool:
    """Argo CD starts a wave's hooks together. So a claim or a Deployment may need another to get healthy."""
    kind = hook.ref.group_kind
    is_argo = hook.policy.hook is not None and hook.policy.hook.tool == "Argo CD"
    return is_argo and kind not in _RUNS_TO_COMPLETION and not kinds.is_custom(kind)


def _started_at(hook: Desired, live: Json) -> float:
    """A hook that is updated in place began with our last write."""
    entries = () if hook.ref.group_kind in _RUNS_TO_COMPLETION else filter(is_ours, entries_of(live))
    times = [live["metadata"]["creationTimestamp"], *(entry.get("time") for entry in entries)]
    return datetime.fromisoformat(max(filter(None, times))).timestamp()


def _order(hook: Desired) -> tuple[int, int, bool, str, bool]:
    """A Job or Pod is waited for, so it must come after a claim or a Service that has the same name."""
    kind, blocks = hook.ref.group_kind, not _runs_beside_others(hook)
    return hook.policy.wave, kinds.stage_of(kind), blocks, hook.ref.name, kind in _RUNS_TO_COMPLETION


def _step_name(phase: Phase, wave: int | None) -> str:
    return phase if wave is None else f"{phase} {wave}"
