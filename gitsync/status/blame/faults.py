"""Describes what is broken in an app, and in which releases to look for the cause. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Literal, NamedTuple

from gitsync.model.controls import Rollback
from gitsync.model.history import HistoryEntry
from gitsync.model.objects import Ref
from gitsync.model.redact import printable
from gitsync.model.status import ApiModel, BlameCause
from gitsync.sync.state import AppState

_LONGEST_TEXT = 500  # as in the history


class SuspectRelease(NamedTuple):
    id: str | None  # none if the history does not have it
    commit: str
    was_healthy: bool = False
    came_later: bool = False  # the object was Degraded before it


class Fault(ApiModel):
    """All that a search depends on, so equal faults share one result. The field names are stored."""

    kind: Literal["error", "health", "release"]
    object: str | None = None
    file: str | None = None
    error: str = ""
    with_config: bool = False  # what the object's Pods need counts as a part of it
    is_failed_pull: bool = False  # then a change of an image is the likeliest cause
    releases: tuple[SuspectRelease, ...] = ()  # newest first
    good: str | None = None  # the last commit that was without the fault
    has_new_settings: bool = False  # since that commit
    answer: tuple[BlameCause, str] | None = None  # the cause and its message, if no search is needed


def error_fault(state: AppState) -> Fault:
    """Describes the first error of the last sync."""
    attempt, head = state.last_attempt, state.head.sha
    assert attempt is not None
    error = attempt.errors[0]
    fault = Fault(kind="error", object=error.object, file=error.file, error=error.message[:_LONGEST_TEXT])
    if attempt.is_transient or head is None:
        return _answered(fault, "outside", "the error is of a kind that can clear with no new commit")
    if state.controls.rollback:  # the objects are those of an old release, but Git's head may not render
        return fault.model_copy(update={"object": None, "releases": (SuspectRelease(None, head),)})
    failed = list(takewhile(lambda entry: not _went_well(entry), state.history))
    is_refused = any(
        note.sync == "Failed" and printable(str(ref)) == error.object
        for ref, note in state.objects.notes.items()
    )
    fields: dict[str, object] = {"with_config": bool(failed and failed[0].output) and not is_refused}
    if not failed:
        fields |= {"releases": (SuspectRelease(None, head),), "good": state.inventory.revision}
        return fault.model_copy(update=fields)
    fault = _among(fault, failed, state.history[len(failed) :]).model_copy(update=fields)
    # The history has only one of the errors. Another one may have come with a later commit.
    if failed[0].message != str(error).partition("\n")[0][:_LONGEST_TEXT] and failed[0].commit != head:
        return fault.model_copy(update={"releases": (SuspectRelease(failed[0].id, head), *fault.releases)})
    return fault


def health_fault(state: AppState, ref: Ref, since: datetime, timeout: float, *, is_edited: bool) -> Fault:
    """Describes an object that has been Degraded since that time.

    A healthy release is a suspect too, if it was applied at most `timeout` seconds before that.
    """
    release, name = state.release, printable(str(ref))
    item = release.desired.get(ref) if release else None
    file = printable(item.origin.file) if item else None
    fault = Fault(kind="health", object=name, file=file, with_config=True)
    is_hook = ref in state.inventory.entries and state.inventory.entries[ref].hook
    # A pre hook runs before its release takes effect.
    applied = [entry for entry in state.history if entry.took_effect or (is_hook and entry.change_count)]
    if is_edited:
        return _answered(fault, "drift", f"{name} or its config may have been edited in the cluster")
    if not applied:
        return _answered(fault, "unknown", "the history has no release that took effect")
    if applied[0].rollback:
        return _answered(fault, "outside", "a rollback has brought back an earlier release")
    suspects = list(takewhile(lambda entry: not entry.healthy_at, applied))
    older = applied[len(suspects) :]
    # A container is often ready for a moment before its first crash.
    if len(older) > 1 and (since - (older[0].finished_at or older[0].started_at)).total_seconds() <= timeout:
        suspects.append(older.pop(0))
    if not suspects:
        return _answered(
            fault, "wasHealthy", "the last release was healthy, so the cause may lie outside Git"
        )
    fault = _among(fault, suspects, older)
    pairs = zip(fault.releases, suspects, strict=True)
    releases = tuple(each._replace(came_later=entry.started_at > since) for each, entry in pairs)
    return fault.model_copy(update={"releases": releases})


def undone_release(state: AppState, pin: Rollback) -> HistoryEntry | None:
    """Returns the release that was running when the rollback began."""
    if pin.undone_releases:
        return next((entry for entry in state.history if entry.id == pin.undone_releases[-1].id), None)
    return next((entry for entry in state.history if entry.outcome == "RolledBack"), None)


def release_fault(state: AppState, undone: HistoryEntry) -> Fault:
    """Describes a release that was rolled back although nothing in it was known to be broken."""
    older = [entry for entry in state.history[state.history.index(undone) + 1 :] if entry.took_effect]
    fault = _among(Fault(kind="release"), [undone], older)
    return fault.model_copy(update={"releases": (SuspectRelease(undone.id, undone.commit),)})


def _went_well(entry: HistoryEntry) -> bool:
    return entry.was_applied and entry.outcome != "Failed"


def _among(fault: Fault, suspects: Sequence[HistoryEntry], older: Sequence[HistoryEntry]) -> Fault:
    good = older[0] if older else None
    definitions = {entry.definition for entry in suspects} | {good and good.last_definition}
    return fault.model_copy(
        update={
            "releases": tuple(SuspectRelease(e.id, e.commit, e.healthy_at is not None) for e in suspects),
            "good": good.commits[0] if good else None,
            "has_new_settings": len(definitions - {None}) > 1,
        }
    )


def _answered(fault: Fault, cause: BlameCause, message: str) -> Fault:
    return fault.model_copy(update={"answer": (cause, message)})
