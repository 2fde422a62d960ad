"""Lets only an app's holder write to the cluster, and holds an app for the length of one command."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from gitsync.cluster.errors import Unreachable, webhook_is_down
from gitsync.model.objects import dig
from gitsync.model.problems import Failure, Problem
from gitsync.store.lease import DAEMON, HOLDER_LABEL, ONE_SYNC, Lease
from gitsync.store.peers import Peer, look_up_peer
from gitsync.store.status_part import claim, release_claim
from gitsync.store.store import INVENTORY, Store

_ADMISSION_API = "/apis/admissionregistration.k8s.io/"
_SECONDS_FOR_WRITES_TO_END = 5.0


@dataclass(frozen=True)
class WriteFence:
    """Allows writes while the Lease is valid. Every write for an app passes through it.

    There is one exception. A webhook that is down can refuse the Lease too, and a commit must still be able
    to fix that webhook. So admission objects may be written then. That is safe, because the webhook stops
    every replica alike, and those that fix it at the same time write the same.
    """

    lease: Lease | None
    obstacle: str = field(default="", compare=False)  # why there is no Lease

    @classmethod
    def for_recovery(cls, problem: Problem) -> WriteFence | None:
        """Returns a fence with no Lease, if a dead webhook is the reason why an app cannot be held."""
        return cls(None, problem.message) if webhook_is_down(problem.message) else None

    @property
    def identity(self) -> str:
        return self.lease.identity if self.lease else ""

    def writing(self, path: str) -> AbstractContextManager[None]:
        """Surrounds one write. Raises Failure if it is not allowed."""

        def is_exempt(obstacle: str) -> bool:
            return path.startswith(_ADMISSION_API) and webhook_is_down(obstacle)

        if self.lease:
            return self.lease.writing(is_exempt)
        if not is_exempt(self.obstacle):
            raise Unreachable(Problem(f"the app cannot be held: {self.obstacle}", transient=True))
        return nullcontext()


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
        return known.expires_in(lease) > 0 or not known.delete(store)

    while (holder := claim(store, app, lease.identity, is_live)[0]) != lease.identity:
        if peer := renewing.get(holder):
            if dig(peer.lease, "metadata", "labels", HOLDER_LABEL) == DAEMON:
                fix = f"stop it or remove the app from its config; `gitsync wait {app}` follows its syncs"
                raise Failure(Problem(f"the daemon {holder} holds {app}", fix))
            if time.monotonic() > deadline:
                fix = "try again once it has ended"
                raise Failure(Problem(f"another command, {holder}, holds {app}", fix))
        on_wait(f"{app} is held by {holder}; waiting for it to finish or for its Lease to expire")
        store.cluster.interrupt.sleep(0.2)
