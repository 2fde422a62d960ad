"""Holds an app for one command, as a daemon would."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from gitsync.model.objects import dig
from gitsync.model.problems import Failure, Problem
from gitsync.store.lease import DAEMON, HOLDER_LABEL, ONE_SYNC, Lease
from gitsync.store.peers import Peer, look_up_peer
from gitsync.store.status_part import claim, let_go
from gitsync.store.store import INVENTORY, State

_SECONDS_FOR_WRITES_TO_END = 5.0


@contextmanager
def holding(
    state: State, app: str, duration: float, timeout: float, on_wait: Callable[[str], None]
) -> Iterator[Lease]:
    """Raises Failure where a live daemon holds it. Waits for a dead one, and for another command."""
    lease = Lease(state, duration, ONE_SYNC)
    try:
        _take(state, app, lease, time.monotonic() + timeout, on_wait)
        try:
            yield lease
        finally:
            with suppress(Failure):
                if not state.read(app, INVENTORY):  # otherwise the end of the Lease is enough
                    let_go(state, app, lease.identity)
    finally:
        lease.release(_SECONDS_FOR_WRITES_TO_END)


def _take(state: State, app: str, lease: Lease, deadline: float, on_wait: Callable[[str], None]) -> None:
    first_seen: dict[str, Peer] = {}
    renewing: dict[str, Peer] = {}

    def is_live(identity: str) -> bool:
        if (peer := look_up_peer(state, identity)) is None:
            return False
        if (known := first_seen.setdefault(identity, peer)).version != peer.version:
            known = first_seen[identity] = renewing[identity] = peer
        return known.lapses_in(lease) > 0 or not known.end(state)

    while (holder := claim(state, app, lease.identity, is_live)[0]) != lease.identity:
        if peer := renewing.get(holder):
            if dig(peer.lease, "metadata", "labels", HOLDER_LABEL) == DAEMON:
                fix = (
                    f"stop it or take the app out of its config; `gitsync wait {app}` follows what it deploys"
                )
                raise Failure(Problem(f"the daemon {holder} holds {app}", fix))
            if time.monotonic() > deadline:
                raise Failure(
                    Problem(f"another command, {holder}, holds {app}", "try again once it has ended")
                )
        on_wait(f"{app} is held by {holder}; waiting to see whether that ends")
        state.cluster.interrupt.sleep(0.2)
