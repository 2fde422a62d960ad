"""The health of one app's objects, worked out again only for those that the view says have changed."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gitsync.apply.hashing.pinning import cleans_up_after_itself
from gitsync.apply.steps import FINISHED, PENDING
from gitsync.cluster.informers import InformerCache, Seen
from gitsync.config import AppSpec
from gitsync.health.checks import Checks
from gitsync.health.pods import awaited_config
from gitsync.health.rules import assess
from gitsync.model.desired import Desired, DesiredSet
from gitsync.model.durations import format_duration
from gitsync.model.health import Verdict, severity
from gitsync.model.kinds import JOB, POD
from gitsync.model.live import Live
from gitsync.model.objects import Json, Ref
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.report import Note
from gitsync.status.pod_rows import pod_fields

_SECONDS_BETWEEN_LOOKS_FOR_CONFIG = 3.0
_NOT_SEEN_YET = Verdict("Progressing", "waiting for the watch to show it")
_NOT_ITS_TURN = Verdict("Progressing", "waiting for an earlier wave")


@dataclass(frozen=True, slots=True)
class Reading:
    verdict: Verdict | None  # None where the object is left out of the app's health
    progressing_since: float = 0.0
    awaits: frozenset[Ref] = frozenset()  # config that a Pod's volumes may be waiting for


class HealthTracker:
    def __init__(self, app: AppSpec, view: InformerCache, how_job_ended: Callable[[Ref], str | None]) -> None:
        self._how_job_ended = how_job_ended
        self._timeout = app.health_timeout
        self._checks = Checks(app.health_checks)
        self._view = view
        self._desired: DesiredSet = {}
        self._is_tracking = False
        self._written: Mapping[Ref, Live] = {}
        self._excused: dict[Ref, Note] = {}  # those that explain why an object is not seen
        self._missing: frozenset[Ref] = frozenset()
        self._readings: dict[Ref, Reading] = {}
        self._unwell: set[Ref] = set()
        self._unrated: set[Ref] = set()
        self._stale: set[Ref] = set()
        self._lock = threading.Lock()

    def track(self, desired: DesiredSet, written: Mapping[Ref, Live]) -> None:
        with self._lock:
            before, self._desired, self._written = self._desired, desired, written
            self._is_tracking = True
            fresh = [ref for ref, item in desired.items() if before.get(ref) is not item]
            # An object that a commit changes gets the whole of healthTimeout again.
            changed = [ref for ref in fresh if ref in before and before[ref].digest != desired[ref].digest]
            for ref in (*changed, *(before.keys() - desired.keys())):
                self._readings.pop(ref, None)
                self._excused.pop(ref, None)
                self._unwell.discard(ref)
                self._unrated.discard(ref)
            self._stale.update(fresh)

    def take_notes(self, notes: Mapping[Ref, Note]) -> None:
        with self._lock:
            for ref, note in notes.items():
                self._excused.pop(ref, None)
                if note in (FINISHED, PENDING) or note.sync == "Paused":
                    self._excused[ref] = note
            self._stale.update(notes)

    def touch(self, refs: Collection[Ref]) -> None:
        self._stale.update(refs)

    def verdicts(self) -> dict[Ref, Verdict | None]:
        with self._lock:
            self._refresh()
            return {ref: self._overdue(reading).verdict for ref, reading in self._readings.items()}

    def verdict(self, ref: Ref) -> Verdict | None:
        with self._lock:
            self._refresh()
            return self._overdue(self._readings.get(ref, Reading(None))).verdict

    def details(self, ref: Ref) -> dict[str, Any]:
        """The fields of its status that come straight from the view."""
        seen = self._view.get(ref)
        pods = self._pods_of(ref, seen)
        fields = pod_fields(pods, ref.namespace, self._missing) if pods else {}
        if ref.group_kind == POD:
            fields.pop("pods", None)
        return fields | {"managers": list(map(printable, seen.live.managers)) or None if seen else None}

    def unrated(self) -> list[Ref]:
        with self._lock:
            self._refresh()
            return sorted(self._unrated)

    def next_look_in(self, last_look: float) -> float | None:
        """No event marks the end of healthTimeout, or the arrival of a Secret that is not ours."""
        with self._lock:
            self._refresh()
            readings, now = [self._readings[ref] for ref in self._unwell], time.monotonic()
        deadlines = (each.progressing_since + self._timeout for each in readings if each.progressing_since)
        waits = [max(0.0, deadline - now) for deadline in deadlines if deadline >= last_look]
        waits += [_SECONDS_BETWEEN_LOOKS_FOR_CONFIG for reading in readings if reading.awaits]
        return min(waits, default=None)

    def is_well(self) -> bool:
        """False until it has been given the objects, which after a restart is only once a sync ends."""
        with self._lock:
            self._refresh()
            return self._is_tracking and not self._unwell

    def unwell(self) -> list[tuple[Ref, Verdict]]:
        """Worst first."""
        with self._lock:
            self._refresh()
            verdicts = [(ref, self._overdue(self._readings[ref]).verdict) for ref in self._unwell]
        found = [(ref, verdict) for ref, verdict in verdicts if verdict]
        return sorted(found, key=lambda pair: (-severity(pair[1].health), pair[0]))

    def look_for_missing_config(self) -> None:
        """The kubelet names a missing volume's source only in an Event, so we ask for it."""
        with self._lock:
            self._refresh()
            waiting = {ref: awaits for ref in self._unwell if (awaits := self._readings[ref].awaits)}
        unmanaged = {config for awaits in waiting.values() for config in awaits if not self._view.get(config)}
        missing = frozenset(ref for ref in unmanaged if not self._view.cluster.get(ref, metadata_only=True))
        if missing != self._missing:
            self._missing = missing
            self.touch(waiting)

    def _refresh(self) -> None:
        while self._stale:
            ref = self._stale.pop()
            if item := self._desired.get(ref):
                self._readings[ref] = reading = self._read(item)
                if reading.verdict and reading.verdict.health != "Healthy":
                    self._unwell.add(ref)
                else:
                    self._unwell.discard(ref)
                (self._unrated.discard if reading.verdict else self._unrated.add)(ref)

    def _pods_of(self, ref: Ref, seen: Seen | None) -> list[Json]:
        return [seen.body] if ref.group_kind == POD and seen and seen.body else self._view.pods.pods_of(ref)

    def _read(self, item: Desired) -> Reading:
        ref, seen = item.ref, self._view.get(item.ref)
        pods = self._pods_of(ref, seen)
        verdict = self._verdict(item, seen)
        since = 0.0
        if verdict and verdict.health == "Progressing" and verdict != _NOT_ITS_TURN:
            since = self._readings.get(ref, Reading(None)).progressing_since or time.monotonic()
        return Reading(
            verdict and Verdict(verdict.health, REDACTOR.text(verdict.reason)),
            since,
            frozenset(config for pod in pods for config in awaited_config(pod, ref.namespace)),
        )

    def _verdict(self, item: Desired, seen: Seen | None) -> Verdict | None:
        ref = item.ref
        if item.policy.mode == "ignore" or item.policy.skip_health or (seen and seen.live.policy.skip_health):
            return None
        if item.is_hook:
            return None
        note = self._excused.get(ref)
        if note == PENDING:
            return _NOT_ITS_TURN
        if (
            ref.group_kind == JOB
            and cleans_up_after_itself(item)
            and (seen is None or seen.live.deleting_since)
        ):
            if failure := self._how_job_ended(ref):
                return Verdict("Degraded", failure)
            if failure == "" or note == FINISHED:
                return Verdict("Healthy")
        kind = self._view.kinds.get(self._view.place_of(ref))
        if kind and kind.fault:
            return Verdict("Unknown", f"it cannot be watched: {kind.fault}")
        if kind is None or kind.objects is None:
            return _NOT_SEEN_YET
        if seen is None:
            # One that existed before the app did has no label, and so is not watched.
            return (
                None
                if note or item.policy.mode == "create-only"
                else Verdict("Progressing", "it does not exist")
            )
        if ref in self._written and seen.live.is_older_than(self._written[ref]):
            return _NOT_SEEN_YET
        if seen.body is None:
            return (
                Verdict("Progressing", seen.live.describe_deletion())
                if seen.live.deleting_since
                else Verdict("Healthy")
            )
        return assess(seen.body, self._view.pods.pods_of(ref), checks=self._checks, missing=self._missing)

    def _overdue(self, reading: Reading) -> Reading:
        since = reading.progressing_since
        if reading.verdict and since and time.monotonic() - since > self._timeout:
            reason = f"not healthy within {format_duration(self._timeout)}: {reading.verdict.reason}"
            return replace(reading, verdict=Verdict("Degraded", reason))
        return reading
