"""Keeps an app's status in its record, for other replicas, the commands, and the next holder."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from gitsync.model.objects import Json, Ref
from gitsync.model.status import AppStatus, AppSummary, Part
from gitsync.store.status_part import HOLDER, ReportedStatus, report
from gitsync.store.store import STATUS, State
from gitsync.store.store import Part as Stored
from gitsync.sync.outcome import Memory

_MOST_ERRORS = 20
MOST_ITEMS = 100
_MOST_COPIES = 1000
_LONGEST_TEXT = 1000


class StatusWriter:
    def __init__(self, app: str, state: State, identity: str) -> None:
        self.inherited: AppSummary | None = None  # what the last holder reported
        self._app = app
        self._state = state
        self._identity = identity
        self._posted: Stored | None = None
        self._is_doubted = False

    def restore(self, memory: Memory) -> list[str]:
        """Brings back what an earlier process knew, and returns the applied commit's lineage."""
        part = self._state.read(self._app, STATUS)
        content = part.content if part else {}
        self._posted = part if content.get(HOLDER) == self._identity else None
        self.inherited = ReportedStatus.of(self._state, self._app, content).summary
        memory.unused_since = {Ref(*identity): since for *identity, since in content.get("unusedSince", ())}
        memory.job_endings |= failed_jobs(content)
        return list(content.get("lineage", ()))

    def doubt(self) -> None:
        """Someone else may have overwritten or deleted the status part."""
        self._is_doubted = True

    def publish(self, exceptions: AppStatus, lineage: Sequence[str], memory: Memory) -> None:
        """One caller at a time. Raises Failure, and then writes what is due on the next call."""
        failed = [[*job, uid, why] for job, (uid, why) in sorted(memory.job_endings.items()) if why]
        unused = sorted(memory.unused_since.items())[:_MOST_COPIES]
        content = as_posted(exceptions) | {
            HOLDER: self._identity,
            "lineage": list(lineage),
            "failedJobs": failed[:_MOST_ERRORS],
            "unusedSince": [[*ref, since] for ref, since in unused],
        }
        # A write that fails may still have landed, and another holder's part is no base for the next.
        known, self._posted, self._is_doubted = None if self._is_doubted else self._posted, None, False
        part = report(self._state, self._app, self._identity, lambda old: _dated(content, old), known)
        self._posted = part if part.content.get(HOLDER) == self._identity else None


def failed_jobs(content: Json) -> dict[Ref, tuple[str, str]]:
    """From a status part: each failed Job's uid, and why it failed."""
    return {Ref(*job): (uid, why) for *job, uid, why in content.get("failedJobs", ())}


def as_posted(exceptions: AppStatus) -> Json:
    """Bounded, so that it always fits a ConfigMap."""
    lists = {"errors", "objects", "kept", "old_copies", "skipped"}
    content = exceptions.model_dump(
        mode="json", exclude={*lists, "polled_at", "recorded_at", "replica_unknown"}
    )
    if content["held"]:
        del content["held"]["objects"][MOST_ITEMS:]
    return _clipped(content) | {
        "errors": _rows(exceptions.errors[:_MOST_ERRORS]),
        "objects": _rows(exceptions.objects[:MOST_ITEMS], defaults=False),
        "moreObjects": len(exceptions.objects) > MOST_ITEMS,
        "kept": _rows(exceptions.kept[:MOST_ITEMS]),
        "oldCopies": _rows(exceptions.old_copies[:MOST_ITEMS]),
        "skipped": _rows(exceptions.skipped[:MOST_ITEMS]),
    }


def _rows(parts: Sequence[Part], *, defaults: bool = True) -> list[Json]:
    return [_clipped(part.model_dump(mode="json", exclude_defaults=not defaults)) for part in parts]


def _clipped(row: Json) -> Json:
    return {
        key: value[:_LONGEST_TEXT]
        if isinstance(value, str)
        else _clipped(value)
        if isinstance(value, dict)
        else value
        for key, value in row.items()
    }


def _dated(content: Json, old: Json) -> Json:
    is_same = content | {"recordedAt": old.get("recordedAt")} == old
    return old if is_same else content | {"recordedAt": datetime.now(UTC).isoformat(timespec="seconds")}
