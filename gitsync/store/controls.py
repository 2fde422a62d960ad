"""Keeps an app's controls in a part of the record of their own, so that they never race a sync."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from gitsync.cluster.watch import Watch
from gitsync.model.annotations import RECORD_LABEL
from gitsync.model.controls import Controls
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.store.store import CONTROLS, PART_LABEL, Store, damaged


def read_controls(store: Store, app: str) -> Controls:
    part = store.read(app, CONTROLS)
    return _parsed(store, app, part.content if part else {})


def change_controls(store: Store, app: str, edit: Callable[[Controls], Json]) -> Controls:
    """Changes the controls, and returns the new ones. `edit` is given them, and returns the fields to set."""

    def edited(content: Json) -> Json:
        controls = _parsed(store, app, content)
        return controls.model_copy(update=edit(controls)).model_dump(exclude_defaults=True)

    return _parsed(store, app, store.change(app, CONTROLS, edited).content)


def _parsed(store: Store, app: str, content: Json) -> Controls:
    try:
        return Controls.model_validate(content)
    except ValidationError:
        raise damaged(store.ref(app, CONTROLS)) from None


class ControlsWatch:
    """Reports every change to any app's controls, so that it takes effect without waiting for a poll."""

    def __init__(self, store: Store, timeout: float, on_change: Callable[[str, Controls], None]) -> None:
        self._on_change = on_change
        self._known: set[str] = set()
        labels = f"{PART_LABEL}={CONTROLS}"
        self._watch = Watch(
            store.cluster, CONFIG_MAP, self, timeout=timeout, namespace=store.namespace, labels=labels
        )

    def stop(self) -> None:
        self._watch.stop()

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
            self._on_change(
                app, Controls.model_validate({} if deleted else json.loads(body["data"]["content"]))
            )

    def failed(self, cause: str) -> None:
        """Each sync reads the controls for itself, and reports the same fault."""
