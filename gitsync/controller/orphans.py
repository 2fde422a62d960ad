"""Tracks orphaned apps, which have a record but are not in the configuration. Their objects stay."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Iterator

from gitsync.model.annotations import RECORD_LABEL
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.model.problems import Failure
from gitsync.model.record import Inventory
from gitsync.model.status import AppStatus, ErrorStatus, ObjectStatus
from gitsync.runtime.queue import FairPool, WorkQueue
from gitsync.status.rows import command_in, summary_from, with_objects
from gitsync.status.writer import as_stored
from gitsync.store.record import Record
from gitsync.store.status_part import HOLDER, write_status
from gitsync.store.store import INVENTORY, PART_LABEL, Store
from gitsync.sync.siblings import AppDirectory

log = logging.getLogger(__name__)


class Orphans:
    def __init__(
        self,
        store: Store,
        directory: AppDirectory,
        queue: WorkQueue,
        pool: FairPool,
        on_marked: Callable[[], None],
        on_status: Callable[[None], None],
    ) -> None:
        self.statuses: dict[str, AppStatus] = {}  # replaced rather than changed, since any thread reads it
        self._store = store
        self._directory = directory
        self._on_marked = on_marked
        self._on_status = on_status
        self._configured: Collection[str] | None = None
        self._records: dict[str, str] | None = None  # the resourceVersion of each head
        self._read_at: dict[str, str] = {}
        self._unmarked: dict[str, AppStatus] = {}
        self._marking: str | None = None
        self._lock = threading.Lock()
        self.task = queue.task(pool, self._refresh)
        labels, timeout = f"{PART_LABEL}={INVENTORY}", directory.settings.watch_timeout
        self._watch = store.watch(CONFIG_MAP, labels, self, timeout, metadata_only=True)

    def configured(self, names: Collection[str] | None) -> None:
        """Sets the configured apps. None means that some are not known, so no record is an orphan."""
        with self._lock:
            before, self._configured = self._configured, None if names is None else set(names)
        if self._configured != before:
            self.task.request()

    def left(self, name: str, inventory: Inventory, replica: str | None) -> None:
        """Marks an app that this daemon ran as orphaned. Only then is it certain that no other runs it."""
        status = self._status(name, inventory)
        log.warning("Orphaned: %s", status.message, extra={"app": name})
        with self._lock:
            self._unmarked[name] = status.model_copy(update={"replica": replica})
            self._configured = self._configured and set(self._configured) - {name}
            if inventory.source or inventory.entries:
                self.statuses = self.statuses | {name: status}
        self.task.request()

    def take_back(self, name: str) -> bool:
        """Unmarks an app that has returned. False while the mark is being written, which could land late."""
        with self._lock:
            self._unmarked.pop(name, None)
            return name != self._marking

    def stop(self) -> None:
        self._watch.stop()

    def listed(self, bodies: Iterator[Json]) -> None:
        self._records = {_app_of(body): body["metadata"]["resourceVersion"] for body in bodies}
        self.task.request()

    def changed(self, body: Json, *, deleted: bool) -> None:
        name, records = _app_of(body), dict(self._records or {})
        records[name] = body["metadata"]["resourceVersion"]
        if deleted:
            del records[name]
        self._records = records
        if name not in (self._configured or ()):
            self.task.request()

    def failed(self, cause: str) -> None:
        """Keeps what was last known. The probes report a cluster that cannot be reached."""

    def _refresh(self) -> None:
        """Records and reads the orphans. It also runs at an interval, which retries whatever failed."""
        before = self.statuses
        for name in sorted(self._unmarked.copy()):
            self._mark(name)
        self._read_changed()
        if self.statuses != before:
            self._on_status(None)

    def _read_changed(self) -> None:
        with self._lock:
            configured, records = self._configured, self._records
            if configured is None or records is None:
                return
            orphans = {name: version for name, version in records.items() if name not in configured}
            self.statuses = {name: status for name, status in self.statuses.items() if name in orphans}
        self._read_at = {name: version for name, version in self._read_at.items() if name in orphans}
        for name, version in orphans.items():
            if self._read_at.get(name) != version:
                status = self._read(name, version)
                with self._lock:
                    self.statuses = self.statuses | {name: status}

    def _read(self, name: str, version: str) -> AppStatus:
        try:
            inventory = Record(self._store, name).load()
        except Failure as failure:
            errors = [ErrorStatus.of(problem) for problem in failure.problems]
            known = self.statuses.get(name) or self._status(name, Inventory())
            return known.model_copy(update={"errors": errors})
        self._read_at[name] = version
        return self._status(name, inventory)

    def _mark(self, name: str) -> None:
        with self._lock:
            if (status := self._unmarked.get(name)) is None:
                return
            self._marking = name
        try:
            # An app that never had a record, or is uninstalled already, leaves nothing behind.
            if (head := self._store.read(name, INVENTORY)) and not head.content.get("uninstalling"):
                mark = as_stored(status.model_copy(update={"objects": []})) | {HOLDER: None}
                write_status(self._store, name, status.replica or "", lambda old: old | mark)
            self._unmarked.pop(name, None)
            self._directory.recorded_as_orphan(name)
        except Failure as failure:
            log.debug("Orphaned is not recorded yet: %s", failure, extra={"app": name})
        finally:
            self._marking = None
            self._on_marked()

    def _status(self, name: str, inventory: Inventory) -> AppStatus:
        command = command_in(self._store.namespace, f"gitsync uninstall {name}")
        advice = f"it is not in the config, and its objects are left alone; to remove them, run `{command}`"
        refs = sorted(ref for ref, entry in inventory.entries.items() if not entry.collected)
        summary = summary_from(name, inventory, sync="Orphaned", message=advice, object_count=len(refs))
        return with_objects(summary, [ObjectStatus.of(ref, sync="Kept") for ref in refs])


def _app_of(head: Json) -> str:
    return str(head["metadata"]["labels"].get(RECORD_LABEL, ""))
