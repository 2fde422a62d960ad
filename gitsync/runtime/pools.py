"""Threads that apps share fairly, and a gate that shuts one app out of them."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SLOW_JOBS_PER_WORKER = 4
_Task = tuple[Future[Any], Callable[[], Any]]


class FairPool(Executor):
    """Runs `limit` jobs at once, first come first served, not counting those that outlast its patience.

    Under load all jobs are slow, and more threads would make them slower still. So slow jobs have a
    ceiling too, which only a standstill lifts: when no job starts or ends, all that run are taken to hang.
    """

    def __init__(self, limit: int, name: str, patience: float = 1.0) -> None:
        self._limit = limit
        self._name = name
        self._patience = patience
        self._queue: deque[_Task] = deque()
        self._counted: dict[Future[Any], float] = {}  # running jobs, and when each started
        self._moved_at = -math.inf
        self._changed = threading.Condition()
        self._is_supervised = False
        self._is_shut = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            if self._is_shut:
                raise RuntimeError("the pool has shut down")
            self._queue.append((future, partial(fn, *args, **kwargs)))
            self._start_what_fits()
            if self._queue and not self._is_supervised:
                self._is_supervised = True
                threading.Thread(target=self._supervise, name=f"{self._name} queue", daemon=True).start()
        return future

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = True) -> None:
        """Drops what is queued, and never waits, since what runs may hang."""
        with self._changed:
            self._is_shut = True
            while self._queue:
                self._queue.pop()[0].cancel()
            self._changed.notify()

    def _supervise(self) -> None:
        """No event marks the moment at which a job becomes slow."""
        with self._changed:
            while self._queue:
                self._changed.wait(self._patience / 10)
                self._start_what_fits()
            self._is_supervised = False

    def _start_what_fits(self) -> None:
        while task := self._admit():
            threading.Thread(target=self._work, args=[task], name=self._name, daemon=True).start()

    def _admit(self) -> _Task | None:
        if not self._queue:
            return None
        now = time.monotonic()
        if now - self._moved_at > self._patience:
            self._counted.clear()
        fresh = sum(now - started <= self._patience for started in self._counted.values())
        if fresh >= self._limit or len(self._counted) >= self._limit * _SLOW_JOBS_PER_WORKER:
            return None
        task = self._queue.popleft()
        self._counted[task[0]] = self._moved_at = now
        return task

    def _work(self, task: _Task | None) -> None:
        while task:
            future, call = task
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
            with self._changed:
                self._counted.pop(future, None)
                self._moved_at = time.monotonic()
                task = self._admit()


class Gate:
    """All of one runner's jobs pass it, so that it is known when the last has ended and none can follow."""

    def __init__(self) -> None:
        self._inside = 0
        self._when_empty: Callable[[], None] | None = None
        self._lock = threading.Lock()

    @property
    def is_closed(self) -> bool:
        return self._when_empty is not None

    @property
    def is_empty(self) -> bool:
        return not self._inside

    def before(self, pool: Executor) -> Executor:
        return _Gated(self, pool)

    def close(self, when_empty: Callable[[], None]) -> None:
        """Calls back only if a job is still inside, on that job's thread."""
        with self._lock:
            self._when_empty = when_empty

    def let_through(self, call: Callable[[], T]) -> T:
        with self._lock:
            if self.is_closed:
                raise RuntimeError("the gate is closed")
            self._inside += 1
        try:
            return call()
        finally:
            with self._lock:
                self._inside -= 1
                callback = self._when_empty if self.is_empty else None
            if callback:
                callback()


class _Gated(Executor):
    def __init__(self, gate: Gate, pool: Executor) -> None:
        self._gate = gate
        self._pool = pool

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._pool.submit(self._gate.let_through, partial(fn, *args, **kwargs))
