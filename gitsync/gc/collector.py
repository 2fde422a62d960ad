"""Deletes the hashed copies that nothing has named for the grace period."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gitsync.cluster.deletion import Deleter
from gitsync.cluster.errors import Unreachable
from gitsync.cluster.observer import Observer
from gitsync.gc import removal
from gitsync.gc.rules import PruneCandidate, Terms, fate_of
from gitsync.gc.usage import Users, users_of_copies
from gitsync.model import kinds
from gitsync.model.objects import GroupKind, Ref
from gitsync.model.problems import Failure
from gitsync.model.record import Entry
from gitsync.model.report import Change, Note, OnChange
from gitsync.store.record import Record


@dataclass(frozen=True)
class OldCopy:
    kept_by: tuple[Ref, ...] = ()
    unused_since: float | None = None
    obstacle: str | None = None  # why it stays although nothing is known to name it


class Collector:
    """Lasts for one look. The caller must not sync the app meanwhile."""

    def __init__(self, record: Record, terms: Terms, grace: float, on_change: OnChange) -> None:
        self._record = record
        self._cluster = record.state.cluster
        self._terms = terms
        self._grace = grace
        self._on_change = on_change
        self._deleter = Deleter(record.state, terms.owner)
        self._custom_kinds: set[GroupKind] = set()
        self._remaining: dict[Ref, OldCopy] = {}
        self._gone: dict[Ref, Entry | None] = {}

    def run(self, unused_since: Mapping[Ref, float], users: Iterable[Ref] = ()) -> dict[Ref, OldCopy]:
        """`unused_since` and `users` are what the last look found. Returns the old copies that are left."""
        old = {
            ref: entry
            for ref, entry in self._record.load().entries.items()
            if entry.collected and entry.left_at
        }
        known = (ref.group_kind for ref in (*self._record.inventory.entries, *users) if ref.namespace)
        self._custom_kinds = set(filter(kinds.is_custom, known))
        observed = Observer(self._cluster, self._record.app).look(old)
        candidates: dict[str, list[PruneCandidate]] = defaultdict(list)
        for ref, entry in old.items():
            if ref in observed.unknown:
                self._remaining[ref] = OldCopy(obstacle=observed.unknown[ref].message)
            elif ref not in observed.live:
                self._gone[ref] = None
            elif self._may_delete(leaver := PruneCandidate(ref, entry, observed.live[ref])):
                candidates[ref.namespace].append(leaver)
        for leavers in candidates.values():
            try:
                self._collect(leavers, unused_since)
            except Unreachable:
                raise
            except Failure as failure:
                stuck = OldCopy(obstacle=failure.problems[0].message)
                self._remaining |= {leaver.ref: stuck for leaver in leavers if leaver.ref not in self._gone}
        self._record.update(self._gone)
        return self._remaining

    def _may_delete(self, leaver: PruneCandidate) -> bool:
        fate = fate_of(leaver, self._terms)
        if fate == "release":
            removal.release(self._cluster, leaver.ref, leaver.live, protect=True)
            self._on_change(Change("released", leaver.ref, "it opted out of pruning"))
        if isinstance(fate, Note):
            self._remaining[leaver.ref] = OldCopy(obstacle=fate.message)
        elif fate != "delete":
            self._gone[leaver.ref] = None
        return fate == "delete"

    def _collect(self, leavers: list[PruneCandidate], unused_since: Mapping[Ref, float]) -> None:
        now, due = time.time(), []
        for leaver in self._unused(leavers):
            since = unused_since.get(leaver.ref, now)
            # A copy that came back and left again starts over.
            since = since if since >= leaver.entry.left_at else now
            self._remaining[leaver.ref] = OldCopy(unused_since=since)
            if now - since >= self._grace:
                due.append(leaver)
        due = self._without_custom_workloads(due)
        due = self._unused(due) if due else []
        # A `gitsync sync` elsewhere puts a copy back in the record before it points a workload at it.
        entries = self._record.load().entries if due else {}
        for leaver in due:
            self._cluster.interrupt.raise_if_superseded()  # the commit that waits may need it again
            if entries.get(leaver.ref) == leaver.entry:
                self._delete(leaver)

    def _without_custom_workloads(self, leavers: list[PruneCandidate]) -> list[PruneCandidate]:
        """This lists every custom kind, so it is left until a copy is about to be deleted."""
        users, unused = Users(self._cluster), []
        for leaver in leavers:
            if kept_by := users.custom_workloads(leaver.ref):
                self._remaining[leaver.ref] = OldCopy(kept_by=tuple(kept_by))
            else:
                unused.append(leaver)
        return unused

    def _unused(self, leavers: list[PruneCandidate]) -> list[PruneCandidate]:
        names = {leaver.ref.name for leaver in leavers}
        users = users_of_copies(self._cluster, leavers[0].ref.namespace, names, self._custom_kinds)
        for leaver in leavers:
            if leaver.ref.name in users:
                self._remaining[leaver.ref] = OldCopy(kept_by=tuple(users[leaver.ref.name]))
        return [leaver for leaver in leavers if leaver.ref.name not in users]

    def _delete(self, leaver: PruneCandidate) -> None:
        if lingering := self._deleter.delete(leaver.ref, leaver.live):
            self._remaining[leaver.ref] = OldCopy(obstacle=lingering.describe_deletion())
        else:
            del self._remaining[leaver.ref]
            self._gone[leaver.ref] = None
        self._on_change(Change("collected", leaver.ref))
