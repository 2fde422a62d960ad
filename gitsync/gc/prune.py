"""Deletes what has left Git, once every guard agrees."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from gitsync.cluster.deletion import Deleter, holds
from gitsync.cluster.errors import Unreachable
from gitsync.gc import removal
from gitsync.gc.approval import Approval
from gitsync.gc.rules import Fate, PruneCandidate, Terms, deleting, deletion_order, fate_of, is_ordinary
from gitsync.gc.usage import Users, stays_while_used
from gitsync.model import kinds
from gitsync.model.desired import DesiredSet
from gitsync.model.live import Live, Observed
from gitsync.model.objects import Ref
from gitsync.model.pod_templates import pod_specs, required_objects
from gitsync.model.problems import Failure
from gitsync.model.record import Entry, Inventory, Source
from gitsync.model.report import Change, Note, OnChange, Report
from gitsync.store.record import Record

# Why a sibling app keeps this object from being deleted, if one does.
Heir = Callable[[Ref], str | None]


def leaving(inventory: Inventory, desired: DesiredSet) -> list[Ref]:
    entries = inventory.entries
    return [ref for ref in set(entries).difference(desired) if not entries[ref].collected]


def app_size(desired: DesiredSet) -> int:
    return sum(is_ordinary(item) and not item.collected for item in desired.values())


class Forecast(NamedTuple):
    """What becomes of each object that has left Git and is still the app's."""

    deleted: dict[Ref, str | None]  # each with what it waits for
    held: dict[Ref, str]  # each with the reason
    released: list[Ref]
    notes: dict[Ref, Note]  # the rest
    taken_along: list[Ref]  # not the app's, but deleted with one of its objects


