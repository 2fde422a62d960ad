"""Holds an app for the length of one command, as a daemon would."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from gitsync.model.objects import dig
from gitsync.model.problems import Failure, Problem
from gitsync.store.fence import WriteFence
from gitsync.store.lease import DAEMON, HOLDER_LABEL, ONE_SYNC, Lease
from gitsync.store.peers import Peer, look_up_peer
from gitsync.store.status_part import claim, release_claim
from gitsync.store.store import INVENTORY, Store

_SECONDS_FOR_WRITES_TO_END = 5.0


@contextmanager
def holding(
    store: Store, app: str, duration: float, timeout: float, on_wait: Callable[[str], None]
) -> Iterator[WriteFence]:
    """Takes the app. It waits for another command or a dead daemon, and fails if a live daemon has it."""
    lease = Lease(store, duration, ONE_SYNC)
    try:
        _take(store, app, lease, time.monotonic() + timeout, on_wait)
        try:
            yield WriteFence(lease)
        finally:
            with suppress(Failure):
                if not store.read(app, INVENTORY):  # otherwise the end of the Lease is enough
                    release_claim(store, app, lease.identity)
    finally:
        lease.release(_SECONDS_FOR_WRITES_TO_END)


def _take(store: Store, app: str, lease: Lease, deadline: float, on_wait: Callable[[str], None]) -> None:
    first_seen: dict[str, Peer] = {}
    renewing: dict[str, Peer] = {}

    def is_live(identity: str) -> bool:
        if (peer := look_up_peer(store, identity)) is None:
            return False
        if (known := first_seen.setdefault(identity, peer)).version != peer.version:
            known = first_seen[identity] = renewing[identity] = peer
        return known.expires_in(lease) > 0 or not known.end(store)

    while (holder := claim(store, app, lease.identity, is_live)[0]) != lease.identity:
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
        store.cluster.interrupt.sleep(0.2)
