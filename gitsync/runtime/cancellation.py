"""Waits that a new commit or a shutdown can cut short."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from gitsync.model.problems import Failure, Problem


class Interrupted(Exception):
    """Raised in work that is no longer wanted."""


class Waiting(Exception):
    """Ends a sync that cannot go on yet, so that it holds no thread. It starts again later."""

    def __init__(self, message: str, is_over: Callable[[], bool], problem: Problem | None = None) -> None:
        super().__init__(message)
        self.message = message
        self._is_over = is_over
        self.problem = problem  # set if what it waits for has gone wrong

    def has_ended(self) -> bool:
        """Whether the wait is over. False if that cannot be checked."""
        with suppress(Failure):
            return self._is_over()
        return False


class Interrupt:
    """Lets other threads cut one thread's work short."""

    def __init__(self) -> None:
        self._wake = threading.Event()
        self._halted = False
        self.stopping = False
        self.last_progress = time.monotonic()  # moved on by each request, so that a stuck worker shows

    def supersede(self) -> None:
        """Ends any wait, but lets other work finish, so that frequent commits cannot starve a sync."""
        self._wake.set()

    def halt(self) -> None:
        """Ends all work, until the next `reset`."""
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
