"""Reads the Leases of an installation's processes, and deletes those that have expired."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.model.kinds import LEASE
from gitsync.model.objects import Json, dig
from gitsync.store.lease import (
    DAEMON,
    HOLDER_LABEL,
    Lease,
    clock,
    duration_of,
    identity_of,
    lease_ref,
    stamped_at,
)
from gitsync.store.store import Store


class Peer(NamedTuple):
    lease: Json
    seen_at: float  # when we first saw this version of it

    @property
    def version(self) -> str:
        return str(self.lease["metadata"]["resourceVersion"])

    def annotation(self, key: str) -> str:
        return dig(self.lease, "metadata", "annotations", key) or ""

    def expires_in(self, own: Lease) -> float:
        return duration_of(self.lease) - max(clock() - self.seen_at, own.age_of(self.lease))

    def delete(self, store: Store) -> bool:
        """Deletes the Lease. Returns False if it has been renewed since it was seen."""
        ref = lease_ref(store, identity_of(self.lease))
        with suppress_status(409):
            store.cluster.delete(ref, self.lease["metadata"]["uid"], self.version)
            return True
        return False


def look_up_peer(store: Store, identity: str) -> Peer | None:
    lease = store.cluster.get(lease_ref(store, identity))
    return Peer(lease, clock()) if lease else None


class Liveness:
    """Tells a command which holders are live, without any write. It lists the Leases only once."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def is_live(self, identity: str) -> bool:
        """Whether that process has a Lease that has not expired. Raises ApiError if it cannot be read."""
        if self._listed is None:
            lease = self._store.cluster.get(lease_ref(self._store, identity))
        else:
            lease = self._listed.get(identity)
        return lease is not None and self._now <= stamped_at(lease) + 1 + duration_of(lease)

    def has_no_daemon(self) -> bool:
        """Whether it is certain that no daemon runs."""
        daemons = (
            name
            for name, it in (self._listed or {}).items()
            if dig(it, "metadata", "labels", HOLDER_LABEL) == DAEMON
        )
        return self._listed is not None and not any(map(self.is_live, daemons))

    @cached_property
    def _listed(self) -> dict[str, Json] | None:
        """The Leases by identity. None if they cannot be listed, although a single one may be readable."""
        try:
            return {identity_of(lease): lease for lease in self._store.items(LEASE, HOLDER_LABEL)}
        except ApiError:
            return None

    @cached_property
    def _now(self) -> float:
        """The API server's time. It stamped the Leases, and the local clock may be wrong."""
        return self._store.cluster.connection.server_time()


def may_be_live(store: Store, identity: str | None) -> bool:
    """Whether a holder is live. If its Lease cannot be read, it counts as live."""
    try:
        return identity is not None and Liveness(store).is_live(identity)
    except ApiError:
        return True


class Peers:
    """Watches the Leases of all processes, including this one."""

    def __init__(
        self, store: Store, timeout: float, on_change: Callable[[Peer | None, Peer | None], None]
    ) -> None:
        """`on_change` gets a peer as it was and as it is, or neither after a list."""
        self.by_identity: dict[str, Peer] = {}  # replaced rather than changed
        self.is_listed = False
        self.error: str | None = None
        self._store = store
        self._on_change = on_change
        self._watch = store.watch(LEASE, HOLDER_LABEL, self, timeout)
        self.stop = self._watch.stop

    def delete_expired(self, own: Lease) -> float:
        """Deletes the Leases that have expired, and returns the seconds until the next one may expire."""
        soonest = math.inf
        for identity, peer in self.by_identity.items():
            if identity == own.identity:
                continue
            if (left := peer.expires_in(own)) > 0:
                soonest = min(soonest, left)
            elif not peer.delete(self._store):  # it was renewed, so the watch has missed events
                self._watch.list_again()
        return soonest

    def listed(self, bodies: Iterator[Json]) -> None:
        found = {identity_of(body): body for body in bodies}
        for identity, peer in self.by_identity.items():
            if identity not in found:
                self.changed(peer.lease, deleted=True)
        for body in found.values():
            self.changed(body, deleted=False)
        self.is_listed, self.error = True, None
        self._on_change(None, None)

    def changed(self, body: Json, *, deleted: bool) -> None:
        peers, new = dict(self.by_identity), None if deleted else Peer(body, clock())
        old = peers.pop(identity_of(body), None)
        if old and new and old.version == new.version:
            return
        self.by_identity = peers | ({identity_of(body): new} if new else {})
        self._on_change(old, new)

    def failed(self, cause: str) -> None:
        self.error = cause
        self._on_change(None, None)
