"""Keeps the blame for one app's present faults. Reading it never blocks, and `search` does the slow work."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gitsync.apply.steps import matches_git
from gitsync.config import AppSpec
from gitsync.health.causes import is_failed_pull
from gitsync.model.health import Verdict
from gitsync.model.live import Live
from gitsync.model.objects import Ref
from gitsync.model.redact import printable
from gitsync.model.status import ApiModel, Blame, BlameTopic
from gitsync.status.blame.faults import Fault, error_fault, health_fault, release_fault, undone_release
from gitsync.status.blame.search import CommitSearch, SearchResult
from gitsync.sync.state import AppState

STORED_AS = "faults"
_RESULTS_KEPT = 8
_SECONDS_BEFORE_ANOTHER_SEARCH = 60.0
_SEARCHING = SearchResult("searching", "gitsync is looking for the commit", is_final=False)
# Stands for a fault that appeared during a sync, which the history does not show yet.
UNSETTLED = Fault(kind="health", answer=(_SEARCHING.cause, _SEARCHING.message))

Faults = Mapping[BlameTopic, Fault]  # the most important first


class _StoredFault(ApiModel):
    topic: BlameTopic
    fault: Fault
    result: SearchResult | None = None
    degraded_since: datetime | None = None


_STORED = TypeAdapter(list[_StoredFault])


class BlameTracker:
    """Thread-safe, but only one thread at a time may call `search`."""

    def __init__(
        self,
        app: AppSpec,
        new_search: Callable[[Fault], CommitSearch],
        cached: Callable[[Ref], Live | None],
        on_search_due: Callable[[], None],
    ) -> None:
        self._app = app
        self._new_search = new_search
        self._cached = cached
        self._on_search_due = on_search_due
        self._faults: Faults = {}
        self._degraded_since: dict[str, datetime] = {}
        self._results: dict[Fault, SearchResult] = {}
        self._due: dict[Fault, float] = {}  # when to search
        self._has_restored = self._is_closed = False
        self._running: CommitSearch | None = None
        self._lock = threading.Lock()

    def faults(self, state: AppState, unhealthy: Sequence[tuple[Ref, Verdict]] | None) -> Faults:
        """Returns what is broken now, and asks for any search. `unhealthy` is None while that is unknown."""
        with self._lock:
            self._restore(state)
            before, found = self._faults, dict[BlameTopic, Fault | None]()
            is_syncing = bool(state.head.sha) and not (state.is_up_to_date or state.controls.suspended)
            if (attempt := state.last_attempt) and attempt.errors:
                found["error"] = error_fault(state) if state.is_up_to_date else before.get("error")
            found["rollback"] = self._rollback_fault(state)
            if unhealthy and unhealthy[0][1].health == "Degraded":
                fault = self._health_fault(state, *unhealthy[0])
                is_known = before.get("health", UNSETTLED).object == fault.object
                found["health"] = fault if not is_syncing else before["health"] if is_known else UNSETTLED
            if unhealthy is not None and self._degraded_since:
                names = {printable(str(ref)) for ref, _ in unhealthy}
                self._degraded_since = {
                    name: at for name, at in self._degraded_since.items() if name in names
                }
            faults = {topic: fault for topic, fault in found.items() if fault}
            # A rollback takes over the fault that led to it, which must outlast the moment in between.
            self._faults = faults if faults or (unhealthy == [] and state.is_up_to_date) else before
            new = [f for f in faults.values() if not (f.answer or self._result(f).is_final or f in self._due)]
            self._due |= dict.fromkeys(new, 0.0)
        if new:
            self._on_search_due()
        return faults

    def fields(self, faults: Faults) -> dict[str, Blame | None]:
        """Returns the status's fields `blame` and `health_blame`."""
        blames = [self._blame(topic, fault) for topic, fault in faults.items()]
        return {
            "blame": blames[0] if blames else None,
            "health_blame": next((blame for blame in blames[1:] if blame.about == "health"), None),
        }

    def is_searching(self, faults: Faults) -> bool:
        return any(self._result(fault).cause == "searching" for fault in faults.values())

    def search(self) -> float | None:
        """Runs one search that is due. Returns the seconds until the next one, if there is any."""
        with self._lock:
            fault = next((fault for fault, at in self._due.items() if at <= time.monotonic()), None)
            if self._is_closed:
                return None
            search = self._running = self._new_search(fault) if fault else None
        if fault and search:
            result = SearchResult("unknown", "the search ended with an internal error; see the log")
            try:
                with closing(search):
                    result = search.run()
            finally:
                self._finish(fault, result)
        with self._lock:
            return max(0.0, min(self._due.values()) - time.monotonic()) if self._due else None

    def close(self) -> None:
        """Ends a render that is under way, and prevents any other search."""
        with self._lock:
            self._is_closed = True
            if self._running:
                self._running.close()

    def stored(self) -> list[Any]:
        """Returns what the app's next holder needs, so that it does not search again."""
        with self._lock:
            faults = [
                _StoredFault(
                    topic=topic,
                    fault=fault,
                    result=result if (result := self._results.get(fault)) and result.is_final else None,
                    degraded_since=self._degraded_since.get(fault.object or ""),
                )
                for topic, fault in self._faults.items()
            ]
        return list(_STORED.dump_python(faults, mode="json"))

    def _restore(self, state: AppState) -> None:
        if state.previous and not self._has_restored:
            self._has_restored = True
            with suppress(ValidationError):  # another version wrote it
                for each in _STORED.validate_python(state.previous.part.content.get(STORED_AS, [])):
                    self._faults = {**self._faults, each.topic: each.fault}
                    if each.result:
                        self._results[each.fault] = each.result
                    if each.degraded_since and each.fault.object:
                        self._degraded_since[each.fault.object] = each.degraded_since

    def _finish(self, fault: Fault, result: SearchResult) -> None:
        with self._lock:
            self._running = None
            del self._due[fault]
            if self._is_closed:  # the search was stopped, so its result says nothing
                return
            results = [(old, each) for old, each in self._results.items() if old != fault]
            self._results = dict([*results, (fault, result)][-_RESULTS_KEPT:])
            if not result.is_final and fault in self._faults.values():
                self._due[fault] = time.monotonic() + _SECONDS_BEFORE_ANOTHER_SEARCH

    def _health_fault(self, state: AppState, ref: Ref, verdict: Verdict) -> Fault:
        since = self._degraded_since.setdefault(printable(str(ref)), datetime.now(UTC))
        timeout = self._app.health_timeout + (verdict.grace.seconds if verdict.grace else 0)
        item = state.release.desired.get(ref) if state.release else None
        is_edited = any(self._is_edited(state, each) for each in (ref, *(item.needs if item else ())))
        fault = health_fault(state, ref, since, timeout, is_edited=is_edited)
        return fault.model_copy(update={"is_failed_pull": is_failed_pull(verdict.reason)})

    def _is_edited(self, state: AppState, ref: Ref) -> bool:
        note, entry = state.objects.notes.get(ref), state.inventory.entries.get(ref)
        if note and note.sync in ("Paused", "OutOfSync") and ref not in state.objects.unapplied:
            return True
        # A suspended app's objects are not compared with Git.
        live = self._cached(ref) if state.controls.suspended and entry else None
        return live is not None and not matches_git(live, entry, state.seen.get(ref))

    def _rollback_fault(self, state: AppState) -> Fault | None:
        pin = state.controls.rollback
        if pin is None or pin.refused or (undone := undone_release(state, pin)) is None:
            return None
        for fault in self._faults.values():
            result = self._result(fault)
            if (
                fault.releases
                and fault.releases[0].id == undone.id
                and (result.commit or not result.is_final)
            ):
                return fault
        return release_fault(state, undone)

    def _result(self, fault: Fault) -> SearchResult:
        return SearchResult(*fault.answer) if fault.answer else self._results.get(fault, _SEARCHING)

    def _blame(self, topic: BlameTopic, fault: Fault) -> Blame:
        cause, message, release, commit, _ = self._result(fault)
        return Blame(
            about=topic, cause=cause, message=message, commit=commit, object=fault.object, release=release
        )
