"""Reads the record of another app, which an object's owner annotation names."""

from __future__ import annotations

from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model.record import Inventory
from gitsync.store.record import Record
from gitsync.store.store import State


def other_inventory(cluster: Cluster, owner: str, other: str) -> Inventory | None:
    """The inventory of the app `other`, or None where the app `owner` may not read it."""
    namespace, _, app = other.partition("/")
    if cluster.scope and namespace not in (*cluster.scope, owner.partition("/")[0]):
        return None
    try:
        return Record(State(cluster, namespace), app).load() if namespace and app else Inventory()
    except ApiError as error:
        if error.transient:
            raise
        return None
