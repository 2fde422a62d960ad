"""The queue of messages for one receiver. It runs a thread only while there is something to send."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem
from gitsync.runtime.cancellation import backoff
from gitsync.signals.receivers import Receiver

_FULL = Problem("too many messages are waiting, so the oldest are dropped")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliveryPolicy:
    """Timeouts, retries and limits for sending. Times are in seconds."""

    call: float = 10.0
    spacing: float = 1.0  # between calls to Slack or GitHub, as both ask
    first_retry: float = 1.0
    longest_retry: float = 60.0
    give_up_after: float = 3600.0
    most_waiting: int = 1000


@dataclass
class Message:
    app: str
    body: Json
    path: str = ""
    topic: str = ""  # what can be rejected while other messages are accepted: a GitHub repository
    key: Hashable = field(default_factory=object)  # it replaces a waiting message with the same key
    made_at: float = field(default_factory=time.monotonic)


class Outbox:
    def __init__(self, receiver: Receiver, policy: DeliveryPolicy, on_failure: Callable[[str], None]) -> None:
        self._receiver = receiver
        self._policy = policy
        self._on_failure = on_failure
        self._waiting: dict[Hashable, Message] = {}
        self._changed = threading.Condition()
        self._is_sending = False
        self._is_closing = False
        self._is_closed = False
        self._next_call_at = 0.0  # the receiver's rate limit, which also applies while closing
        self._logged_errors: set[str | None] = set()  # by topic; None is about the receiver as a whole

    def put(self, message: Message) -> None:
        with self._changed:
            if self._is_closing:
                return
            self._waiting[message.key] = message
            if len(self._waiting) > self._policy.most_waiting:
                self._failed(self._take(), _FULL, "full")
            if not self._is_sending:
                threading.Thread(target=self._drain, name="notify", daemon=True).start()
                self._is_sending = True

    def begin_closing(self) -> None:
        """Stops taking messages. From now on, an error that would be retried ends the sending."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def finish_closing(self, deadline: float) -> bool:
        """Waits for the queue to empty, drops the rest, and returns whether the sending has ended."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self._is_sending or self._next_call_at > deadline, deadline - time.monotonic()
            )
            self._abandon()
            return not self._is_sending

    def _take(self) -> Message:
        return self._waiting.pop(next(iter(self._waiting)))

    def _drain(self) -> None:
        while message := self._next():
            failures = 0
            while self._attempt(message):
                pause = backoff(failures, first=self._policy.first_retry, longest=self._policy.longest_retry)
                failures += 1
                with self._changed:
                    self._changed.wait_for(lambda: self._is_closing, pause)
                    if not self._wait_for_rate_limit():
                        break

    def _next(self) -> Message | None:
        with self._changed:
            if self._waiting and self._wait_for_rate_limit():
                return self._take()
            self._is_sending = False
            self._logged_errors.discard("full")
            self._changed.notify_all()
            return None

    def _wait_for_rate_limit(self) -> bool:
        """Waits until the receiver may be called. Returns False if the outbox is closed first."""
        return not self._changed.wait_for(lambda: self._is_closed, self._next_call_at - time.monotonic())

    def _attempt(self, message: Message) -> bool:
        """Sends the message once, and returns whether to try again."""
        problem = self._send(message)
        with self._changed:
            if self._is_closed:
                return False
            now, policy = time.monotonic(), self._policy
            spacing = 0.0 if self._receiver.type == "webhook" else policy.spacing
            asked = min(problem.retry_after, policy.give_up_after) if problem else 0.0
            self._next_call_at = now + max(spacing, asked)
            self._changed.notify_all()
            if problem is None:
                if cleared := self._logged_errors & {None, message.topic}:
                    self._logged_errors -= cleared
                    log.info("%s is notified again", self._receiver, extra={"app": message.app})
                return False
            self._failed(message, problem, None if problem.transient else message.topic)
            if problem.transient and self._is_closing:
                self._abandon()
                return False
            return problem.transient and now - message.made_at < policy.give_up_after

    def _send(self, message: Message) -> Problem | None:
        try:
            self._receiver.send(message.body, message.path, self._policy.call)
        except Failure as failure:
            return failure.problems[0]
        except Exception as error:  # its text may hold the address
            return Problem(f"internal error: {type(error).__name__}", "please report it")
        return None

    def _failed(self, message: Message, problem: Problem, topic: str | None) -> None:
        self._on_failure(message.app)
        if topic not in self._logged_errors:
            self._logged_errors.add(topic)
            log.warning("cannot notify %s: %s", self._receiver, problem, extra={"app": message.app})

    def _abandon(self) -> None:
        if self._is_sending and not self._is_closed:
            log.warning("stopping with messages undelivered to %s", self._receiver)
        self._is_closed = True
        self._waiting.clear()
        self._changed.notify_all()
