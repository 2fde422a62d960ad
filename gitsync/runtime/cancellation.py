"""Waits that a new commit or a shutdown can cut short."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from gitsync.model.problems import Failure, Problem


class Interrupted(Exception):
    """The work in hand is no longer wanted."""


class Waiting(Exception):
    """A sync can go no further for now. It ends, so as to hold no worker, and later starts again."""

    def __init__(self, message: str, is_over: Callable[[], bool], problem: Problem | None = None) -> None:
        super().__init__(message)
        self.message = message
        self._is_over = is_over
        self.problem = problem  # where what it waits for has gone wrong

    def has_ended(self) -> bool:
        """An outage is more of the wait."""
        with suppress(Failure):
            return self._is_over()
        return False


class Interrupt:
    """A new commit ends waits but lets healthy work finish, so that a busy branch cannot starve a sync."""

    def __init__(self) -> None:
        self._wake = threading.Event()
        self._halted = False
        self.stopping = False
        self.last_progress = time.monotonic()  # moved on by each request, so that a stuck worker shows

    def supersede(self) -> None:
        self._wake.set()

    def halt(self) -> None:
        """Ends healthy work too, until the next `reset`."""
        self._halted = True
        self._wake.set()

    def stop(self) -> None:
        self.stopping = True
        self._wake.set()

    def reset(self) -> None:
        self._halted = False
        self._wake.clear()
        if self.stopping:
            self._wake.set()

    def raise_if_stopping(self) -> None:
        if self.stopping or self._halted:
            raise Interrupted

    def raise_if_superseded(self) -> None:
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._wake.wait(seconds):
            raise Interrupted

    def attempts(self, seconds: float, *, longest_pause: float = 1.0) -> Iterator[None]:
        """Yields at once, then at growing intervals until the time is up."""
        deadline = time.monotonic() + seconds
        yield
        failures = 0
        while (left := deadline - time.monotonic()) > 0:
            self.sleep(min(left, backoff(failures, first=0.03, longest=longest_pause)))
            failures += 1
            yield


def backoff(failures: int, *, first: float, longest: float) -> float:
    return min(longest, first * 2.0 ** min(failures, 30)) * random.uniform(0.7, 1.0)
