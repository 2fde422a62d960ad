"""Orders one release: pre hooks, then wave after wave, then post hooks. To wait, it raises Waiting."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gitsync.apply import prerequisites
from gitsync.apply.applier import Applier
from gitsync.apply.hashing.pinning import cleans_up_after_itself
from gitsync.apply.hooks import Hooks, Judge
from gitsync.apply.steps import Step
from gitsync.cluster.client import Cluster, version_of
from gitsync.model import kinds
from gitsync.model.desired import Desired
from gitsync.model.durations import format_duration
from gitsync.model.health import Verdict
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure, Problem
from gitsync.runtime.cancellation import Waiting


@dataclass(eq=False)
class HealthWait:
    """Makes a release wait until objects are healthy. It asks the server, since a watch may lag."""

    cluster: Cluster
    judge: Judge
    timeout: float
    since: dict[Ref, float]  # when the wait for each object began; it is kept between passes
    why_job_failed: Callable[[Ref], str | None]
    _passed: set[Ref] = field(default_factory=set)

    def require(self, steps: Iterable[Step], who_waits: str) -> None:
        counted = (step.desired for step in steps if step.counts_for_health and step.ref not in self._passed)
        items = [item for item in counted if item.ref.group_kind not in kinds.CONFIG]
        verdicts = zip(items, self.cluster.in_parallel(self._verdict, items), strict=True)
        unhealthy = [(item, verdict) for item, verdict in verdicts if verdict.health != "Healthy"]
        self._passed |= {item.ref for item in items}
        if not unhealthy:
            return
        item, verdict = max(unhealthy, key=lambda pair: pair[1].health == "Degraded")
        problem = None
        if verdict.health == "Degraded":
            problem = item.problem(f"it is Degraded, and {who_waits} for it: {verdict.reason}")
        message = f"{who_waits} for {item.ref} to be healthy: {verdict.reason}"
        raise Waiting(message, lambda: self._verdict(item).health != verdict.health, problem)

    def require_kind(self, item: Desired) -> None:
        """Ends the pass if it began without the object's kind. Only the next one knows the kind's scope."""
        if not item.lacks_kind:
            return
        kind, version = item.ref.group_kind, version_of(item.body)
        deadline = self.since.setdefault(kind.ref("", ""), time.monotonic()) + self.timeout
        is_late = time.monotonic() > deadline

        def is_over() -> bool:
            is_served = self.cluster.catalog_with([(kind, version)]).find(kind, version) is not None
            return is_served or (not is_late and time.monotonic() > deadline)

        lacking = f"kind {kind.kind} in {item.body['apiVersion']}"
        cause = f"the cluster still has no {lacking} after {format_duration(self.timeout)}"
        fix = "check the spelling, and that this wave or an earlier one installs the kind"
        problem = item.problem(cause, fix=fix) if is_late else None
        raise Waiting(f"waiting for the cluster to serve the {lacking}", is_over, problem)

    def _verdict(self, item: Desired) -> Verdict:
        live = self.cluster.get(item.ref, version_of(item.body))
        if live is None and (failure := self.why_job_failed(item.ref)):
            verdict = Verdict("Degraded", failure)
        elif live is None:
            finished = cleans_up_after_itself(item)
            verdict = Verdict("Healthy") if finished else Verdict("Progressing", "it does not exist")
        else:
            verdict = self.judge(live)
        if verdict.health == "Healthy" or verdict.qualifier == "paused":
            self.since.pop(item.ref, None)
            return verdict
        if verdict.health == "Degraded":
            return verdict
        if time.monotonic() - self.since.setdefault(item.ref, time.monotonic()) > self.timeout:
            reason = f"not healthy within {format_duration(self.timeout)}: {verdict.reason}"
            return Verdict("Degraded", reason)
        return verdict


@dataclass(frozen=True)
class Rollout:
    """Runs a release for one pass. Each pass learns what is already done from the record and the cluster."""

    applier: Applier
    steps: Sequence[Step]
    wait: HealthWait
    waits_for_health: bool  # otherwise, as in a rollback, waves only keep their order
    hooks: Hooks | None

    def prepare(self, conflicts: Mapping[Ref, Problem]) -> bool:
        """Checks every object and runs the pre hooks. Returns whether the waves may be applied."""
        applier, hooks = self.applier, self.hooks
        if not applier.check(self.steps, conflicts):
            return False
        if hooks is None:
            return True
        if problems := hooks.check(applier.changing):
            raise Failure(*problems)
        hooks.begin()
        if due := hooks.due("pre") + hooks.due("fail"):
            applier.write(prerequisites.for_hooks(due, self.steps))
            if applier.a_change_failed:
                return False
            hooks.perform("pre")
        return True

    def apply(self, **head: Any) -> None:
        """Applies wave after wave. `head` is recorded ahead of the first write."""
        applier, hooks = self.applier, self.hooks
        due_hooks = {hook.ref for hook in hooks.due("sync")} if hooks else set()
        earlier: list[Step] = []
        for wave, steps in prerequisites.by_wave(self.steps, due_hooks).items():
            changes = any(step.verdict == "write" for step in steps) or (hooks and hooks.due("sync", wave))
            if changes and earlier and applier.a_change_failed:
                return
            if changes and self.waits_for_health:
                self.wait.require(earlier, f"wave {wave} waits")
            applier.write(steps, **head)
            if hooks and not applier.a_change_failed:
                hooks.perform("sync", wave)
            for step in steps:
                if isinstance(step.verdict, str) and not applier.a_change_failed:
                    self.wait.require_kind(step.desired)
            earlier += steps

    def require_health(self, who_waits: str) -> None:
        if self.waits_for_health:
            self.wait.require(self.steps, who_waits)

    def finish(self) -> None:
        """Runs the post hooks, after the prune."""
        if self.hooks and (due := self.hooks.due("post")):
            started = any(name.startswith("post ") for name in self.hooks.run.done)
            needs_health = any(hook.policy.hook and hook.policy.hook.after_health for hook in due)
            if needs_health and not started:
                self.require_health("the post hooks wait")
            self.hooks.perform("post")
