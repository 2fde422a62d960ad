"""Polls each repository that is in use, once for all that use it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from pathlib import Path

from apscheduler.job import Job as Scheduled
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.base import BaseScheduler

from gitsync.apps.lookups import Address
from gitsync.runtime.queue import Job
from gitsync.sources.repository import Repository


class Poller:
    def __init__(
        self, address: Address, cache_dir: Path, pool: Executor, poll: Callable[[Poller], None]
    ) -> None:
        self.address = address
        self.repository = Repository(address.url, cache_dir, auth=address.auth)
        self.job = Job(pool, lambda: poll(self))
        self.is_polling = False
        self.is_closed = False
        self._interval: float | None = None
        self._scheduled: Scheduled | None = None

    def repeat(self, scheduler: BaseScheduler, interval: float) -> None:
        if interval != self._interval:
            self._unschedule()
            self._interval = interval
            self._scheduled = scheduler.add_job(self._on_schedule, "interval", seconds=interval)

    def close(self) -> None:
        self.is_closed = True
        self._unschedule()
        self.repository.close()

    def _unschedule(self) -> None:
        if self._scheduled:
            with suppress(JobLookupError):  # the scheduler has shut down
                self._scheduled.remove()

    def _on_schedule(self) -> None:
        if self.job.idle.is_set():  # a slow remote is not asked again the moment that it answers
            self.job.request()


class Pollers:
    def __init__(
        self, cache_dir: Path, scheduler: BaseScheduler, pool: Executor, poll: Callable[[Poller], None]
    ) -> None:
        self.by_address: dict[Address, Poller] = {}  # replaced rather than changed
        self._scheduler = scheduler
        self._new = partial(Poller, cache_dir=cache_dir, pool=pool, poll=poll)

    def keep(self, intervals: Mapping[Address, float]) -> None:
        """Opens and closes pollers so that there are exactly these. One caller at a time."""
        before = self.by_address
        self.by_address = {address: before.get(address) or self._new(address) for address in intervals}
        for address in before.keys() - intervals.keys():
            before[address].close()
        for address, poller in self.by_address.items():
            poller.repeat(self._scheduler, intervals[address])
