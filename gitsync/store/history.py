"""Stores an app's releases. The definition of each one can hold secrets, so those are in a Secret."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from gitsync.cluster.errors import suppress_status
from gitsync.model.history import Definition, History, HistoryEntry, RolloutAnalysis
from gitsync.model.kinds import SECRET
from gitsync.model.objects import Json, Ref, dig
from gitsync.store.record_format import packed, unpacked
from gitsync.store.store import HISTORY, RecordPart, Store, labels_of

_DEFINITIONS = "definitions"
_APPLYING = "applying"  # the output and the digest of the last release that began with a new definition
_MOST_BYTES = 768 * 1024  # of all definitions together, in base64. A Secret can hold 1 MiB


class StoredHistory(History):
    analysis: RolloutAnalysis | None = Field(default=None, alias="trial")

    @property
    def running(self) -> HistoryEntry | None:
        """The last release that began to change the app."""
        started_at = self.analysis.started_at if self.analysis else None
        return next((entry for entry in self.history if entry.started_at == started_at), None)


def read_history(store: Store, app: str) -> StoredHistory:
    part = store.read(app, HISTORY)
    stored = store.parse(StoredHistory, app, HISTORY, part.content) if part else StoredHistory(history=[])
    running = stored.running
    entries = [_completed(entry, running) for entry in stored.history]
    return stored.model_copy(update={"history": entries})


def _completed(entry: HistoryEntry, running: HistoryEntry | None) -> HistoryEntry:
    """Adds what format 1 lacks, and what its writer drops."""
    if entry.took_effect is None:
        is_later = running is not None and entry.started_at > running.started_at
        has_written = not is_later and any(not change.startswith("started ") for change in entry.changes)
        took_effect = entry is running or entry.was_applied or entry.outcome == "RolledBack" or has_written
        entry = entry.model_copy(update={"took_effect": took_effect})
    return entry.with_id()


def write_history(store: Store, app: str, stored: StoredHistory, known: RecordPart | None) -> RecordPart:
    """Stores the history. `known` is the last result, and saves a read."""
    content = stored.model_dump(mode="json", exclude_defaults=True)
    return store.change(app, HISTORY, lambda old: content, known)


def definitions_ref(store: Store, app: str) -> Ref:
    return SECRET.ref(store.namespace, store.ref(app, _DEFINITIONS).name)


def read_definition(store: Store, app: str, digest: str) -> Json | None:
    """Reads a definition. Returns None if it was too large, or an older version made the release."""
    return _unpacked(_read_definitions(store, app).get(digest))


def read_applying(store: Store, app: str, output: str) -> str | None:
    """The digest of the definition that was stored just before this output was applied."""
    applying = _unpacked(_read_definitions(store, app).get(_APPLYING)) or {}
    return applying.get("definition") if applying.get("output") == output else None


def write_definition(
    store: Store, app: str, definition: Definition, in_use: Sequence[str], output: str | None = None
) -> None:
    """Adds a definition. `in_use` has the digests to keep; the last ones go if space runs out.

    `output` says that it is about to be applied, so that it is found even if the history is never written.
    """
    ref = definitions_ref(store, app)
    new = {definition.digest: packed(definition.content)}
    if output:
        new[_APPLYING] = packed({"output": output, "definition": definition.digest})
    if len(in_use) == 1 and len(new[definition.digest]) <= _MOST_BYTES:
        with suppress_status(409):  # an app's first release need not read the Secret
            store.save(ref, labels_of(app, _DEFINITIONS), {"data": new}, "")
            return
    old = store.cluster.get(ref)
    before = dig(old, "data") or {}
    available = before | new
    applying = _unpacked(available.get(_APPLYING)) or {}
    data, room = {}, _MOST_BYTES
    for key in dict.fromkeys([_APPLYING, *in_use, applying.get("definition", "")]):
        if key in available and len(available[key]) <= room:
            data[key] = available[key]
            room -= len(data[key])
    if data != before:
        version = old["metadata"]["resourceVersion"] if old else ""
        store.save(ref, labels_of(app, _DEFINITIONS), {"data": data}, version)


def _read_definitions(store: Store, app: str) -> Json:
    with suppress_status(403):  # gitsync also runs without the right to store them
        return dig(store.cluster.get(definitions_ref(store, app)), "data") or {}
    return {}


def _unpacked(stored: str | None) -> Json | None:
    with suppress(ValueError, zlib.error):  # a damaged definition counts as one that is not stored
        return unpacked(stored) if stored else None
    return None
