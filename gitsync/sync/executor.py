"""Takes one prepared release through check, hooks, waves and prune."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gitsync.apply.applier import Applier, Surroundings, WhyLeaveDrift
from gitsync.apply.claims import contested
from gitsync.apply.declare import is_same_output
from gitsync.apply.hook_repair import create_hook_object, needed_hooks, with_required
from gitsync.apply.hooks import PHASES, Hooks, Judge
from gitsync.apply.rollout import Gate, Rollout
from gitsync.apply.ssa.drift import Drift
from gitsync.apply.steps import HOOK_NOTE, NEEDS_SYNC, Step, plan
from gitsync.config import AppSpec
from gitsync.gc.inherit import inherit_old_copies
from gitsync.gc.prune import Pruner, app_size, leaving
from gitsync.gc.rules import Terms
from gitsync.model import kinds
from gitsync.model.desired import DesiredSet
from gitsync.model.live import Observed
from gitsync.model.objects import Ref
from gitsync.model.record import Inventory, Run
from gitsync.model.report import Note, OnChange
from gitsync.store.record import Record
from gitsync.sync.finished_jobs import inherit_finished_jobs
from gitsync.sync.gates import is_approved
from gitsync.sync.outcome import Memory, Outcome, Release, reporting_to
from gitsync.sync.siblings import Siblings


class Deployer:
    def __init__(
        self,
        app: AppSpec,
        owner: str,
        record: Record,
        memory: Memory,
        *,
        judge: Judge,
        on_change: OnChange,
        why_leave_drift: WhyLeaveDrift,
    ) -> None:
        self._app = app
        self._owner = owner
        self._record = record
        self._cluster = record.state.cluster
        self._memory = memory
        self._judge = judge
        self._on_change = on_change
        self._why_leave_drift = why_leave_drift

    def deploy(self, release: Release, observed: Observed, siblings: Siblings, outcome: Outcome) -> None:
        record, memory, desired = self._record, self._memory, release.desired
        sha, is_rollback = release.commit.sha, outcome.rollback is not None
        memory.job_endings |= inherit_finished_jobs(record, release, observed, siblings.apps_near)
        steps = plan(release.in_focus(), observed, record.inventory, memory.seen)
        if is_rollback:
            steps = self._without_what_has_moved(steps)
        left = leaving(record.inventory, desired) if release.focus is None else []
        outcome.release = release
        outcome.is_install = not (record.inventory.revision or _any_exists(steps, record.inventory))
        outcome.is_news = not is_same_output(record.inventory, release.output, sha)
        needs_approval = outcome.is_news and self._app.sync == "manual" and not is_rollback
        if needs_approval and not is_approved(record, memory.controls, sha, release.output, steps, left):
            outcome.notes = {step.ref: step.note_while_held() for step in steps}
            return
        if memory.enforced is None or memory.enforced.output != release.output:
            memory.awaited_since = {}

        uids = {step.live.uid for step in steps if step.live}
        terms = Terms(self._owner, self._app.prune, uids, is_rollback, bool(release.rendered.unknown_api))
        heirs = {"heir": siblings.heir, "heir_of_entry": siblings.heir_of_entry}
        pruner = Pruner(record, desired, observed, terms, self._on_change, source=self._app.source, **heirs)
        around = Surroundings(self._on_change, self._why_leave_drift, set(left), pruner.remove_webhooks)
        applier = Applier(record, self._app, self._owner, around)
        # A pinned commit that is the first on this cluster needs its hooks and waves like any install.
        is_ordered = not is_rollback or _is_being_installed(record.inventory, release, steps)
        hooks = self.hooks_for(release, steps, siblings, is_news=outcome.is_news) if is_ordered else None
        gate = Gate(
            self._cluster,
            self._judge,
            self._app.health_timeout,
            memory.awaited_since,
            lambda job: memory.how_job_ended(job, record.inventory),
        )
        rollout = Rollout(applier, steps, gate if is_ordered else None, hooks)
        # Once objects start to change, the last release's output no longer describes the app.
        ahead = {"output": ""} if outcome.is_news else {}
        only_edits = release.focus is not None and all(step.entry or step.desired.copy_of for step in steps)
        size = record.inventory.size if left or only_edits else app_size(desired)

        with reporting_to(outcome):
            try:
                with applier.recording(steps):
                    rollout.apply(
                        contested(self._cluster, steps, self._owner, siblings.hands_over), size=size, **ahead
                    )
            finally:
                outcome.notes = applier.result.notes
                outcome.problems += [*applier.result.problems, *release.awaited]
                memory.seen |= applier.result.seen
                if rollout.began:
                    memory.enforced = release
                    memory.seen = {ref: live for ref, live in memory.seen.items() if ref in desired}
                    # Also where the release has to wait, since it may be waiting for one of these.
                    with reporting_to(outcome):
                        inherit_old_copies(record, self._owner, desired, observed, siblings.is_orphan)
                        due = {hook.ref for phase in PHASES for hook in (hooks.due(phase) if hooks else ())}
                        absent = {step.ref for step in steps if not step.live} - due
                        outcome.notes |= self._create_needed_hooks(desired, absent)
            if rollout.began and not (applier.result.problems or release.awaited):
                run = hooks.run if hooks else None
                pruned = pruner.run(revision=sha, output=release.output, gate=None, run=run)
                outcome.applied = True
                for job in memory.job_endings.keys() - record.inventory.entries.keys():
                    del memory.job_endings[job]
                outcome.notes |= pruned.notes
                outcome.problems += pruned.problems
                rollout.finish()
                record.update(run=None)
                memory.settled = not pruned.notes and not is_rollback
        outcome.began, outcome.hook_failed = rollout.began, bool(hooks and hooks.run.failed)
        has_failed = outcome.hook_failed or (rollout.began and not all(p.transient for p in outcome.problems))
        if hooks and has_failed and record.inventory.run:
            with reporting_to(outcome):
                hooks.perform("fail")

    def repair_hooks(self, desired: DesiredSet, refs: Collection[Ref]) -> dict[Ref, Note]:
        """Creates those of the hooks that a workload needs and that are gone."""
        inventory, refs = self._record.inventory, with_required(desired, refs)
        if inventory.run and not inventory.run.failed:  # the release may be about to make it anew
            absent = (hook.ref for hook in needed_hooks(desired, refs) if not self._exists(hook.ref))
            return dict.fromkeys(absent, NEEDS_SYNC)
        return self._create_needed_hooks(desired, refs)

    def _create_needed_hooks(self, desired: DesiredSet, refs: Collection[Ref]) -> dict[Ref, Note]:
        notes = {}
        for hook in needed_hooks(desired, refs):
            notes[hook.ref] = HOOK_NOTE
            if self._exists(hook.ref):
                continue
            if note := self._why_leave_drift(hook.ref, Drift()):
                notes[hook.ref] = note
            else:
                create_hook_object(self._record, hook, self._on_change)
        return notes

    def _exists(self, ref: Ref) -> bool:
        return self._cluster.get(ref, metadata_only=True) is not None

    def _without_what_has_moved(self, steps: list[Step]) -> list[Step]:
        """An old commit cannot tell which app an object belongs to now, so a rollback takes none back."""
        moved = contested(self._cluster, steps, self._owner, lambda owner, ref: False)
        note = Note("Ignored", "it has since moved to another app")
        return [replace(step, verdict=note) if step.ref in moved else step for step in steps]

    def hooks_for(
        self, release: Release, steps: Sequence[Step], siblings: Siblings, *, is_news: bool
    ) -> Hooks | None:
        """None where this sync is no release, or the app has no hooks."""
        hooks = [step.desired for step in steps if step.desired.is_hook]
        inventory, resumes = self._record.inventory, self._memory.controls.resumes
        run = inventory.run if inventory.run and inventory.run.output == release.output else None
        if not hooks or not (run or is_news):
            return None
        if run is None or (run.failed and run.resumes != resumes):
            # An install whose pre hook failed has left its account.
            last = inventory.run
            is_install = not _any_exists(steps, inventory) or bool(
                last and last.install and (run or not inventory.revision)
            )
            owes_install = bool(last and (last.install or last.owes_install))
            run = Run(secrets.token_hex(4), release.output, is_install, resumes, owes_install=owes_install)
        elif not run.failed:  # only a `resume` after the failure asks for another run
            run = run._replace(resumes=resumes)
        return Hooks(
            self._record,
            run,
            hooks,
            owner=self._owner,
            hands_over=siblings.hands_over,
            judge=self._judge,
            timeout=self._app.health_timeout,
            on_change=self._on_change,
        )


def _any_exists(steps: Sequence[Step], inventory: Inventory) -> bool:
    return any(_existing(steps, inventory))


def _existing(steps: Sequence[Step], inventory: Inventory) -> Iterator[Step]:
    """Namespaces and CRDs go in ahead of everything, and data may be restored ahead of a first install."""
    ahead = kinds.FOUNDATIONS if inventory.revision else kinds.HOLD_DATA
    return (
        step for step in steps if step.live and not step.desired.is_hook and step.ref.group_kind not in ahead
    )


def _is_being_installed(inventory: Inventory, release: Release, steps: Sequence[Step]) -> bool:
    if inventory.revision:  # only its post hooks can be left
        return bool(inventory.run and inventory.run.install and inventory.run.output == release.output)
    return all(step.entry and step.entry.provenance == "created" for step in _existing(steps, inventory))
