"""Knows since when the cluster cannot be read, so that no status from before passes for current."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from gitsync.model.problems import Problem
from gitsync.model.status import ErrorStatus, Outage
from gitsync.status.outages import S, without_the_cluster

_SECONDS_FOR_WATCHES_TO_RETURN = 15.0


class ClusterOutage:
    """Thread-safe, and it makes no request."""

    def __init__(self, why_unreadable: Callable[[], str | None], on_change: Callable[[None], None]) -> None:
        self._why_unreadable = why_unreadable
        self._on_change = on_change
        self._present: Outage | None = None
        self._ended: tuple[Outage, float] | None = None
        self._lock = threading.Lock()

    def check(self) -> Outage | None:
        """Returns the present outage, and tells the subscribers if it has begun or ended."""
        with self._lock:
            before, now = self._present, time.monotonic()
            if cause := self._why_unreadable():
                since = before.since if before else datetime.now(UTC)
                self._present = Outage(of="cluster", since=since, errors=[ErrorStatus.of(Problem(cause))])
            elif before:
                self._present, self._ended = None, (before, now + _SECONDS_FOR_WATCHES_TO_RETURN)
            has_expired = self._ended is not None and self._ended[1] < now
            present, self._ended = self._present, None if has_expired else self._ended
        if has_expired or bool(present) != bool(before):
            self._on_change(None)
        return present

    def applied_to(self, app: S) -> S:
        outage, ended = self.check(), self._ended
        # Each watch retries by itself, so an app may be seen again a little later than the cluster.
        if not outage and ended and any(error.message.startswith("a watch is down") for error in app.errors):
            outage = ended[0]
        return without_the_cluster(app, outage) if outage else app
