"""Stores an app's releases. The definition of each one can hold secrets, so those are in a Secret."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import Field

from gitsync.cluster.errors import suppress_status
from gitsync.model.history import Definition, History, RolloutAnalysis
from gitsync.model.kinds import SECRET
from gitsync.model.objects import Json, Ref, dig
from gitsync.store.record_format import packed, unpacked
from gitsync.store.store import HISTORY, RecordPart, Store, labels_of

_DEFINITIONS = "definitions"
_MOST_BYTES = 768 * 1024  # of all definitions together, in base64. A Secret can hold 1 MiB


class StoredHistory(History):
    analysis: RolloutAnalysis | None = Field(default=None, alias="trial")


def read_history(store: Store, app: str) -> StoredHistory:
    part = store.read(app, HISTORY)
    stored = store.parse(StoredHistory, app, HISTORY, part.content) if part else StoredHistory(history=[])
    # Format 1 has no release IDs, and its writer drops them.
    return stored.model_copy(update={"history": [entry.with_id() for entry in stored.history]})


def write_history(store: Store, app: str, stored: StoredHistory, known: RecordPart | None) -> RecordPart:
    """Stores the history. `known` is the last result, and saves a read."""
    content = stored.model_dump(mode="json", exclude_defaults=True)
    return store.change(app, HISTORY, lambda old: content, known)


def definitions_ref(store: Store, app: str) -> Ref:
    return SECRET.ref(store.namespace, store.ref(app, _DEFINITIONS).name)


def read_definition(store: Store, app: str, digest: str) -> Json | None:
    """Reads a definition. Returns None if it was too large, or an older version made the release."""
    stored = dig(store.cluster.get(definitions_ref(store, app)), "data", digest)
    return unpacked(stored) if stored else None


def write_definition(store: Store, app: str, definition: Definition, in_use: Sequence[str]) -> None:
    """Adds a definition. `in_use` has the digests to keep, newest first; the oldest go if space runs out."""
    ref = definitions_ref(store, app)
    if len(in_use) == 1 and len(first := packed(definition.content)) <= _MOST_BYTES:
        with suppress_status(409):  # an app's first release need not read the Secret
            store.save(ref, labels_of(app, _DEFINITIONS), {"data": {definition.digest: first}}, "")
            return
    old = store.cluster.get(ref)
    before = dig(old, "data") or {}
    available = {definition.digest: packed(definition.content)} | before
    data, room = {}, _MOST_BYTES
    for digest in dict.fromkeys(in_use):
        if digest in available and len(available[digest]) <= room:
            data[digest] = available[digest]
            room -= len(data[digest])
    if data != before:
        version = old["metadata"]["resourceVersion"] if old else ""
        store.save(ref, labels_of(app, _DEFINITIONS), {"data": data}, version)
