"""Keeps one process's Lease. The process holds its apps, and may write, only while that is valid."""

from __future__ import annotations

import math
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gitsync.cluster.connection import JSON, MERGE_PATCH
from gitsync.cluster.errors import ApiError, Unreachable
from gitsync.model.annotations import PREFIX, STATE_PREFIX
from gitsync.model.kinds import LEASE
from gitsync.model.objects import Json, Ref, dicts, dig
from gitsync.model.problems import Failure, Problem
from gitsync.runtime.cancellation import backoff
from gitsync.store.store import Store

HOLDER_LABEL = f"{PREFIX}holder"
DAEMON, ONE_SYNC = "daemon", "sync"
_RENEWALS = 3  # in one duration
_SHARE_TRUSTED = 0.8  # of the duration. The rest gives running writes time to finish
_SECONDS_TO_AWAIT_RENEWAL = 2.0


def clock() -> float:
    """Returns monotonic seconds. Where possible, they include time that the machine was suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def lease_ref(store: Store, identity: str) -> Ref:
    return LEASE.ref(store.namespace, STATE_PREFIX + identity)


def identity_of(lease: Json) -> str:
    return str(lease["metadata"]["name"]).removeprefix(STATE_PREFIX)


def stamped_at(lease: Json) -> float:
    """Returns when it was last written, by the API server's clock and rounded down to the second."""
    metadata = lease["metadata"]
    times = [metadata["creationTimestamp"], *(it.get("time") for it in dicts(metadata.get("managedFields")))]
    return max(datetime.fromisoformat(text).timestamp() for text in times if text)


def duration_of(lease: Json) -> float:
    return float(dig(lease, "spec", "leaseDurationSeconds") or 0)


@dataclass(eq=False)
class Lease:
    """Creates a Lease, or raises Failure, and keeps renewing it. Once it is lost, a new one is needed.

    Other processes delete it before they take its apps, so a successful renewal proves that none has.
    """

    store: Store
    duration: float
    role: str
    annotations: dict[str, str] = field(default_factory=dict)
    on_lost: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-")
        self.identity = f"{host or 'gitsync'}-{secrets.token_hex(3)}"
        self.is_lost = False
        self._ref = lease_ref(self.store, self.identity)
        self._last_error = ""  # why the last renewal failed
        self._writes = 0
        self._changed = threading.Condition()
        self._due = threading.Event()
        started = clock()
        labels = {HOLDER_LABEL: self.role}
        metadata = {"name": self._ref.name, "labels": labels, "annotations": self.annotations}
        spec = {"holderIdentity": self.identity, "leaseDurationSeconds": math.ceil(self.duration)}
        body = {"apiVersion": f"{LEASE.group}/v1", "kind": LEASE.kind, "metadata": metadata}
        reply = self.store.create(self._ref, body | {"spec": spec | {"renewTime": _now()}})
        self._uid = reply["metadata"]["uid"]
        self._renewed(started, reply)
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()

    def age_of(self, other: Json) -> float:
        """Returns a lower bound for another Lease's age, by the API server's clock."""
        return max(0.0, clock() + self._server_ahead - stamped_at(other) - 1)

    def annotate(self, key: str, value: str) -> None:
        """Sets an annotation, and renews the Lease at once so that other replicas see it."""
        if self.annotations.get(key) != value:
            self.annotations = self.annotations | {key: value}
            self._due.set()

    def why_untrusted(self) -> str | None:
        if self.is_lost:
            return "our Lease has expired"
        return None if self._is_trusted() else f"our Lease is not renewed: {self._last_error}".rstrip(": ")

    @contextmanager
    def writing(self, is_exempt: Callable[[str], bool]) -> Iterator[None]:
        """Surrounds a write, or refuses it. `is_exempt` is asked with the cause of a failed renewal."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_lost or self._is_trusted(), _SECONDS_TO_AWAIT_RENEWAL)
            if (cause := self.why_untrusted()) and (self.is_lost or not is_exempt(self._last_error)):
                raise Unreachable(Problem(f"nothing is written, since {cause}", transient=True))
            self._writes += 1
        try:
            yield
        finally:
            with self._changed:
                self._writes -= 1
                self._changed.notify_all()

    def lose(self) -> None:
        if self._close() and self.on_lost:
            self.on_lost()

    def release(self, timeout: float) -> None:
        """Frees all its apps at once. It is left to expire if a write is still under way after `timeout`."""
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
        return clock() < self._renewed_at + self.duration * _SHARE_TRUSTED

    def _renewed(self, started: float, reply: Json) -> None:
        with self._changed:
            self._renewed_at, self._last_error = started, ""
            self._server_ahead = stamped_at(reply) - clock()
            self._changed.notify_all()

    def _keep_renewing(self) -> None:
        period, failures = self.duration / _RENEWALS, 0
        while True:
            retry = backoff(failures, first=0.05, longest=min(1.0, period))
            self._due.wait(retry if failures else self._renewed_at + period - clock())
            self._due.clear()
            if self.is_lost:
                return
            started = clock()
            patch = {"metadata": {"annotations": self.annotations}, "spec": {"renewTime": _now()}}
            try:
                # A short deadline leaves time to try again; a longer one gets through to a slow server.
                self._renewed(started, self._send("PATCH", patch, period * min(failures + 1, _RENEWALS) / 2))
                failures = 0
            except Failure as failure:
                failures, self._last_error = failures + 1, failure.problems[0].message
                if isinstance(failure, ApiError) and failure.status == 404 and not failure.kind_not_served:
                    self.lose()

    def _send(self, method: str, body: Json, timeout: float) -> Json:
        cluster = self.store.cluster
        content_type = MERGE_PATCH if method == "PATCH" else JSON
        path = cluster.path(LEASE, self._ref.namespace, self._ref.name)
        return cluster.connection.send(method, path, body=body, content_type=content_type, timeout=timeout)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
