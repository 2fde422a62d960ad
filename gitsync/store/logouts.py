"""Stores the logins that were ended before they expired, so that every replica refuses them."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from gitsync.cluster.watch import Watch
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.model.problems import Failure
from gitsync.runtime.cancellation import backoff
from gitsync.store.store import PART_LABEL, Store

_LOGOUTS = "logouts"
_MOST_LOGOUTS = 10_000  # they must fit a ConfigMap
_SECONDS_TO_AWAIT_A_WRITE = 2.0

log = logging.getLogger(__name__)


class Logouts:
    """Thread-safe. It knows each login by an ID from which the cookie cannot be made."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._expiries: dict[str, int] = {}  # by ID. It is replaced rather than changed
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._watch: Watch | None = None

    def __contains__(self, login: object) -> bool:
        return login in self._expiries

    def start(self, watch_timeout: float) -> None:
        self._watch = self._store.watch(CONFIG_MAP, f"{PART_LABEL}={_LOGOUTS}", self, watch_timeout)

    def stop(self) -> None:
        self._stopped.set()
        if self._watch:
            self._watch.stop()

    def add(self, login: str, expiry: int) -> None:
        """Ends the login here at once. If the cluster is slow or down, the other replicas hear later."""
        self._learn({login: expiry})
        writer = threading.Thread(target=self._write, args=(login, expiry), name="logout", daemon=True)
        writer.start()
        writer.join(_SECONDS_TO_AWAIT_A_WRITE)

    def listed(self, bodies: Iterator[Json]) -> None:
        for body in bodies:
            self.changed(body, deleted=False)

    def changed(self, body: Json, *, deleted: bool) -> None:
        with suppress(KeyError, ValueError, AttributeError):  # a damaged part must not stop the watch
            self._learn(json.loads(body["data"]["content"]))

    def failed(self, cause: str) -> None:
        """Does nothing, because people need the page most while the cluster is down."""

    def _learn(self, expiries: Json) -> None:
        with self._lock:
            self._expiries = _unexpired({**self._expiries, **_unexpired(expiries)})

    def _write(self, login: str, expiry: int) -> None:
        failures = 0
        while time.time() < expiry:
            try:
                self._store.change("", _LOGOUTS, lambda old: _unexpired({**old, login: expiry}))
                return
            except Failure as failure:
                if not failures:
                    log.warning("other replicas do not know of a logout yet: %s", failure)
            if self._stopped.wait(backoff(failures, first=1, longest=60)):
                return
            failures += 1


def _unexpired(expiries: Json) -> dict[str, int]:
    now = time.time()
    valid = [
        (expiry, login) for login, expiry in expiries.items() if isinstance(expiry, int) and expiry > now
    ]
    return {login: expiry for expiry, login in sorted(valid)[-_MOST_LOGOUTS:]}
