"""Lists and watches one kind, and passes what it sees to a handler. It reconnects by itself."""

from __future__ import annotations

import logging
import math
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from gitsync.cluster.client import METADATA, Cluster
from gitsync.cluster.connection import JSON, Stream
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import GroupKind, Json, dig
from gitsync.model.problems import Failure
from gitsync.runtime.cancellation import Interrupt, Interrupted, backoff

_LONGEST_RETRY = 10.0
_SHORTEST_STREAM = 1.0
_LONGEST_WAIT_FOR_A_TURN = 5.0
_LISTING = threading.Semaphore(2)

log = logging.getLogger(__name__)


class WatchHandler(Protocol):
    def listed(self, bodies: Iterator[Json]) -> None:
        """Receives every object. The iterator can raise, so replace nothing until it has ended."""

    def changed(self, body: Json, *, deleted: bool) -> None: ...

    def failed(self, cause: str) -> None:
        """Reports that the watch is down. The handler's data is stale until the next `listed`."""


class Watch:
    def __init__(
        self,
        cluster: Cluster,
        kind: GroupKind,
        handler: WatchHandler,
        *,
        timeout: float,
        namespace: str = "",
        labels: str = "",
        metadata_only: bool = False,
    ) -> None:
        self._interrupt = Interrupt()
        self._cluster = cluster.interrupted_by(self._interrupt)
        self._kind = kind
        self._handler = handler
        self._timeout = timeout
        self._namespace = namespace
        self._labels = labels
        self._metadata_only = metadata_only
        self._version = ""
        self._warned = False
        self._stream: Stream | None = None
        threading.Thread(target=self._run, name=f"watch {kind}", daemon=True).start()

    def list_again(self) -> None:
        self._interrupt.supersede()
        self._cut_stream()

    def stop(self) -> None:
        self._interrupt.stop()
        self._cut_stream()

    def _cut_stream(self) -> None:
        if stream := self._stream:
            stream.cut()

    def _run(self) -> None:
        failures = 0
        while not self._interrupt.stopping:
            self._interrupt.reset()
            try:
                self._interrupt.sleep(
                    backoff(failures - 1, first=0.2, longest=_LONGEST_RETRY) if failures else 0
                )
                failures += 1
                if self._list():
                    while True:
                        self._follow()
                        failures = 0
            except Interrupted:
                failures = 0
            except _Dropped as dropped:
                failures = 0 if dropped.lasted > _SHORTEST_STREAM else failures
            except Failure as failure:
                self._handler.failed(failure.problems[0].message)
            except Exception:
                log.exception("the watch of %s failed", self._kind)
                self._handler.failed("an internal error, which is in the log")

    def _list(self) -> bool:
        """False where the kind does not exist, as after its CRD was deleted."""

        def bodies() -> Iterator[Json]:
            pages = self._cluster.pages(
                self._kind, self._namespace, labels=self._labels, metadata_only=self._metadata_only
            )
            for page in pages:
                self._version = page["metadata"].get("resourceVersion", "")
                # A list's items lack these, unlike a watch's.
                typed = {"apiVersion": page["apiVersion"], "kind": self._kind.kind}
                yield from ({**item, **typed} for item in page.get("items") or ())

        for has_moved in (False, True):
            try:
                with _turn_to_list():
                    self._handler.listed(bodies())
                return True
            except ApiError as error:
                if not error.kind_not_served or has_moved:
                    raise
            # Where only the version has gone, discovery names the next. That must be newer than the refusal.
            is_listed = self._cluster.catalog().find(self._kind) is not None
            if self._cluster.lacks(self._kind, max_age=0 if is_listed else _SHORTEST_STREAM):
                break
        self._handler.listed(iter(()))
        return False

    def _follow(self) -> None:
        """Returns when the server ends the stream in good order, so that it can be resumed."""
        seconds = math.ceil(self._timeout * random.uniform(0.7, 1.0))
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query |= {"resourceVersion": self._version, "labelSelector": self._labels}
        started = time.monotonic()
        try:
            path = self._cluster.path(self._kind, self._namespace)
            accept = METADATA if self._metadata_only else JSON
            # Bookmarks are no heartbeat, so only the missing end of the stream shows a silent connection.
            with self._cluster.connection.stream(
                path, query, accept, timeout=seconds * 1.2 + 1, as_user=self._cluster.user
            ) as self._stream:
                self._interrupt.raise_if_superseded()
                for event in self._stream:
                    if event["type"] == "ERROR":  # such as 410, when our version has expired
                        raise _Dropped(time.monotonic() - started)
                    self._version = dig(event, "object", "metadata", "resourceVersion")
                    if event["type"] != "BOOKMARK":
                        self._handler.changed(event["object"], deleted=event["type"] == "DELETED")
        except Failure as failure:
            self._interrupt.raise_if_superseded()
            if isinstance(failure, ApiError) and failure.status == 403 and not self._warned:
                self._warned = True
                log.warning(
                    "listing %s every few seconds, since it may not be watched: %s", self._kind, failure
                )
            raise _Dropped(time.monotonic() - started) from None
        self._interrupt.sleep(max(0, _SHORTEST_STREAM - (time.monotonic() - started)))


@contextmanager
def _turn_to_list() -> Iterator[None]:
    """A start lists everything, and Python keeps its peak memory. A list that hangs only delays others."""
    has_turn = _LISTING.acquire(timeout=_LONGEST_WAIT_FOR_A_TURN)
    try:
        yield
    finally:
        if has_turn:
            _LISTING.release()


class _Dropped(Exception):
    """Events may have been lost. The next list shows what is wrong, or stands in for a refused watch."""

    def __init__(self, lasted: float) -> None:
        self.lasted = lasted
