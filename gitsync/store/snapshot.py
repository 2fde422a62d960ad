"""Reads the records of many apps with a few requests."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

from gitsync.cluster.errors import suppress_status
from gitsync.model.annotations import RECORD_LABEL
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import GroupKind, Json
from gitsync.store.store import PART_LABEL, STATUS, RecordPart, Store


class StoreSnapshot(Store):
    """A store for one look at these apps, or with None at all apps. It reads nothing twice."""

    def __init__(self, store: Store, apps: Collection[str] | None) -> None:
        super().__init__(store.cluster, store.namespace)
        self._apps = apps
        self._items = cache(super().items)
        self._read = cache(super().read)
        self._parts = cache(self._list_parts)

    def items(self, kind: GroupKind, labels: str) -> list[Json]:
        return self._items(kind, labels)

    def read(self, app: str, part: str) -> RecordPart | None:
        if not app or (bodies := self._parts(part)) is None:
            return self._read(app, part)
        return RecordPart.of(bodies[app]) if app in bodies else None

    def reported_apps(self) -> list[str]:
        """Lists the apps that have a status, or a holder that is about to report one."""
        return sorted(self._by_app(f"{PART_LABEL}={STATUS}"))

    def _list_parts(self, part: str) -> dict[str, Json] | None:
        """Returns None if each is read by its name, which needs fewer permissions."""
        if self._apps is None:
            return self._by_app(f"{PART_LABEL}={part}")
        if len(self._apps) > 1:
            with suppress_status(403):
                return self._by_app(f"{PART_LABEL}={part},{RECORD_LABEL} in ({','.join(self._apps)})")
        return None

    def _by_app(self, labels: str) -> dict[str, Json]:
        return {
            body["metadata"]["labels"].get(RECORD_LABEL, ""): body for body in self.items(CONFIG_MAP, labels)
        }
