"""Decides when one app syncs, repairs and collects. All three run on one job, so they never race."""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Literal

from apscheduler.schedulers.base import BaseScheduler

from gitsync.apply.steps import NEEDS_SYNC
from gitsync.config import Settings
from gitsync.controller.managed_app import ManagedApp
from gitsync.controller.publisher import Publisher
from gitsync.model import kinds
from gitsync.model.controls import Controls
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure, Problem
from gitsync.model.report import Note
from gitsync.runtime.cancellation import Interrupted, Waiting, backoff
from gitsync.runtime.queue import Job, Timer

# "commit" may look only at what a new commit touches, and "sync" looks at everything.
Task = Literal[
    "commit", "others' commit", "sync", "recall", "wait", "variables", "retry repairs", "check", "collect"
]

_SYNCS: set[Task] = {"commit", "others' commit", "sync"}
_LONGEST_LOOK_WHILE_WAITING = 1.0
_SHORTEST_COLLECT_GAP = 0.5
_OBJECTS_IN_A_SLICE = 25


def retry_delay(problems: Sequence[Problem], failures: int) -> float:
    """A passing fault is tried again soon, and a permanent one slowly, in case the cluster has changed."""
    if all(problem.transient for problem in problems):
        delay = backoff(failures, first=0.25, longest=30)
    else:
        delay = backoff(failures, first=5, longest=300)
    return max([delay, *(problem.retry_after for problem in problems)])


