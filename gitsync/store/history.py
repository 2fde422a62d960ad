"""The part of an app's record that lists its releases."""

from __future__ import annotations

from pydantic import Field, ValidationError

from gitsync.model.history import History, RolloutAnalysis
from gitsync.store.store import HISTORY, Store, damaged


class StoredHistory(History):
    analysis: RolloutAnalysis | None = Field(default=None, alias="trial")


def read_history(store: Store, app: str) -> StoredHistory:
    part = store.read(app, HISTORY)
    try:
        stored = StoredHistory.model_validate(part.content) if part else StoredHistory(history=[])
    except ValidationError:
        raise damaged(store.ref(app, HISTORY)) from None
    # Format 1 has no release IDs, and its writer drops them.
    return stored.model_copy(update={"history": [entry.with_id() for entry in stored.history]})


def write_history(store: Store, app: str, stored: StoredHistory) -> None:
    content = stored.model_dump(mode="json", exclude_defaults=True)
    store.change(app, HISTORY, lambda old: content)
