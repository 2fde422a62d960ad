"""The part of an app's record that names its holder, and has the status that the holder last reported."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from gitsync.cluster.watch import Watch
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.model.problems import Failure
from gitsync.model.status import AppSummary
from gitsync.store.store import INVENTORY, PART_LABEL, RECORD_LABEL, STATUS, Part, State, damaged

HOLDER = "holder"


class ReportedStatus(NamedTuple):
    holder: str | None = None  # it may since have died
    summary: AppSummary | None = None  # whose `replica` is the holder that reported it

    @classmethod
    def of(cls, state: State, app: str, content: Json) -> ReportedStatus:
        try:
            summary = AppSummary.model_validate(content) if "sync" in content else None
        except ValidationError:
            raise damaged(state.ref(app, STATUS)) from None
        return cls(content.get(HOLDER), summary)


def claim(state: State, app: str, identity: str, is_live: Callable[[str], bool]) -> tuple[str, bool]:
    """Takes the app unless a live process holds it. Returns its holder, and whether that has changed."""
    holder, before = identity, None

    def edit(content: Json) -> Json:
        nonlocal holder, before
        before = content.get(HOLDER)
        holder = before if before and before != identity and is_live(before) else identity
        return content | {HOLDER: holder}

    state.change(app, STATUS, edit)
    return holder, holder != before


def let_go(state: State, app: str, identity: str) -> None:
    """An app that never got as far as an inventory leaves nothing behind."""
    if state.read(app, INVENTORY):
        state.change(app, STATUS, lambda old: old | {HOLDER: None} if old.get(HOLDER) == identity else old)
    elif (body := state.store.get(ref := state.ref(app, STATUS))) and Part.of(body).content.get(
        HOLDER
    ) == identity:
        state.store.delete(ref, body["metadata"]["uid"], body["metadata"]["resourceVersion"])


def report(
    state: State, app: str, identity: str, edit: Callable[[Json], Json], known: Part | None = None
) -> Part:
    """Leaves alone what another holder has reported."""
    return state.change(
        app, STATUS, lambda old: edit(old) if old.get(HOLDER) in (None, identity) else old, known
    )


class StatusWatch:
    """Every app's holder and summary, kept up to date."""

    def __init__(self, state: State, timeout: float, on_change: Callable[[str | None, bool], None]) -> None:
        """`on_change` gets the app, or None after a list, and whether a holder may have changed."""
        self.by_app: dict[str, ReportedStatus] = {}
        self.is_listed = False
        self.fault: str | None = None
        self._state = state
        self._on_change = on_change
        labels = f"{PART_LABEL}={STATUS}"
        self._watch = Watch(
            state.store, CONFIG_MAP, self, timeout=timeout, namespace=state.namespace, labels=labels
        )

    def of(self, app: str) -> ReportedStatus:
        return self.by_app.get(app, ReportedStatus())

    def stop(self) -> None:
        self._watch.stop()

    def listed(self, bodies: Iterator[Json]) -> None:
        self.by_app = dict(read_posted(self._state, body) for body in bodies)
        self.is_listed, self.fault = True, None
        self._on_change(None, True)

    def changed(self, body: Json, *, deleted: bool) -> None:
        app, posted = read_posted(self._state, body)
        before = self.of(app)
        if deleted:
            self.by_app.pop(app, None)
        else:
            self.by_app[app] = posted
        self._on_change(app, before.holder != self.of(app).holder)

    def failed(self, cause: str) -> None:
        self.fault = cause
        self._on_change(None, True)


def read_posted(state: State, body: Json) -> tuple[str, ReportedStatus]:
    app = body["metadata"]["labels"].get(RECORD_LABEL, "")
    with suppress(Failure):  # whoever claims the app reports that
        return app, ReportedStatus.of(state, app, Part.of(body).content)
    return app, ReportedStatus()
