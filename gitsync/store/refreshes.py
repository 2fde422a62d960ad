"""Stores the requests of `gitsync refresh` and the daemons' answers, in one part that all apps share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.objects import Json
from gitsync.model.problems import Failure
from gitsync.model.status import ApiModel
from gitsync.store.store import PART_LABEL, RecordPart, Store

_PART = "refreshes"
_REQUESTS_KEPT = 100


class PollAnswer(ApiModel):
    commit: str | None = None
    error: str | None = None  # why Git named none


class Refresh(ApiModel):
    """One app's entry. Requests are numbered, so an answer to a later one also serves an earlier one."""

    asked: int = 0
    answered: int = 0
    answer: PollAnswer = PollAnswer()


class _Refreshes(ApiModel):
    apps: Mapping[str, Refresh] = {}


def read_refreshes(store: Store) -> Mapping[str, Refresh]:
    part = store.read("", _PART)
    return _parsed(store, part.content if part else {})


def request_refresh(store: Store, apps: Collection[str]) -> int:
    """Asks for a poll for these apps, and returns the number of the request."""
    number = 0

    def edit(content: Json) -> Json:
        nonlocal number
        old = _parsed(store, content)
        number = 1 + max((each.asked for each in old.values()), default=0)
        recent = {app: each for app, each in old.items() if each.asked > number - _REQUESTS_KEPT}
        return _stored(
            recent | {app: old.get(app, Refresh()).model_copy(update={"asked": number}) for app in apps}
        )

    store.change("", _PART, edit)
    return number


def write_answers(store: Store, answers: Mapping[str, tuple[int, PollAnswer]]) -> None:
    """Stores each app's answer, with the number of the request that it is for."""

    def edit(content: Json) -> Json:
        entries = dict(_parsed(store, content))
        for app, (number, answer) in answers.items():
            if (old := entries.get(app)) and old.answered < number <= old.asked:
                entries[app] = Refresh(asked=old.asked, answered=number, answer=answer)
        return _stored(entries)

    store.change("", _PART, edit)


class RefreshWatch:
    def __init__(self, store: Store, timeout: float, on_change: Callable[[dict[str, int]], None]) -> None:
        """`on_change` gets the number of each app's request that has no answer yet."""
        self._store = store
        self._on_change = on_change
        self.stop = store.watch(CONFIG_MAP, f"{PART_LABEL}={_PART}", self, timeout).stop

    def listed(self, bodies: Iterator[Json]) -> None:
        for body in bodies:
            self.changed(body, deleted=False)

    def changed(self, body: Json, *, deleted: bool) -> None:
        with suppress(Failure):  # the command reports a damaged part
            entries = {} if deleted else _parsed(self._store, RecordPart.of(body).content)
            self._on_change({app: each.asked for app, each in entries.items() if each.asked > each.answered})

    def failed(self, cause: str) -> None:
        """Does nothing. The probes report a cluster that cannot be reached."""


def _parsed(store: Store, content: Json) -> Mapping[str, Refresh]:
    return store.parse(_Refreshes, "", _PART, content).apps


def _stored(entries: Mapping[str, Refresh]) -> Json:
    return _Refreshes(apps=entries).model_dump(mode="json", exclude_defaults=True)
