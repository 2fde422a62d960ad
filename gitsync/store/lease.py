"""A process's one Lease. Apps are held in its name, and written only while it surely stands."""

from __future__ import annotations

import math
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from gitsync.cluster.errors import ApiError, Unreachable
from gitsync.model.annotations import PREFIX
from gitsync.model.kinds import LEASE
from gitsync.model.objects import Json, Ref, dicts, dig
from gitsync.model.problems import Failure, Problem
from gitsync.runtime.cancellation import backoff
from gitsync.store.fence import may_mend
from gitsync.store.store import State

HOLDER_LABEL = f"{PREFIX}holder"
DAEMON, ONE_SYNC = "daemon", "sync"
_NAME_PREFIX = "gitsync."
_RENEWALS = 3  # in one duration
_SHARE_TRUSTED = 0.8  # the rest of the duration is for writes that are under way to land
_SECONDS_TO_AWAIT_RENEWAL = 2.0


def clock() -> float:
    """Counts the time that the machine was suspended too, where it can."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def lease_ref(state: State, identity: str) -> Ref:
    return LEASE.ref(state.namespace, _NAME_PREFIX + identity)


def identity_of(lease: Json) -> str:
    return str(lease["metadata"]["name"]).removeprefix(_NAME_PREFIX)


def stamped_at(lease: Json) -> float:
    """When it was last written, by the API server's clock and rounded down to the second."""
    metadata = lease["metadata"]
    times = (
        metadata["creationTimestamp"],
        *(entry.get("time") for entry in dicts(metadata.get("managedFields"))),
    )
    return max(datetime.fromisoformat(text).timestamp() for text in times if text)


def duration_of(lease: Json) -> float:
    return float(dig(lease, "spec", "leaseDurationSeconds") or 0)


class Lease:
    """Others take its apps only after they have deleted it, so a renewal that works proves that none has.

    Once lost it stays lost, and the process needs a new one with another name.
    """

    def __init__(
        self,
        state: State,
        duration: float,
        role: str,
        annotations: dict[str, str] | None = None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        """Creates it, or raises Failure."""
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-")
        self.identity = f"{host or 'gitsync'}-{secrets.token_hex(3)}"
        self.is_lost = False
        self._state = state
        self._ref = lease_ref(state, self.identity)
        self._duration = duration
        self._annotations = annotations or {}
        self._on_lost = on_lost
        self._obstacle = ""  # why the last renewal failed
        self._writes = 0
        self._changed = threading.Condition()
        self._due = threading.Event()
        started = clock()
        metadata = {"name": self._ref.name, "labels": {HOLDER_LABEL: role}, "annotations": self._annotations}
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(duration),
            "renewTime": _now(),
        }
        body = {"apiVersion": f"{LEASE.group}/v1", "kind": LEASE.kind, "metadata": metadata, "spec": spec}
        reply = state.create(self._ref, body)
        self._uid = reply["metadata"]["uid"]
        self._renewed(started, reply)
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()

    def age_of(self, other: Json) -> float:
        """The least that another Lease's age can be. It trusts no clock but the API server's."""
        return max(0.0, clock() + self._server_ahead - stamped_at(other) - 1)

    def annotate(self, key: str, value: str) -> None:
        """Others see it with a renewal that is sent at once."""
        if self._annotations.get(key) != value:
            self._annotations = self._annotations | {key: value}
            self._due.set()

    def why_untrusted(self) -> str | None:
        if self.is_lost:
            return "our Lease has lapsed"
        return None if self._is_trusted() else f"our Lease is not renewed: {self._obstacle}".rstrip(": ")

    @contextmanager
    def writing(self, path: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self.is_lost or self._is_trusted(), _SECONDS_TO_AWAIT_RENEWAL)
            if (cause := self.why_untrusted()) and (self.is_lost or not may_mend(path, self._obstacle)):
                raise Unreachable(Problem(f"nothing is written, since {cause}", transient=True))
            self._writes += 1
        try:
            yield
        finally:
            with self._changed:
                self._writes -= 1
                self._changed.notify_all()

    def lose(self) -> None:
        if self._close():
            self._on_lost()

    def release(self, timeout: float) -> None:
        """Frees all its apps at once. It is left to lapse if a write is still under way after `timeout`."""
        deadline = time.monotonic() + timeout
        self._close()
        with self._changed:
            if not self._changed.wait_for(lambda: not self._writes, timeout):
                return
        with suppress(Failure):
            self._send("DELETE", {"preconditions": {"uid": self._uid}}, max(1.0, deadline - time.monotonic()))

    def _close(self) -> bool:
        with self._changed:
            was_lost, self.is_lost = self.is_lost, True
            self._changed.notify_all()
        self._due.set()
        return not was_lost

    def _is_trusted(self) -> bool:
        return clock() < self._renewed_at + self._duration * _SHARE_TRUSTED

    def _renewed(self, started: float, reply: Json) -> None:
        with self._changed:
            self._renewed_at, self._obstacle = started, ""
            self._server_ahead = stamped_at(reply) - clock()
            self._changed.notify_all()

    def _keep_renewing(self) -> None:
        period, failures = self._duration / _RENEWALS, 0
        while True:
            retry = backoff(failures, first=0.05, longest=min(1.0, period))
            self._due.wait(retry if failures else self._renewed_at + period - clock())
            self._due.clear()
            if self.is_lost:
                return
            started, patch = (
                clock(),
                {"metadata": {"annotations": self._annotations}, "spec": {"renewTime": _now()}},
            )
            try:
                # A short deadline leaves time to try again; a longer one gets through to a slow server.
                self._renewed(started, self._send("PATCH", patch, period * min(failures + 1, _RENEWALS) / 2))
                failures = 0
            except Failure as failure:
                failures, self._obstacle = failures + 1, failure.problems[0].message
                if isinstance(failure, ApiError) and failure.status == 404 and not failure.kind_not_served:
                    self.lose()

    def _send(self, method: str, body: Json, timeout: float) -> Json:
        cluster = self._state.store
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        path = cluster.path(LEASE, self._ref.namespace, self._ref.name)
        reply: Json = cluster.connection.send(
            method, path, body=body, content_type=content_type, timeout=timeout
        )
        return reply


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
