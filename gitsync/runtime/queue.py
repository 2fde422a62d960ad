"""The work queue: jobs that any thread may ask for, and that never run twice at once."""

from __future__ import annotations

import logging
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.base import BaseScheduler

log = logging.getLogger(__name__)


class Job:
    """Requests that come while it waits are one run; those that come while it runs are one more."""

    def __init__(self, pool: Executor, work: Callable[[], None]) -> None:
        self._pool = pool
        self._work = work
        self._lock = threading.Lock()
        self._wanted = False
        self._queued = False
        self.idle = threading.Event()
        self.idle.set()

    def request(self) -> None:
        with self._lock:
            self._wanted = True
            if not self._queued:
                self._submit()

    def _submit(self) -> None:
        with suppress(RuntimeError):  # the pool has shut down
            self._pool.submit(self._run)
            self._queued = True

    def _run(self) -> None:
        with self._lock:
            self._wanted = False
            self.idle.clear()
        try:
            self._work()
        except Exception:
            log.exception("internal error")
        finally:
            with self._lock:
                self._queued = False
                self.idle.set()
                if self._wanted:  # to the back of the queue, so that a busy app starves no other
                    self._submit()


class Timer:
    """Calls back once, at the earliest of the times asked for since it last did. Waiting holds no worker."""

    def __init__(self, scheduler: BaseScheduler, callback: Callable[[], None]) -> None:
        self._scheduler = scheduler
        self._callback = callback
        self._due: datetime | None = None
        self._lock = threading.Lock()

    @property
    def is_set(self) -> bool:
        return self._due is not None

    def within(self, seconds: float) -> None:
        due = datetime.now(UTC) + timedelta(seconds=seconds)
        with self._lock:
            if self._due is None or due < self._due:
                self._due = due
                self._scheduler.add_job(_fire_if_alive, "date", run_date=due, args=[weakref.ref(self), due])

    def cancel(self) -> None:
        with self._lock:
            self._due = None

    def _fire(self, due: datetime) -> None:
        with self._lock:
            if self._due != due:
                return
            self._due = None
        self._callback()


def _fire_if_alive(reference: weakref.ref[Timer], due: datetime) -> None:
    """A time far ahead must not keep a stopped runner, and all that it has rendered, in memory."""
    if timer := reference():
        timer._fire(due)
