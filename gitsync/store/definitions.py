"""Stores the app's definition for each release. A definition can hold secrets, so they are in a Secret."""

from __future__ import annotations

from collections.abc import Sequence

from gitsync.model.history import Definition
from gitsync.model.kinds import SECRET
from gitsync.model.objects import Json, Ref, dig
from gitsync.store.record_format import packed, unpacked
from gitsync.store.store import Store, labels_of

_PART = "definitions"
_MOST_BYTES = 768 * 1024  # of all definitions together, in base64. A Secret can hold 1 MiB


def definitions_ref(store: Store, app: str) -> Ref:
    return SECRET.ref(store.namespace, store.ref(app, _PART).name)


def read_definition(store: Store, app: str, digest: str) -> Json | None:
    """Returns None if it was too large, or an older version made the release."""
    stored = dig(store.cluster.get(definitions_ref(store, app)), "data", digest)
    return unpacked(stored) if stored else None


def write_definition(store: Store, app: str, definition: Definition, in_use: Sequence[str]) -> None:
    """Adds a definition. `in_use` has the digests to keep, newest first; the oldest go if space runs out."""
    ref = definitions_ref(store, app)
    old = store.cluster.get(ref)
    before = dig(old, "data") or {}
    available = {definition.digest: packed(definition.content)} | before
    data, room = {}, _MOST_BYTES
    for digest in dict.fromkeys(in_use):
        if digest in available and len(available[digest]) <= room:
            data[digest] = available[digest]
            room -= len(data[digest])
    if data == before:
        return
    metadata = {"name": ref.name, "labels": labels_of(app, _PART)}
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
    if old:
        metadata["resourceVersion"] = old["metadata"]["resourceVersion"]
        store.cluster.update(ref, body)
    else:
        store.create(ref, body)