class Pruner:
    """Lasts for one sync."""

    def __init__(
        self,
        record: Record,
        desired: DesiredSet,
        observed: Observed,
        terms: Terms,
        on_change: OnChange,
        *,
        source: Source | None,
        heir: Heir = lambda ref: None,
        heir_of_entry: Heir = lambda ref: None,
    ) -> None:
        self._record = record
        self._cluster = record.state.cluster
        self._desired = desired
        self._observed = observed
        self._terms = terms
        self._on_change = on_change
        self._source = source
        self._heir = heir
        self._heir_of_entry = heir_of_entry
        self._deleter = Deleter(record.state, terms.owner, thorough=terms.uninstall)
        self.users = Users(self._cluster)
        self._report = Report()
        self._gone: dict[Ref, Entry | None] = {}

    def remove_webhooks(self) -> None:
        """Runs before the apply, so that a commit can take away a dead webhook which refuses all writes."""
        if any(ref.group_kind in kinds.ADMISSION for ref in leaving(self._record.inventory, self._desired)):
            doomed = self._doomed(self._fates(self._left_entries()))
            if not self._approval(doomed).why_needed(self._desired, self._terms):
                self._carry_out([it for it in doomed if it.ref.group_kind in kinds.ADMISSION], self._delete)

    def run(self, **head: object) -> Report:
        """`head` is stored with the first write to the record."""
        entries = self._left_entries()
        fates = self._fates(entries)
        doomed = self._doomed(fates)
        approval = self._approval(doomed)
        reason = approval.why_needed(self._desired, self._terms)
        hold = approval.hold(reason)
        for ref, entry in entries.items():
            if entry.approval == "held":
                entries[ref] = replace(entry, approval="")
        for leaver in doomed:
            if not hold and _is_container(leaver.ref) and leaver.ref in self._report.notes:
                continue  # no approval covers contents that could not be shown
            # One that could not be read is judged again once it can be, unless a person has approved it.
            if leaver.entry.approval != "approved" and (reason or leaver.ref not in self._report.notes):
                entries[leaver.ref] = replace(leaver.entry, approval="held" if hold else "approved")
        if hold:  # a revert must find that a Job which its TTL removed has run
            self._gone = {ref: None for ref in self._gone if ref.group_kind != kinds.JOB}
        size = self._record.inventory.size if hold else app_size(self._desired)
        self._record.update(entries | self._gone, hold=hold, size=size, source=self._source, **head)

        released = [leaver for leaver, fate in fates.values() if fate == "release"]
        approved = [leaver for leaver in doomed if entries[leaver.ref].approval == "approved"]
        if hold:
            held = dict.fromkeys(self._record.inventory.held(), Note("Held", "it has left Git"))
            self._report.notes = held | self._report.notes
        try:
            self._carry_out(released, self._release)
            for _, stage in groupby(sorted(approved, key=_order), _order):
                self._carry_out(stage, self._delete)
        except BaseException:
            with suppress(Failure):
                self._record.update(self._gone)
            raise
        self._record.update(self._gone)
        return self._report

    def forecast(self) -> Forecast:
        """What `run` would do. Writes nothing."""
        fates = self._fates(self._left_entries())
        doomed = self._doomed(fates)
        approval = self._approval(doomed)
        hold = approval.hold(approval.why_needed(self._desired, self._terms))
        refs = {it.ref: it.entry.approval for it in doomed if it.ref not in self._report.notes}
        held = {ref: hold.reason for ref, state in refs.items() if hold and state != "approved"}
        deleted = {ref: self._waits_for(ref) for ref in refs if ref not in held}
        released = [ref for ref, (_, fate) in fates.items() if fate == "release"]
        return Forecast(deleted, held, released, self._report.notes, approval.taken_along(doomed))

    def _left_entries(self) -> dict[Ref, Entry]:
        inventory, now = self._record.inventory, time.time()
        moved = inventory.source not in (None, self._source)

        def left(entry: Entry) -> Entry:
            # Otherwise reverting the bad commit, which ends the rollback, would delete it after all.
            stays = self._terms.rollback and entry.provenance == "adopted" and not entry.collected
            return replace(entry, left_at=now, other_source=moved, prune="no" if stays else entry.prune)

        return {
            ref: entry if entry.left_at else left(entry)
            for ref, entry in inventory.entries.items()
            if ref not in self._desired
        }

    def _fates(self, entries: dict[Ref, Entry]) -> dict[Ref, tuple[PruneCandidate, Fate]]:
        fates: dict[Ref, tuple[PruneCandidate, Fate]] = {}
        staying: list[Ref] = [*self._desired]
        # Namespaces and CRDs last, since their fate depends on that of what they hold.
        for ref in sorted(entries, key=_is_container):
            if entries[ref].collected or ref in self._gone:
                continue
            fate: Fate = "forget"
            if unknown := self._observed.unknown.get(ref):
                fate = Note("Unknown", f"it has left Git, but {unknown.message}", revisit=True)
                # It still counts toward a hold, or one failed read would lift that.
                if self._terms.prune and entries[ref].prune != "no":
                    fates[ref] = PruneCandidate(ref, entries[ref], Live(entries[ref].uid)), "delete"
            elif live := self._observed.live.get(ref):
                leaver = PruneCandidate(ref, entries[ref], live)
                fate = fate_of(leaver, self._terms)
                if fate == "delete":
                    fate = self._why_spared(leaver, staying) or fate
                    if isinstance(fate, Note) and fate.sync == "Unknown":
                        self._report.notes[ref], fate = fate, "delete"
                        staying.append(ref)
                fates[ref] = leaver, fate
            elif _is_job_that_ran(ref, entries[ref]) and (reason := self._heir_of_entry(ref)):
                fate = Note("Kept", reason, revisit=True)  # or the next app would run it again
            if fate == "forget":
                self._gone[ref] = None
            elif isinstance(fate, Note):
                self._report.notes[ref] = fate
            if fate == "release" or (isinstance(fate, Note) and fate.sync != "Deleting"):
                staying.append(ref)
        return fates

    def _why_spared(self, leaver: PruneCandidate, staying: list[Ref]) -> Note | None:
        ref = leaver.ref
        if reason := self._deleter.access.why_needed(ref):
            return Note("Kept", reason)
        if reason := self._heir(ref):
            return Note("Kept", reason, revisit=True)
        if inside := _is_container(ref) and next(
            (other for other in staying if self._contains(ref, other)), None
        ):
            return Note("Kept", f"it holds {inside}")
        if note := self._deleter.why_kept(ref, leaver.live):
            return note
        dependents = self._deleter.dependents.of(ref, leaver.live.uid) if self._terms.uninstall else ()
        foreign = next((each for each in dependents if each.is_foreign), None)
        return foreign and Note("Kept", f"{holds(ref, foreign)}, which is not the app's")

    def _contains(self, container: Ref, ref: Ref) -> bool:
        if container.group_kind == kinds.NAMESPACE:
            return ref.namespace == container.name
        resource = self._cluster.catalog().find(ref.group_kind)
        return resource is not None and f"{resource.plural}.{ref.group}" == container.name

    def _doomed(self, fates: dict[Ref, tuple[PruneCandidate, Fate]]) -> list[PruneCandidate]:
        return [leaver for leaver, fate in fates.values() if fate == "delete"]

    def _approval(self, doomed: list[PruneCandidate]) -> Approval:
        return Approval(self._record, self._deleter, doomed, self._report.notes)

    def _carry_out(self, leavers: Iterable[PruneCandidate], act: Callable[[PruneCandidate], None]) -> None:
        def attempt(leaver: PruneCandidate) -> None:
            try:
                act(leaver)
            except Unreachable:
                raise
            except Failure as failure:
                problem = failure.problems[0]
                message = f"it has left Git, but cannot be pruned: {problem.message}"
                self._report.problems.append(replace(problem, ref=leaver.ref, message=message))
                self._report.notes[leaver.ref] = Note("Failed", message)

        self._cluster.in_parallel(
            attempt, [leaver for leaver in leavers if leaver.ref not in self._report.notes]
        )

    def _release(self, leaver: PruneCandidate) -> None:
        # Kept through a rollback, it must go back to how it was, with no mark that outlasts a new adoption.
        predates = (
            leaver.entry.provenance == "adopted" and leaver.entry.prune == "no" != leaver.live.policy.prune
        )
        removal.release(self._cluster, leaver.ref, leaver.live, protect=not predates)
        self._gone[leaver.ref] = None
        cause = "it existed before the app managed it" if predates else "it opted out of pruning"
        self._on_change(Change("released", leaver.ref, cause))

    def _delete(self, leaver: PruneCandidate) -> None:
        ref = leaver.ref
        if waits_for := self._waits_for(ref):
            self._report.notes[ref] = Note("Deleting", f"waiting for {waits_for}", revisit=True)
            return
        if lingering := self._deleter.delete(ref, leaver.live):
            self._report.notes[ref] = deleting(lingering)
        else:
            self._gone[ref] = None
        self._on_change(Change("pruned", ref))

    def _waits_for(self, ref: Ref) -> str | None:
        if stays_while_used(ref):
            user = self._declared_users.get(ref) or next(iter(self.users.of(ref)), None)
            return f"{user}, which still uses it" if user else None
        failed = (problem.ref for problem in self._report.problems if problem.ref)
        inside = _is_container(ref) and next((o for o in failed if self._contains(ref, o)), None)
        return f"{inside}, which could not be pruned" if inside else None

    @cached_property
    def _declared_users(self) -> dict[Ref, Ref]:
        """Their next Pod would not start."""
        return {
            config: ref
            for ref, item in self._desired.items()
            for _, spec in pod_specs(item.body)
            for config in required_objects(spec, ref.namespace)
        }


def _is_job_that_ran(ref: Ref, entry: Entry) -> bool:
    return ref.group_kind == kinds.JOB and bool(entry.uid) and not entry.hook


def _is_container(ref: Ref) -> bool:
    return ref.group_kind in kinds.FOUNDATIONS


def _order(leaver: PruneCandidate) -> tuple[int, bool]:
    return deletion_order(leaver.ref)
