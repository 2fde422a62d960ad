"""The one way to delete an app's object. Prune, the collector, hooks, replace and uninstall all use it."""

from __future__ import annotations

from gitsync.cluster.access import OwnAccess
from gitsync.cluster.dependents import Dependent, Dependents
from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.cluster.target import Target
from gitsync.model import kinds
from gitsync.model.annotations import PAUSED
from gitsync.model.live import Live
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure, Problem
from gitsync.model.report import Note

_SECONDS_FOR_A_BUSY_OBJECT = 3


class Deleter:
    """Checks the guards, and then deletes. It caches what it reads, so use one for each pass."""

    def __init__(self, target: Target, *, thorough: bool = False) -> None:
        self.access = OwnAccess(target)
        self.dependents = Dependents(target.cluster, target.owner, thorough=thorough)
        self._cluster = target.cluster

    def why_kept(self, ref: Ref, live: Live) -> Note | None:
        """Returns why it must not be deleted, even with a person's approval."""
        if live.policy.paused:
            return Note("Kept", f"it has {PAUSED}")
        if reason := self.access.why_needed(ref):
            return Note("Kept", reason)
        try:
            protected = next((each for each in self.dependents.of(ref, live.uid) if each.protection), None)
        except ApiError as error:
            if not (error.transient or error.status == 403):
                raise
            cause = f"gitsync cannot tell what would be deleted with it: {error.message}"
            return Note("Unknown", cause, recheck=True)
        return protected and Note("Kept", f"{holds(ref, protected)}, which {protected.protection}")

    def why_risky(self, ref: Ref, live: Live) -> str | None:
        """Returns why deleting it can lose data, and so needs a person's approval."""
        if self.dependents.may_own_unseen_claims(ref):
            return f"may own a {kinds.PVC.kind}"
        return self._data_at_risk(ref, live)

    def why_not_replaced(self, ref: Ref, live: Live) -> str | None:
        """Returns why it must not be deleted and created again. A replacement never asks for approval."""
        return self._why_kept_for_now(ref, live) or ((risk := self.why_risky(ref, live)) and f"it {risk}")

    def why_hook_stays(self, ref: Ref, live: Live, *, is_run: bool) -> str | None:
        """Returns why a hook must not be deleted. Data counts only if it is known, and is not a run's."""
        cause = self._why_kept_for_now(ref, live)
        return cause or (None if is_run else (risk := self._data_at_risk(ref, live)) and f"it {risk}")

    def delete(self, ref: Ref, judged: Live) -> Live | None:
        """Deletes the object, unless its UID, owner or policy has changed. Returns it if it still exists."""
        if note := self.why_kept(ref, judged):
            raise Failure(Problem(f"it is not deleted: {note.message}", ref=ref, transient=note.recheck))
        cluster, now = self._cluster, judged
        for _ in cluster.interrupt.attempts(_SECONDS_FOR_A_BUSY_OBJECT):
            with suppress_status(409):  # it has changed since it was read
                remaining = cluster.delete(ref, now.uid, now.resource_version)
                return cluster.live(ref, remaining) if remaining else None
            if (body := cluster.get(ref, metadata_only=True)) is None:
                return None
            now = cluster.live(ref, body)
            if (now.uid, now.owner, now.policy) != (judged.uid, judged.owner, judged.policy):
                break
        raise Failure(Problem("it changed while it was being deleted", ref=ref, transient=True))

    def _why_kept_for_now(self, ref: Ref, live: Live) -> str | None:
        note = self.why_kept(ref, live)
        if note and note.recheck:
            raise Failure(Problem(note.message or "", ref=ref, transient=True))
        return note.message if note else None

    def _data_at_risk(self, ref: Ref, live: Live) -> str | None:
        if ref.group_kind in kinds.HOLD_DATA:
            return "may hold data"
        owned = (each.ref for each in self.dependents.of(ref, live.uid))
        return next((f"may own a {each.kind}" for each in owned if each.group_kind in kinds.HOLD_DATA), None)


def holds(ref: Ref, dependent: Dependent) -> str:
    return f"it {'holds' if ref.group_kind in kinds.FOUNDATIONS else 'owns'} {dependent.ref}"
