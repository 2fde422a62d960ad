"""Answers `gitsync refresh`: polls at once, and reports the commit once the app's stored status shows it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gitsync.apps.lookups import Lookup
from gitsync.controller.managed_app import Installation
from gitsync.controller.manager import WorkerManager
from gitsync.controller.polling import Pollers
from gitsync.controller.sharding import Sharding
from gitsync.model.problems import Failure
from gitsync.model.status import AppSummary
from gitsync.runtime.queue import FairPool, WorkQueue
from gitsync.store.fence import WriteFence
from gitsync.store.refreshes import PollAnswer, RefreshWatch, write_answers

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0  # between two looks at the open requests
_SECONDS_AFTER_A_FAILED_WRITE = 1.0
_SECONDS_FOR_NEW_APPS = 5.0
_SECONDS_TO_ANSWER = 300.0  # some requests name an app that no replica will take
_LONGEST_ERROR = 300


class _OpenRequest(NamedTuple):
    polls: list[Callable[[], bool]]  # each tells whether its poll has ended
    seen_at: float


class Refresher:
    """Every replica polls, since an app may be about to change hands. Only the app's holder answers."""

    def __init__(
        self,
        installation: Installation,
        queue: WorkQueue,
        manager: WorkerManager,
        pollers: Pollers,
        sharding: Sharding,
        lookups: Callable[[], Iterable[Lookup]],
    ) -> None:
        self._store = installation.store
        self._manager = manager
        self._pollers = pollers
        self._sharding = sharding
        self._lookups = lookups
        self._asked: dict[str, int] = {}  # replaced rather than changed
        self._open: dict[tuple[str, int], _OpenRequest] = {}
        self._answered: dict[str, int] = {}  # until the watch shows it
        self._task = queue.task(FairPool(1, "refresh"), self._work)
        self.stop = RefreshWatch(self._store, installation.settings.watch_timeout, self._changed).stop

    def _changed(self, asked: dict[str, int]) -> None:
        self._asked = asked
        self._task.request()

    def _work(self) -> float | None:
        asked, now = self._asked, time.monotonic()
        # An earlier request stays open beside a later one, or frequent requests would never get an answer.
        self._open = {(app, number): each for (app, number), each in self._open.items() if app in asked}
        self._answered = {app: number for app, number in self._answered.items() if app in asked}
        if new := [key for key in asked.items() if key not in self._open]:
            self._open |= dict.fromkeys(new, _OpenRequest(self._poll(app for app, _ in new), now))
        waiting = {
            (app, number): each
            for (app, number), each in self._open.items()
            if number > self._answered.get(app, 0) and now - each.seen_at < _SECONDS_TO_ANSWER
        }
        # A pipeline that goes on to wait for all apps must find those that the poll has added.
        are_all_claimed = self._manager.wanted.keys() <= self._sharding.statuses.by_app.keys()
        answers = {
            app: (number, answer)
            for (app, number), request in waiting.items()
            if all(has_ended() for has_ended in request.polls)
            and (are_all_claimed or now - request.seen_at > _SECONDS_FOR_NEW_APPS)
            and (answer := self._answer(app))
        }
        if answers:
            try:
                write_answers(self._store.guarded_by(WriteFence(self._sharding.lease).writing), answers)
            except Failure:
                return _SECONDS_AFTER_A_FAILED_WRITE
            self._answered |= {app: number for app, (number, _) in answers.items()}
        ages = [now - request.seen_at for request in waiting.values()]
        return min(_SHORTEST_PAUSE + min(ages) / 10, _LONGEST_PAUSE) if ages else None

    def _poll(self, apps: Iterable[str]) -> list[Callable[[], bool]]:
        """Also polls the globs and the list, since the push may have added an app or changed its ref."""
        wanted, pollers = self._manager.wanted, self._pollers.by_address
        addresses = {lookup.address for lookup in self._lookups()}
        addresses |= {wanted[name].address for name in apps if name in wanted}
        return [pollers[address].poll_now() for address in addresses if address in pollers]

    def _answer(self, app: str) -> PollAnswer | None:
        worker = self._manager.workers.get(app)
        if worker is None or worker.is_stopped or not worker.is_polled:
            return None
        current, stored = worker.summary(), self._sharding.statuses.of(app).summary
        if stored is None or _gist(stored) != _gist(current):  # `gitsync wait` reads the stored one
            return None
        if current.git_errors:
            return PollAnswer(error=current.git_errors[0].message[:_LONGEST_ERROR])
        return PollAnswer(commit=current.target)


def _gist(app: AppSummary) -> tuple[object, ...]:
    return app.replica, app.ref, app.target, app.sync, bool(app.git_errors)
