"""The part of an app's record that lists its releases."""

from __future__ import annotations

from pydantic import ValidationError

from gitsync.model.history import History, RolloutAnalysis
from gitsync.store.store import HISTORY, State, damaged


class StoredHistory(History):
    trial: RolloutAnalysis | None = None


def read_history(state: State, app: str) -> StoredHistory:
    part = state.read(app, HISTORY)
    try:
        return StoredHistory.model_validate(part.content) if part else StoredHistory(history=[])
    except ValidationError:
        raise damaged(state.ref(app, HISTORY)) from None


def write_history(state: State, app: str, stored: StoredHistory) -> None:
    content = stored.model_dump(mode="json", exclude_defaults=True)
    state.change(app, HISTORY, lambda old: content)