class Runner:
    def __init__(
        self,
        managed: ManagedApp,
        settings: Settings,
        scheduler: BaseScheduler,
        workers: Executor,
        publishers: Executor,
        on_status: Callable[[str], None],
    ) -> None:
        self.managed = managed
        self.job = Job(workers, self._work)
        self._settings = settings
        self._board = managed.board
        self._tasks: set[Task] = set()
        self._suspects: set[Ref] = set()
        self._unrepaired: set[Ref] = set()
        self._sync_failures = self._repair_failures = self._checks = self._looks = self._glances = 0
        self._was_passing = True
        self._waiting: Waiting | None = None
        self._lock = threading.Lock()
        self._scheduler = scheduler
        self._timers: dict[Task, Timer] = {}
        self._publisher = Publisher(managed, scheduler, publishers, on_status)
        self._fetching = Job(workers, self._fetch)
        self._refetching = Timer(scheduler, self._fetching.request)
        self._fetched: str | None = None
        assert managed.following is not None
        managed.following.on_notice, managed.is_daemon = self._noticed, True

    def polled(self, result: str | Failure) -> None:
        self.managed.signals.polled(self.managed.app, failed=isinstance(result, Failure))
        if isinstance(result, Failure):
            self._board.set_errors("git", result.problems)
            if self.managed.memory.enforced is None:
                self.want("recall")
            self._publisher.soon()
            return
        is_new, had_failed = result != self._board.target, self._board.has_errors("git")
        self._board.polled(result)
        if is_new:
            self._sync_failures = 0
            self._fetching.request()
        elif self.managed.app.vars_from:
            self.want("variables")
        if had_failed:
            self._publisher.soon()
        else:
            self._publisher.tell_readers()

    def controls_changed(self, controls: Controls) -> None:
        with self._lock:
            if controls == self.managed.memory.controls:
                return
            self.managed.memory.controls = controls
            self._tasks.add("sync")
            self.managed.interrupt.halt()
        self.job.request()

    def stop(self) -> None:
        """It writes nothing more once `job.idle` is set."""
        self.managed.stop()
        for timer in (*self._timers.values(), self._refetching):
            timer.cancel()
        self._publisher.stop()

    def want(self, task: Task) -> None:
        with self._lock:
            self._tasks.add(task)
        self.job.request()

    def is_stuck(self) -> bool:
        silent_for = time.monotonic() - self.managed.interrupt.last_progress
        return not self.job.idle.is_set() and silent_for > self._settings.worker_deadline

    def _noticed(self, suspects: Collection[Ref]) -> None:
        if suspects:
            with self._lock:
                self._suspects.update(suspects)
            self.job.request()
        self._publisher.soon()

    def _later(self, task: Task, seconds: float, *, move: bool = True) -> None:
        """Without `move`, a time that is set already stays, even if it is later."""
        timer = self._timers.setdefault(task, Timer(self._scheduler, lambda: self.want(task)))
        if move or not timer.is_set:
            timer.within(seconds)

    def _fetch(self) -> None:
        """A job of its own, so that a remote which stalls holds up no repair."""
        if (sha := self._board.target) is None or self.managed.interrupt.stopping:
            return
        if problems := self.managed.prefetch(sha):
            self._refetching.within(retry_delay(problems, self._sync_failures))
            self._sync_failures += 1
            self.want("recall")
            return
        with self._lock:
            self._fetched = sha
            self._tasks.add("commit")
            self.managed.interrupt.supersede()
        self.job.request()

    def _work(self) -> None:
        interrupt = self.managed.interrupt
        with self._lock:
            tasks, self._tasks = self._tasks, set()
            suspects, self._suspects = self._suspects, set()
            interrupt.reset()
        interrupt.last_progress = time.monotonic()
        try:
            interrupt.raise_if_stopping()
            if tasks == {"commit"} and not suspects and self._is_others_commit():
                self.want("others' commit")  # to the back of the queue, behind the apps that it changes
                return
            self._do(tasks, suspects)
        except Interrupted:
            with self._lock:  # whoever interrupted has asked for another run
                self._tasks |= tasks
                self._suspects |= suspects
        self._publisher.soon()

    def _is_others_commit(self) -> bool:
        sha = self._fetched
        return sha is not None and self.managed.reconciler.is_untouched_by(sha)

    def _do(self, tasks: set[Task], suspects: set[Ref]) -> None:
        # Controls act even while the newest commit cannot be fetched.
        target = (
            self._board.target
            if self._fetched == self._board.target or self.managed.memory.controls.rollback
            else None
        )
        if "sync" in tasks:
            self.managed.memory.settled = False
        if tasks & {"commit", "sync"}:
            self._publisher.soon()  # so that a long sync shows in the record
        if target and (tasks & _SYNCS or self._wait_is_over(tasks) or self._variables_changed(tasks)):
            self._sync(target)
        if self.managed.memory.enforced is None and tasks & {*_SYNCS, "recall"} and not self.managed.recall():
            self._later("recall", retry_delay((), 5))
        if self.managed.memory.controls.suspended:  # resuming syncs, which finds whatever is due
            return
        if "retry repairs" in tasks:
            suspects |= self._unrepaired
        self._repair(suspects)
        if "check" in tasks:
            self._check_a_slice()
        if "collect" in tasks:
            self._collect()
        if self.managed.memory.enforced:
            # The first is anywhere in its turn, so that apps which start together are not checked together.
            share = random.uniform(0.8, 1.2) if self._checks else random.uniform(0.1, 1.0)
            self._later("check", self._settings.full_check_interval / self._slices() * share, move=False)

    def _sync(self, sha: str) -> None:
        if timer := self._timers.get("sync"):
            timer.cancel()
        outcome = self.managed.sync(sha)
        self._waiting, self._glances = outcome.waiting if outcome else None, 0
        if self._waiting:
            self._later("wait", 0.1)
        inventory = self.managed.reconciler.record.inventory
        if outcome and (outcome.problems or any(note.revisit for note in outcome.notes.values())):
            is_passing = all(problem.transient for problem in outcome.problems)
            if is_passing != self._was_passing:  # an outage must not slow the retry of what follows it
                self._was_passing, self._sync_failures = is_passing, 0
            self._later("sync", retry_delay(outcome.problems, self._sync_failures))
            self._sync_failures += 1
            self.managed.memory.settled = False
        old_copies = {ref for ref, entry in inventory.entries.items() if entry.collected and entry.left_at}
        if old_copies or self._board.old_copies:
            # After a suspension the timer has lapsed, so it is set again in any case.
            if changed := old_copies != self._board.old_copies.keys():
                self._looks = 0
            self._later("collect", 0 if changed else self._settings.gc_grace)
        self._publisher.tracing.request()

    def _wait_is_over(self, tasks: set[Task]) -> bool:
        if "wait" not in tasks or self._waiting is None:
            return False
        if self._waiting.has_ended():
            return True
        self._glances += 1
        self._later("wait", backoff(self._glances, first=0.1, longest=_LONGEST_LOOK_WHILE_WAITING))
        return False

    def _variables_changed(self, tasks: set[Task]) -> bool:
        builder = self.managed.reconciler.builder
        with suppress(Failure):
            return "variables" in tasks and builder.variables() != builder.variables_used
        return False

    def _repair(self, suspects: set[Ref]) -> None:
        managed, record = self.managed, self.managed.reconciler.record
        if not suspects or (enforced := managed.memory.enforced) is None:
            return
        before = self._board.notes
        refs = {ref for ref in suspects if ref in enforced.desired and managed.may_have_drifted(ref)}
        was_unrepaired = bool(self._unrepaired & suspects)
        self._unrepaired -= suspects
        if any(ref.group_kind in kinds.FOUNDATIONS for ref in refs):
            refs |= self._unrepaired  # they may have been waiting for it
        if refs or was_unrepaired:  # with none left, it still clears their errors
            self._settle(refs)
        after = self._board.notes
        # Each of these changes what a sync would do: what it prunes, or which names config gets.
        if (
            not record.exists
            or any(after.get(ref) == NEEDS_SYNC != before.get(ref) for ref in refs)
            or any(ref in after and ref not in enforced.desired for ref in suspects)
            or any(enforced.desired[ref].random_fields for ref in refs if ref in enforced.desired)
            or any(
                ref.group_kind in kinds.CONFIG and _is_paused(before, ref) != _is_paused(after, ref)
                for ref in refs
            )
        ):
            self.want("sync")

    def _settle(self, refs: set[Ref], *, thorough: bool = False) -> None:
        report = self.managed.repair(refs, thorough=thorough)
        again = {ref for ref, note in report.notes.items() if note.revisit or note.sync == "Failed"}
        was_cut_short = any(problem.ref not in report.notes for problem in report.problems)
        self._unrepaired = (self._unrepaired - refs) | (refs if was_cut_short else again)
        if self._unrepaired:
            self._later("retry repairs", retry_delay(report.problems, self._repair_failures))
        self._repair_failures = self._repair_failures + 1 if self._unrepaired else 0

    def _check_a_slice(self) -> None:
        """The backstop for what no watch shows, such as a Service's ports in another order."""
        if enforced := self.managed.memory.enforced:
            self._checks += 1
            self.managed.doubt_published_status()
            slices = self._slices()
            self._settle(set(list(enforced.desired)[self._checks % slices :: slices]), thorough=True)
            if not self.managed.reconciler.record.exists:
                self.want("sync")

    def _slices(self) -> int:
        enforced = self.managed.memory.enforced
        return math.ceil(len(enforced.desired) / _OBJECTS_IN_A_SLICE) or 1 if enforced else 1

    def _collect(self) -> None:
        self.managed.collect()
        entries = self.managed.reconciler.record.inventory.entries
        has_old_copies = any(entry.collected and entry.left_at for entry in entries.values())
        if has_old_copies or self._board.has_errors("collect"):
            now = time.time()
            oldest = min(self.managed.memory.unused_since.values(), default=now)
            # Often at first, so that status follows a rollout as the old Pods end.
            gap = min(oldest + self._settings.gc_grace - now, backoff(self._looks, first=5, longest=math.inf))
            self._later("collect", max(_SHORTEST_COLLECT_GAP, gap))
            self._looks += 1


def _is_paused(notes: Mapping[Ref, Note], ref: Ref) -> bool:
    return ref in notes and notes[ref].sync == "Paused"
