"""Keeps an app's history: one entry for each release, however many commits and passes it spans."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from gitsync.model.controls import Rollback
from gitsync.model.files import Commit
from gitsync.model.health import Verdict
from gitsync.model.history import HistoryEntry, RolloutAnalysis, last_healthy
from gitsync.model.objects import Ref
from gitsync.model.record import Inventory
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.report import Change
from gitsync.store.history import StoredHistory, read_history, write_history
from gitsync.store.store import State
from gitsync.sync import rollout_analysis as trials
from gitsync.sync.outcome import Outcome

_MOST_ENTRIES = 30
_MOST_CHANGES = 20
_LONGEST_TEXT = 500


class ReleaseHistory:
    def __init__(self, app: str, state: State, health_timeout: float) -> None:
        self.stored = StoredHistory(history=[])  # replaced whole, so that other threads can read it
        self._app = app
        self._state = state
        self._timeout = health_timeout
        self._saved: StoredHistory | None = None
        self._changes: list[Change] = []
        self._lock = threading.Lock()
        self._saving = threading.Lock()

    def restore(self) -> None:
        if self._saved is None:
            stored = read_history(self._state, self._app)
            with self._lock:
                if self._saved is None:
                    self.stored = self._saved = stored

    def entries(self) -> Sequence[HistoryEntry]:
        self.restore()
        return self.stored.history

    def save(self) -> None:
        with self._saving:
            stored = self.stored
            if self._saved is not None and stored != self._saved:
                write_history(self._state, self._app, stored)
                self._saved = stored

    def changed(self, change: Change) -> None:
        if change.verb not in ("repaired", "collected"):
            self._changes.append(change)

    def synced(self, outcome: Outcome, started_at: datetime, *, was_healthy: bool) -> None:
        if outcome.commit is None or self._saved is None or (outcome.waiting and not outcome.release):
            return
        changes, self._changes = self._changes, []
        with self._lock:
            entries, trial, now = list(self.stored.history), self.stored.trial, datetime.now(UTC)
            if not (entries and _continues(entries[0], outcome.commit, outcome)):
                entries = _with_latest_commit(entries, outcome.before)
                entries = [
                    _opened(outcome.commit, outcome, started_at),
                    *_closed(entries, trial, outcome.rollback),
                ]
            entries[0] = head = _updated(entries[0], outcome, changes)
            if outcome.began and (trial is None or trial.started_at != head.started_at):
                trial = self._next_trial(head, now, was_healthy=was_healthy)
            if trial and trial.started_at == head.started_at and outcome.release:
                trial = trials.advanced(trial, outcome, [change.ref for change in changes], now)
            self.stored = StoredHistory(history=_bounded(entries), trial=trial)

    def look_for_health(self, is_healthy: Callable[[], bool]) -> None:
        stored = self.stored  # before health is read, so that it is not an older release's
        index = _running(stored)
        if (
            index is None
            or (entry := stored.history[index]).healthy_at
            or entry.outcome not in ("Synced", "Held")
        ):
            return
        if is_healthy():
            with self._lock:
                if self.stored is stored:
                    entries = list(stored.history)
                    entries[index] = entry.model_copy(update={"healthy_at": datetime.now(UTC)})
                    self.stored = StoredHistory(history=entries, trial=stored.trial)

    def why_roll_back(
        self, target: str, unwell: Callable[[], Sequence[tuple[Ref, Verdict]]]
    ) -> Rollback | None:
        stored = self.stored
        index, entries = _running(stored), stored.history
        # A later commit that is on its way may be the fix.
        if index is None or stored.trial is None or (index and entries[0].outcome == "Syncing"):
            return None
        entry, good = entries[index], last_healthy(entries[index:])
        # Where the commit stayed and its variables changed, an older commit would get the same variables.
        if entry.rollback or good is None or entry.commit in entries[index + 1].commits:
            return None
        if (
            entries[index + 1].output == entry.output and entries[index + 1].healthy_at
        ):  # it is installed anew
            return None
        reason = trials.why_undo(stored.trial, entry, unwell(), self._timeout, datetime.now(UTC))
        if not reason or self.stored is not stored:
            return None
        return Rollback(
            to=good.commits[0],
            output=good.output,
            away_from=target,
            undone=(entry.commit,),
            reason=reason[:_LONGEST_TEXT],
        )

    def _next_trial(self, head: HistoryEntry, now: datetime, *, was_healthy: bool) -> RolloutAnalysis:
        """A release that follows one which never got well answers for that one's objects too."""
        last, index = self.stored.trial, _running(self.stored)
        if last and index is not None and not head.rollback:
            entry = self.stored.history[index]
            if not (entry.healthy_at or entry.rollback) and trials.is_open(last, entry, self._timeout, now):
                return RolloutAnalysis(
                    started_at=head.started_at,
                    was_healthy_before=last.was_healthy_before,
                    changed=last.changed,
                )
        return RolloutAnalysis(started_at=head.started_at, was_healthy_before=was_healthy)


