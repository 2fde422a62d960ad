"""Decides when one app's status is written to its record: soon after a change, and at most once a second."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Executor

from apscheduler.schedulers.base import BaseScheduler

from gitsync.controller.managed_app import ManagedApp
from gitsync.model.problems import Failure
from gitsync.runtime.queue import Job, Timer

_DELAY = 0.25
_GAP = 1.0
_RETRY = 3.0


class Publisher:
    def __init__(
        self, managed: ManagedApp, scheduler: BaseScheduler, pool: Executor, on_status: Callable[[str], None]
    ) -> None:
        self._managed = managed
        self._on_status = on_status
        self._published_at = 0.0
        self._timer = Timer(scheduler, Job(pool, self._publish).request)
        self.tracing = Job(pool, self._trace)  # in this pool, so that it is ahead of the status that needs it

    def tell_readers(self) -> None:
        """For a change that the record does not hold."""
        self._on_status(self._managed.app.name)

    def soon(self) -> None:
        self.tell_readers()
        self._timer.within(max(_DELAY, self._published_at + _GAP - time.monotonic()))

    def stop(self) -> None:
        self._timer.cancel()

    def _trace(self) -> None:
        self._managed.trace_lineage()
        self.soon()

    def _publish(self) -> None:
        managed, self._published_at = self._managed, time.monotonic()
        try:
            managed.publish()
        except Failure:
            self._timer.within(_RETRY)
        self.tell_readers()
        if managed.vitals and (seconds := managed.vitals.next_look_in(self._published_at)) is not None:
            self._timer.within(max(seconds, _DELAY))
        # A release that keeps failing to apply is undone once it has done so for long enough.
        if managed.app.rollback == "auto" and managed.board.has_errors("sync"):
            self._timer.within(_RETRY)
