"""Decides whether a prune waits for a person's approval, and what that approval covers."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Sequence

from gitsync.cluster.deletion import Deleter
from gitsync.gc.rules import PruneCandidate, Terms, why_hold
from gitsync.model.desired import DesiredSet
from gitsync.model.kinds import FOUNDATIONS
from gitsync.model.objects import Ref
from gitsync.model.record import Hold
from gitsync.store.controls import read_controls
from gitsync.store.record import Record

_ALSO_DELETED = "; the prune also deletes "
_MOST_NAMED = 10


class Approval:
    """For one list of objects to delete. `unjudged` are those that wait to be looked at again."""

    def __init__(
        self, record: Record, deleter: Deleter, doomed: Sequence[PruneCandidate], unjudged: Collection[Ref]
    ) -> None:
        self._record = record
        self._deleter = deleter
        self._doomed = doomed
        self._unapproved = [leaver for leaver in doomed if leaver.entry.approval != "approved"]
        self._unjudged = unjudged

    def why_needed(self, desired: DesiredSet, terms: Terms) -> str | None:
        if terms.uninstall:
            return None
        reason = why_hold(
            self._unapproved,
            declared=desired.values(),
            size=self._record.inventory.size,
            rollback=terms.rollback,
            why_risky=self._why_risky,
        )
        if reason is None:
            return None
        # What an object owns is not named again where the reason tells of it.
        named = [
            it
            for it in self._unapproved
            if it.ref.group_kind in FOUNDATIONS or reason != f"{it.ref} {self._why_risky(it)}"
        ]
        if not (others := self.taken_along(named)):
            return reason
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        return f"{reason}{_ALSO_DELETED}{', '.join(map(str, others[:_MOST_NAMED]))}{more}"

    def hold(self, reason: str | None) -> Hold | None:
        """None where nothing needs approval, or this very list has it."""
        if reason is None:
            return None
        inventory, listed = self._record.inventory, sorted(leaver.ref for leaver in self._unapproved)
        last = inventory.hold
        if last is None or listed != inventory.held() or _others_in(reason) != _others_in(last.reason):
            return Hold(secrets.token_hex(4), reason)
        approved = read_controls(self._record.state, self._record.app).approved == last.id
        return None if approved else Hold(last.id, reason)

    def taken_along(self, leavers: Sequence[PruneCandidate]) -> list[Ref]:
        """The objects outside the list that Kubernetes deletes with these."""
        judged = (leaver for leaver in leavers if leaver.ref not in self._unjudged)
        refs = {each.ref for it in judged for each in self._deleter.dependents.of(it.ref, it.live.uid)}
        return sorted(refs - {leaver.ref for leaver in self._doomed})

    def _why_risky(self, leaver: PruneCandidate) -> str | None:
        return None if leaver.ref in self._unjudged else self._deleter.why_risky(leaver.ref, leaver.live)


def _others_in(reason: str) -> str:
    return reason.partition(_ALSO_DELETED)[2]
