"""What becomes of an object that has left Git, as far as the record and its metadata tell. Pure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from gitsync.model import kinds
from gitsync.model.annotations import PAUSED
from gitsync.model.desired import Desired
from gitsync.model.live import Live
from gitsync.model.objects import Ref
from gitsync.model.record import Entry
from gitsync.model.report import Note

Fate = Literal["delete", "release", "forget"] | Note  # with a note it stays, and stays in the inventory
_FEWEST_FOR_A_MASS_DELETE = 5
_MAY_COME_BACK = Note(
    "Kept", "the chart may have left it out only because an API is unavailable", revisit=True
)


@dataclass(frozen=True)
class PruneCandidate:
    ref: Ref
    entry: Entry
    live: Live


@dataclass(frozen=True)
class Terms:
    owner: str
    prune: bool = True
    declared_uids: Collection[str] = ()
    rollback: bool = False
    is_output_partial: bool = False  # an API is down, so the chart may have left objects out
    uninstall: bool = False  # no list is held for approval, so nothing of other people's may go


def deleting(live: Live) -> Note:
    return Note("Deleting", live.describe_deletion(), revisit=True, deleting_since=live.deleting_since)


def _kept_by_rollback(leaver: PruneCandidate) -> Note:
    cause = "it existed before the app managed it"
    if not leaver.entry.provenance:
        cause = "the record does not say whether the app created it"
    return Note("Kept", f"a rollback removes only what a release created, and {cause}")


_FATES: tuple[tuple[Callable[[PruneCandidate, Terms], object], Callable[[PruneCandidate], Fate]], ...] = (
    # The annotation decides, since the uid in the record is missing after a crash and stale after a restore.
    (lambda it, terms: it.live.owner != terms.owner, lambda it: "forget"),
    # One object can be served under two groups.
    (lambda it, terms: it.live.uid in terms.declared_uids, lambda it: "forget"),
    (lambda it, terms: it.live.deleting_since, lambda it: deleting(it.live)),
    (lambda it, terms: it.live.policy.paused, lambda it: Note("Kept", f"it has {PAUSED}")),
    (lambda it, terms: terms.rollback and it.entry.provenance != "created", _kept_by_rollback),
    (lambda it, terms: "no" in (it.entry.prune, it.live.policy.prune), lambda it: "release"),
    (lambda it, terms: it.live.policy.mode == "ignore", lambda it: "release"),
    (lambda it, terms: not (terms.prune or it.live.copy_of), lambda it: Note("Kept", "pruning is off")),
    (lambda it, terms: terms.is_output_partial, lambda it: _MAY_COME_BACK),
)


def fate_of(leaver: PruneCandidate, terms: Terms) -> Fate:
    return next((fate(leaver) for holds, fate in _FATES if holds(leaver, terms)), "delete")


def why_hold(
    doomed: Sequence[PruneCandidate],
    *,
    declared: Iterable[Desired],
    size: int,
    rollback: bool = False,
    why_risky: Callable[[PruneCandidate], str | None] = lambda leaver: None,
) -> str | None:
    """`declared` is what Git declares now, and `size` counts what it declared before these left."""
    if not doomed:
        return None
    if any(leaver.entry.other_source for leaver in doomed):
        return "the app's repository, path or namespace has changed"
    count = sum(not leaver.entry.hook for leaver in doomed)
    left = {item.ref.group_kind for item in declared if is_ordinary(item)}
    if count and not left:
        return "it would delete everything in the app"
    if count and left == {kinds.NAMESPACE} and all(it.ref.group_kind != kinds.NAMESPACE for it in doomed):
        return "it would delete everything in the app but its Namespaces"
    if count >= _FEWEST_FOR_A_MASS_DELETE and count * 2 > size:
        return f"it would delete {count} of the app's {max(size, count)} objects"
    for leaver in doomed:
        kind = leaver.ref.group_kind
        # No one chose what a rollback deletes, so it is warier.
        if kind in kinds.HOLD_DATA or (rollback and kind == kinds.STATEFUL_SET):
            return f"{leaver.ref} may hold data"
        if "confirm" in (leaver.entry.prune, leaver.live.policy.prune):
            return f"{leaver.ref} asks for confirmation"
    return next((f"{leaver.ref} {risk}" for leaver in doomed if (risk := why_risky(leaver))), None)


def is_ordinary(item: Desired) -> bool:
    """Hashed copies, hooks and ignored objects do not keep an app running."""
    return not (item.copy_of or item.is_hook or item.policy.mode == "ignore")


def deletion_order(ref: Ref) -> tuple[int, bool]:
    """The reverse of the apply, with custom resources before the operator that finalizes them."""
    return -kinds.stage_of(ref.group_kind), not kinds.is_custom(ref.group_kind)
