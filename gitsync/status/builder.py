"""What is known about one app, and how that reads as its status."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from gitsync.config import AppSpec
from gitsync.gc.collector import OldCopy
from gitsync.model.controls import Rollback
from gitsync.model.desired import DesiredSet
from gitsync.model.files import Commit
from gitsync.model.objects import Ref, Skipped
from gitsync.model.problems import Problem
from gitsync.model.record import Inventory
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.report import SYNCED, Note, Report
from gitsync.model.status import (
    AppStatus,
    AppSummary,
    AppSync,
    ErrorStatus,
    HoldStatus,
    KeptStatus,
    ObjectStatus,
    SkippedStatus,
)
from gitsync.status.holds import hold_status
from gitsync.status.rows import commit_status, object_status, old_copy_status, with_age
from gitsync.status.writer import MOST_ITEMS
from gitsync.sync.health import HealthTracker
from gitsync.sync.outcome import Memory, Outcome, Release

_MOST_ERRORS = 1000


class StatusBuilder:
    """Written by the app's worker and its poller, read by anyone."""

    def __init__(
        self, app: AppSpec, state_namespace: str, replica: str, memory: Memory, vitals: HealthTracker | None
    ) -> None:
        self.target: str | None = None
        self.notes: dict[Ref, Note] = {}  # only of objects that are not plainly in sync
        self.old_copies: dict[Ref, OldCopy] = {}
        self._app = app
        self._state_namespace = state_namespace
        self._replica = replica
        self._memory = memory
        self._vitals = vitals
        self._waiting: str | None = None
        self._rollback: Rollback | None = None
        self._attempted: str | None = None
        self._failed = self._was_tried = False
        self._unapplied: set[Ref] = set()  # their notes are about the target, so no repair overwrites them
        self._listed: DesiredSet = {}
        self._object_count = 0
        self._skipped: tuple[Skipped, ...] = ()
        self._enforced: Release | None = None
        self._revision: str | None = None
        self._held: HoldStatus | None = None
        self._commits: dict[str, Commit] = {}
        self._errors: dict[str, list[ErrorStatus]] = {}
        self._repair_errors: dict[Ref | None, list[ErrorStatus]] = {}
        self._polled_at: datetime | None = None
        self._lock = threading.RLock()

    def polled(self, sha: str) -> None:
        with self._lock:
            if sha != self.target:
                self._attempted = None
            self.target, self._polled_at = sha, datetime.now(UTC)
            self.set_errors("git", ())

    def set_errors(self, topic: str, problems: Iterable[Problem]) -> None:
        errors = _errors(problems)
        with self._lock:
            self._errors[topic] = errors

    def has_errors(self, topic: str) -> bool:
        return bool(self._errors.get(topic))

    def fetched(self, commit: Commit) -> None:
        with self._lock:
            self._commits[commit.sha] = commit

    def fetch_failed(self, sha: str, problems: Iterable[Problem]) -> None:
        with self._lock:
            if sha == self.target:
                self._attempted, self._failed, self._waiting, self._was_tried = sha, True, None, True
                self.set_errors("sync", problems)

    def synced(
        self, sha: str, outcome: Outcome | None, enforced: Release | None, inventory: Inventory
    ) -> None:
        """No outcome means that the commit changed nothing in this app."""
        with self._lock:
            self._attempted, self._was_tried = sha, True
            self.show(enforced, inventory)
            if outcome is None:
                self._failed = False
                self.set_errors("sync", ())
                return
            if self._memory.controls.suspended and not outcome.problems:
                self._attempted = None  # so that it reads Syncing from the moment that it resumes
                return
            self._waiting = REDACTOR.text(outcome.waiting.message) if outcome.waiting else None
            self._rollback = outcome.rollback
            self._failed = bool(outcome.problems)
            self.set_errors("sync", outcome.problems)
            if outcome.commit:
                self._commits[outcome.commit.sha] = outcome.commit
            if outcome.release and (outcome.notes or outcome.applied):
                self._list(outcome.release)
                self._take_notes(outcome, outcome.release.focus)

    def _take_notes(self, outcome: Outcome, focus: Collection[Ref] | None) -> None:
        """What is known of objects outside the focus still holds."""
        notes = {ref: _redacted(ref, note) for ref, note in outcome.notes.items() if note != SYNCED}
        unapplied = {ref for ref, note in notes.items() if note.sync in ("Failed", "OutOfSync")}
        self._unapplied = set() if outcome.applied else unapplied
        outside = {*self.notes, *self._repair_errors} - set(focus) if focus is not None else set()
        self.notes = {
            ref: note for ref, note in self.notes.items() if ref in outside and ref in self._listed
        } | notes
        self._repair_errors = {ref: errors for ref, errors in self._repair_errors.items() if ref in outside}

    def _list(self, release: Release) -> None:
        self._listed, self._skipped = release.desired, release.rendered.skipped
        self._object_count = sum(not item.copy_of for item in release.desired.values())

    def show(self, enforced: Release | None, inventory: Inventory) -> None:
        with self._lock:
            self._revision = inventory.revision
            if enforced:
                self._commits[enforced.commit.sha] = enforced.commit
                if not self._listed and not self.notes:
                    self._list(enforced)
            self._enforced = enforced
            self._commits = {
                sha: c
                for sha, c in self._commits.items()
                if sha in (self.target, self._attempted, self._revision)
            }
            self._held = hold_status(inventory, self._app.name, self._state_namespace)

    def repaired(self, asked: Collection[Ref], report: Report) -> None:
        with self._lock:
            notes = dict(self.notes)
            for ref, note in report.notes.items():
                if ref in self._unapplied:
                    continue
                notes.pop(ref, None)
                if note != SYNCED:
                    notes[ref] = _redacted(ref, note)
            self.notes = notes
            for answered in (None, *asked, *report.notes):
                self._repair_errors.pop(answered, None)
            for problem in report.problems:
                self._repair_errors.setdefault(problem.ref, []).append(ErrorStatus.of(problem))

    def has_been_tried(self) -> bool:
        """A sync has ended, or Git has failed, so the status says more than that the app is starting."""
        return self._was_tried or self.has_errors("git") or self._memory.controls.suspended

    def is_up_to_date(self) -> bool:
        """No commit is waiting for its first attempt."""
        return self._attempted == self.target

    def summary(self) -> AppSummary:
        return AppSummary(**self._summary_fields())

    def status(self) -> AppStatus:
        with self._lock:
            fields, listed, notes = self._summary_fields(), self._listed, self.notes
        verdicts = self._vitals.verdicts() if self._vitals else {}
        refs = [ref for ref, item in listed.items() if not item.copy_of or ref in notes]
        refs += sorted(ref for ref, note in notes.items() if ref not in listed and note.sync != "Kept")
        rows = [
            object_status(
                ref,
                listed.get(ref),
                with_age(notes.get(ref, SYNCED)),
                verdicts.get(ref),
                **(self._vitals.details(ref) if self._vitals and ref in verdicts else {}),
            )
            for ref in refs
        ]
        return self._status(fields, rows, notes)

    def exceptions(self) -> AppStatus:
        """With only the objects that are not plainly well, worst first, and no ages that tick."""
        with self._lock:
            fields, listed, notes = self._summary_fields(), self._listed, self.notes
        unwell = dict(self._vitals.unwell()) if self._vitals else {}
        unrated = self._vitals.unrated() if self._vitals else []
        noted = sorted((note.sync != "Failed", ref) for ref, note in notes.items() if note.sync != "Kept")
        refs = dict.fromkeys([*unwell, *(ref for _, ref in noted), *unrated])
        rows = [
            object_status(
                ref,
                listed.get(ref),
                notes.get(ref, SYNCED),
                self._vitals.verdict(ref) if self._vitals else None,
            )
            for ref in islice(refs, MOST_ITEMS + 1)
        ]
        return self._status(fields, rows, notes)

    def _status(self, fields: dict[str, Any], rows: list[ObjectStatus], notes: dict[Ref, Note]) -> AppStatus:
        kept = sorted((ref, note) for ref, note in notes.items() if note.sync == "Kept")
        return AppStatus(
            **fields,
            objects=rows,
            kept=[KeptStatus(object=printable(str(ref)), reason=note.message or "") for ref, note in kept],
            old_copies=[old_copy_status(ref, copy) for ref, copy in sorted(self.old_copies.items())],
            skipped=[
                SkippedStatus(file=printable(file), reason=printable(why)) for file, why in self._skipped
            ],
        )

    def _summary_fields(self) -> dict[str, Any]:
        with self._lock:
            unwell = self._vitals.unwell() if self._vitals else []
            errors = [
                error for group in (*self._errors.values(), *self._repair_errors.values()) for error in group
            ]
            known = self._vitals is not None and self._enforced is not None
            controls = self._memory.controls
            health_message = printable(f"{unwell[0][0]}: {unwell[0][1].reason}") if unwell else None
            return {
                **self._app.source._asdict(),
                "name": self._app.name,
                "ref": self._app.ref,
                "sync": self._sync(),
                "health": "Unknown" if not known else unwell[0][1].health if unwell else "Healthy",
                "message": self._message() or health_message,
                "health_message": health_message,
                "suspended": controls.suspended,
                "pinned": controls.rollback and controls.rollback.to,
                "target": self.target,
                "revision": self._revision,
                "target_commit": commit_status(self._commits.get(self.target or "")),
                "revision_commit": commit_status(self._commits.get(self._revision or "")),
                "polled_at": self._polled_at,
                "object_count": self._object_count,
                "errors": list(dict.fromkeys(errors))[:_MOST_ERRORS],
                "held": self._held,
                "replica": self._replica or None,
            }

    def _message(self) -> str | None:
        controls = self._memory.controls
        if controls.suspended:
            return REDACTOR.text(controls.suspended_because or "") or None
        if self._rollback:
            return REDACTOR.text(self._rollback.reason)
        if self._waiting:
            return self._waiting
        drifted = min((ref for ref, note in self.notes.items() if note.sync == "OutOfSync"), default=None)
        if drifted and not (self._failed or self._held):
            return printable(f"{drifted}: {self.notes[drifted].message}")
        return None

    def _sync(self) -> AppSync:
        if self._memory.controls.suspended:
            return "Suspended"
        if self.target is None:
            return "Failed" if self._errors.get("git") else "Syncing"
        if self._attempted != self.target:
            return "Syncing"
        if self._failed:
            return "Failed"
        if self._waiting or self._rollback != self._memory.controls.rollback:
            return "Syncing"
        if self._rollback:
            return "RolledBack"
        if self._held:
            return "Held"
        drifted = any(note.sync in ("OutOfSync", "Failed") for note in self.notes.values())
        return "OutOfSync" if drifted else "Synced"


def _errors(problems: Iterable[Problem]) -> list[ErrorStatus]:
    ordered = sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0, problem.ref or ()))
    return [ErrorStatus.of(problem) for problem in ordered[:_MOST_ERRORS]]


def _redacted(ref: Ref, note: Note) -> Note:
    return note._replace(message=note.message and REDACTOR.problem(Problem(note.message, ref=ref)).message)
