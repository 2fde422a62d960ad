"""Stores an app's controls. They have their own part of the record, so they never conflict with a sync."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from gitsync.model.annotations import RECORD_LABEL
from gitsync.model.controls import Controls
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.store.store import CONTROLS, PART_LABEL, Store


def read_controls(store: Store, app: str) -> Controls:
    part = store.read(app, CONTROLS)
    return store.parse(Controls, app, CONTROLS, part.content if part else {})


def change_controls(store: Store, app: str, edit: Callable[[Controls], Json]) -> Controls:
    """Changes the controls, and returns the new ones. `edit` is given them, and returns the fields to set."""

    def edited(content: Json) -> Json:
        controls = store.parse(Controls, app, CONTROLS, content)
        return controls.model_copy(update=edit(controls)).model_dump(exclude_defaults=True)

    return store.parse(Controls, app, CONTROLS, store.change(app, CONTROLS, edited).content)


class ControlsWatch:
    """Reports every change to any app's controls, so that it takes effect without waiting for a poll."""

    def __init__(self, store: Store, timeout: float, on_change: Callable[[str, Controls], None]) -> None:
        self._on_change = on_change
        self._known: set[str] = set()
        self.stop = store.watch(CONFIG_MAP, f"{PART_LABEL}={CONTROLS}", self, timeout).stop

    def listed(self, bodies: Iterator[Json]) -> None:
        found = list(bodies)
        gone, self._known = self._known, set()
        for body in found:
            self.changed(body, deleted=False)
        for app in gone - self._known:
            self._on_change(app, Controls())

    def changed(self, body: Json, *, deleted: bool) -> None:
        app = body["metadata"]["labels"].get(RECORD_LABEL, "")
        self._known.add(app)
        with suppress(KeyError, ValueError):  # the app's next sync reports a damaged part
            content = {} if deleted else json.loads(body["data"]["content"])
            self._on_change(app, Controls.model_validate(content))

    def failed(self, cause: str) -> None:
        """Does nothing, because each sync reads the controls itself and reports the same error."""
