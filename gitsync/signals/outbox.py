"""One receiver's queue. It has a thread of its own while there is something to send, and none otherwise."""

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
    """Times are in seconds."""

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
    topic: str = ""  # what may be refused while the rest is taken: for GitHub, the repository
    key: Hashable = field(default_factory=object)  # it replaces a waiting message with the same key
    made_at: float = field(default_factory=time.monotonic)


class Outbox:
    def __init__(
        self, receiver: Receiver, patience: DeliveryPolicy, on_failure: Callable[[str], None]
    ) -> None:
        self._receiver = receiver
        self._patience = patience
        self._on_failure = on_failure
        self._waiting: dict[Hashable, Message] = {}
        self._changed = threading.Condition()
        self._is_sending = False
        self._is_closing = False
        self._is_closed = False
        self._quiet_until = 0.0  # as the receiver asks, which holds even while closing
        self._complaints: set[str | None] = set()  # by topic; None is about the receiver as a whole

    def put(self, message: Message) -> None:
        with self._changed:
            if self._is_closing:
                return
            self._waiting[message.key] = message
            if len(self._waiting) > self._patience.most_waiting:
                self._failed(self._take(), _FULL, "full")
            if not self._is_sending:
                threading.Thread(target=self._drain, name="notify", daemon=True).start()
                self._is_sending = True

    def begin_closing(self) -> None:
        """From now on, the first fault that would be retried ends the sending."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def finish_closing(self, deadline: float) -> bool:
        """Whether the sending had ended by then."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self._is_sending or self._quiet_until > deadline, deadline - time.monotonic()
            )
            self._abandon()
            return not self._is_sending

    def _take(self) -> Message:
        return self._waiting.pop(next(iter(self._waiting)))

    def _drain(self) -> None:
        while message := self._next():
            failures = 0
            while self._try(message):
                pause = backoff(
                    failures, first=self._patience.first_retry, longest=self._patience.longest_retry
                )
                failures += 1
                with self._changed:
                    self._changed.wait_for(lambda: self._is_closing, pause)
                    if not self._keep_quiet():
                        break

    def _next(self) -> Message | None:
        with self._changed:
            if self._waiting and self._keep_quiet():
                return self._take()
            self._is_sending = False
            self._complaints.discard("full")
            self._changed.notify_all()
            return None

    def _keep_quiet(self) -> bool:
        """Waits until the receiver may be called. False where the outbox is closed first."""
        return not self._changed.wait_for(lambda: self._is_closed, self._quiet_until - time.monotonic())

    def _try(self, message: Message) -> bool:
        """Whether to try it again."""
        problem = self._send(message)
        with self._changed:
            if self._is_closed:
                return False
            now, patience = time.monotonic(), self._patience
            rest = 0.0 if self._receiver.type == "webhook" else patience.spacing
            asked = min(problem.retry_after, patience.give_up_after) if problem else 0.0
            self._quiet_until = now + max(rest, asked)
            self._changed.notify_all()
            if problem is None:
                if mended := self._complaints & {None, message.topic}:
                    self._complaints -= mended
                    log.info("%s is notified again", self._receiver, extra={"app": message.app})
                return False
            self._failed(message, problem, None if problem.transient else message.topic)
            if problem.transient and self._is_closing:
                self._abandon()
                return False
            return problem.transient and now - message.made_at < patience.give_up_after

    def _send(self, message: Message) -> Problem | None:
        try:
            self._receiver.send(message.body, message.path, self._patience.call)
        except Failure as failure:
            return failure.problems[0]
        except Exception as error:  # its text may hold the address
            return Problem(f"internal error: {type(error).__name__}", "please report it")
        return None

    def _failed(self, message: Message, problem: Problem, topic: str | None) -> None:
        self._on_failure(message.app)
        if topic not in self._complaints:
            self._complaints.add(topic)
            log.warning("cannot notify %s: %s", self._receiver, problem, extra={"app": message.app})

    def _abandon(self) -> None:
        if self._is_sending and not self._is_closed:
            log.warning("stopping with messages undelivered to %s", self._receiver)
        self._is_closed = True
        self._waiting.clear()
        self._changed.notify_all()
