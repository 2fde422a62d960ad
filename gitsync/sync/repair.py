"""Repairs drift: the objects that a watch shows to have changed, and a few more at each periodic check.

In a suspended app it only compares them, so that the status shows what was changed by hand.
"""

from __future__ import annotations

import math
import random
from collections.abc import Collection
from dataclasses import replace

from gitsync.apply.hashing.pinning import cleans_up_after_itself
from gitsync.config import Settings
from gitsync.model.kinds import FOUNDATIONS, JOB
from gitsync.model.objects import Ref
from gitsync.store.record import Record
from gitsync.sync import drift
from gitsync.sync.comparison import Comparer
from gitsync.sync.outcome import Outcome, reporting_to
from gitsync.sync.plan import Scope
from gitsync.sync.release import Release
from gitsync.sync.schedule import Schedule, Work
from gitsync.sync.state import AppState
from gitsync.sync.subscription import Subscription
from gitsync.sync.syncer import Syncer

_OBJECTS_IN_A_CHECK = 25


class Repairer:
    """A part of the reconciler. Each of its steps takes the state and returns the next one."""

    def __init__(
        self,
        syncer: Syncer,
        comparer: Comparer,
        record: Record,
        subscription: Subscription | None,
        schedule: Schedule,
        settings: Settings,
    ) -> None:
        self._syncer = syncer
        self._comparer = comparer
        self._record = record
        self._subscription = subscription
        self._schedule = schedule
        self._check_interval = settings.full_check_interval
        self._edited: set[Ref] = set()
        self._unrepaired: set[Ref] = set()
        self._postponed: set[Ref] = set()  # found to differ during a suspension

    def add(self, edited: Collection[Ref]) -> None:
        if edited:
            self._edited.update(edited)
            self._schedule.request(Work.REPAIR)

    def removed_by_ttl(self, refs: Collection[Ref], state: AppState) -> list[Ref]:
        """Picks the Jobs that their TTL may have removed. Only a repair can tell that they are not lost."""
        desired = state.release.desired if state.release else {}
        jobs = (ref for ref in refs if ref.group_kind == JOB and ref in desired)
        absent = (ref for ref in jobs if self._subscription and not self._subscription.cached(ref))
        return [ref for ref in absent if cleans_up_after_itself(desired[ref])]

    def retry(self) -> None:
        self.add(self._unrepaired)

    def resume(self, outcome: Outcome, state: AppState) -> None:
        """Repairs what was edited during a suspension, in case the sync did not get that far."""
        pin = state.controls.rollback
        # A rollback that is refused suspends the app again, and must not have cost it its hotfix.
        if outcome.is_blocked or (pin and pin.ended_suspension is not None):
            return
        # A release that waits for a hook may bring the same change or deletion.
        # Undoing that first would restart Pods.
        plan = outcome.plan if outcome.waiting and not outcome.problems else None
        upcoming = {*state.objects.unapplied, *plan.prunes.leaving} if plan else set()
        self.add(self._postponed - upcoming)
        self._postponed &= upcoming

    def repair_edited(self, state: AppState) -> AppState:
        if (release := state.release) and (subscription := self._subscription):
            edited, before = self._edited, state.objects.notes
            refs = {ref for ref in edited if ref in release.desired}
            refs = {ref for ref in refs if drift.may_have_drifted(ref, subscription.cached(ref), state)}
            recovered = (self._unrepaired & edited) - refs
            if any(ref.group_kind in FOUNDATIONS for ref in refs):
                refs |= self._unrepaired - edited  # they may have been waiting for it
            if refs or recovered:  # with none to repair, it still clears their errors
                self._unrepaired -= recovered
                state = self._repair(release, Scope("repair", refs), state)
            needs_sync = drift.needs_sync(release.desired, edited, refs, before, state.objects.notes)
            if (needs_sync or not self._record.exists) and self._syncer.may_act(state):
                state = self._with_full_sync(state)
        self._edited = set()
        return state

    def check_some(self, state: AppState) -> AppState:
        """Catches drift that no watch shows, such as a Service's ports in another order."""
        if release := state.release:
            turn, turns = state.checks + 1, _turns(release)
            refs = list(release.desired)[turn % turns :: turns]
            state = replace(self._repair(release, Scope("check", refs), state), checks=turn)
            self.schedule_check(state)
        return state if self._record.exists else self._with_full_sync(state)

    def schedule_check(self, state: AppState) -> None:
        if state.release and not self._schedule.is_requested(Work.CHECK):
            # Jitter the first check, so that apps which start together are not checked together.
            share = random.uniform(0.8, 1.2) if state.checks else random.uniform(0.1, 1.0)
            self._schedule.request(Work.CHECK, self._check_interval / _turns(state.release) * share)

    def _repair(self, release: Release, scope: Scope, state: AppState) -> AppState:
        assert self._subscription is not None
        outcome, refs = Outcome(), set(scope.objects or ())
        if self._syncer.may_act(state):
            cached = ((item, self._subscription.cached(item.ref)) for item in scope.select(release))
            known = {it.ref: live for it, live in cached if live and drift.is_plain_edit(it, live, state)}
            with reporting_to(outcome):
                self._syncer.repair(release, scope, state, outcome, known)
        else:
            outcome = self._comparer.compare(release, scope, state)
            self._postponed |= {ref for ref, note in outcome.notes.items() if note.sync != "Synced"}
        seen = {**state.seen, **outcome.seen}
        self._subscription.repaired(refs, outcome.notes, seen, self._record.inventory)

        again = {ref for ref, note in outcome.notes.items() if note.recheck or note.sync == "Failed"}
        was_cut_short = any(problem.ref not in outcome.notes for problem in outcome.problems)
        self._unrepaired = (self._unrepaired - refs) | (refs if was_cut_short else again)
        if self._unrepaired:
            self._schedule.retry(Work.RETRY_REPAIRS, outcome.problems)
        else:
            self._schedule.reset_attempts(Work.RETRY_REPAIRS)
        self._schedule.request(Work.HEALTH)
        return replace(state, seen=seen, objects=state.objects.after_repair(refs, outcome))

    def _with_full_sync(self, state: AppState) -> AppState:
        self._schedule.request(Work.SYNC)
        return replace(state, is_settled=False)


def _turns(release: Release) -> int:
    """Returns how many checks it takes to cover every object."""
    return math.ceil(len(release.desired) / _OBJECTS_IN_A_CHECK) or 1