def _running(stored: StoredHistory) -> int | None:
    started_at = stored.trial.started_at if stored.trial else None
    return next((index for index, entry in enumerate(stored.history) if entry.started_at == started_at), None)


def _continues(head: HistoryEntry, commit: Commit, outcome: Outcome) -> bool:
    if head.rollback != (outcome.rollback is not None):
        return False
    if outcome.release is None:
        same_fault = not head.output and (head.outcome, head.message) == _how_it_went(outcome)
        return (
            head.commit == commit.sha or same_fault or all(problem.transient for problem in outcome.problems)
        )
    if outcome.is_install and head.outcome == "Synced":  # on a cluster that is now lost
        return False
    return head.output == outcome.release.output or (
        head.commit == commit.sha and not (head.output and outcome.is_news)
    )


def _with_latest_commit(entries: list[HistoryEntry], applied: Inventory) -> list[HistoryEntry]:
    """Taken from the inventory only now, so that a commit which changes nothing writes no history."""
    for index, entry in enumerate(entries):
        if applied.output and entry.output == applied.output:
            latest = None if applied.revision == entry.commit else applied.revision
            return [
                *entries[:index],
                entry.model_copy(update={"latest_commit": latest}),
                *entries[index + 1 :],
            ]
    return entries


def _opened(commit: Commit, outcome: Outcome, started_at: datetime) -> HistoryEntry:
    author, subject = printable(commit.author)[:_LONGEST_TEXT], REDACTOR.text(commit.subject)[:_LONGEST_TEXT]
    is_rollback = outcome.rollback is not None
    return HistoryEntry(
        commit=commit.sha, author=author, subject=subject, started_at=started_at, rollback=is_rollback
    )


def _updated(entry: HistoryEntry, outcome: Outcome, changes: Sequence[Change]) -> HistoryEntry:
    listed = (*entry.changes, *(printable(str(change)) for change in changes[:_MOST_CHANGES]))
    fields: dict[str, Any] = {
        "changes": listed[:_MOST_CHANGES],
        "change_count": entry.change_count + len(changes),
    }
    if outcome.release:
        fields["output"] = outcome.release.output
    state, message = _how_it_went(outcome)
    # What befalls a release after it has applied, such as an outage, is no part of its history.
    if entry.outcome != "Synced" and (state, message) != (entry.outcome, entry.message):
        fields |= {
            "outcome": state,
            "message": message,
            "finished_at": None if state == "Syncing" else datetime.now(UTC),
        }
    return entry.model_copy(update=fields)


def _how_it_went(outcome: Outcome) -> tuple[str, str | None]:
    if outcome.problems:
        return "Failed", str(REDACTOR.problem(outcome.problems[0])).partition("\n")[0][:_LONGEST_TEXT]
    if outcome.waiting:
        return "Syncing", None
    held = not outcome.applied or any(note.sync == "Held" for note in outcome.notes.values())
    return "Held" if held else "Synced", None


def _closed(
    entries: list[HistoryEntry], trial: RolloutAnalysis | None, rollback: Rollback | None
) -> list[HistoryEntry]:
    def close(entry: HistoryEntry) -> HistoryEntry:
        finished = {"finished_at": entry.finished_at or datetime.now(UTC)}
        was_running = trial is not None and trial.started_at == entry.started_at
        if rollback and was_running and rollback.to not in entry.commits:
            return entry.model_copy(
                update={"outcome": "RolledBack", "message": REDACTOR.text(rollback.reason), **finished}
            )
        never_applied = entry.outcome == "Syncing" or (entry.outcome == "Held" and not entry.change_count)
        return entry.model_copy(update={"outcome": "Superseded", **finished}) if never_applied else entry

    return [close(entry) for entry in entries]


def _bounded(entries: list[HistoryEntry]) -> list[HistoryEntry]:
    """A run of bad commits must not push out the release to go back to."""
    good = last_healthy(entries)
    kept = entries[:_MOST_ENTRIES]
    return kept if good is None or good in kept else [*kept[:-1], good]
