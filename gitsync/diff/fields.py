"""Compares two versions of an object, field by field. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gitsync.apply.ssa.normalise import normalise
from gitsync.model.annotations import APP_LABEL, ORIGIN, OWNER
from gitsync.model.field_paths import FieldPath, Item
from gitsync.model.objects import Json, dicts, dig

ABSENT: Any = object()
_OUR_MARKS = (APP_LABEL, OWNER, ORIGIN)


class Difference(NamedTuple):
    path: FieldPath
    before: Any
    after: Any


def tidy(body: Json) -> Json:
    """Without what the server and gitsync note on every object, and in one order."""
    body = normalise(body)
    metadata = dict(body["metadata"])
    for section in ("labels", "annotations"):
        marks = {key: value for key, value in metadata.pop(section, {}).items() if key not in _OUR_MARKS}
        metadata |= {section: marks} if marks else {}
    head = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata}
    return head | {key: value for key, value in body.items() if key not in head}


def differences(before: Any, after: Any, path: FieldPath = ()) -> Iterator[Difference]:
    if before == after:
        return
    is_item = bool(path) and isinstance(path[-1], Item)
    # A map that comes or goes is spelt out, so that each of its keys is named.
    old: Any = {} if before is ABSENT and not is_item else before
    new: Any = {} if after is ABSENT and not is_item else after
    if isinstance(old, dict) and isinstance(new, dict) and (old or new):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif (pairs := _paired(before, after)) is not None:
        for item, one, other in pairs:
            yield from differences(one, other, (*path, item))
    else:
        yield Difference(path, before, after)


def twin_in(items: Any, item: Any, index: int) -> Any:
    """The counterpart of a list's item in another version of that list."""
    if not isinstance(items, list):
        return ABSENT
    if index < len(items) and items[index] == item:
        return item
    if (name := dig(item, "name")) is not None:
        namesakes = [other for other in items if dig(other, "name") == name]
        if len(namesakes) < 2:
            return namesakes[0] if namesakes else ABSENT
    return item if item in items else items[index] if index < len(items) else ABSENT


def as_far_as_declared(live: Any, declared: Sequence[Any]) -> Any:
    """Leaves out what the server and others have filled in, to compare it with a bare manifest."""
    if isinstance(live, dict) and (maps := dicts(list(declared))):
        return {
            key: as_far_as_declared(value, [each[key] for each in maps if key in each])
            for key, value in live.items()
            if any(key in each for each in maps)
        }
    if isinstance(live, list):
        return [
            as_far_as_declared(item, [twin_in(each, item, index) for each in declared])
            for index, item in enumerate(live)
        ]
    return live


def _paired(before: Any, after: Any) -> list[tuple[Item, Any, Any]] | None:
    """None where the two are better compared as wholes."""
    old, new = _by_name(before), _by_name(after)
    if old is not None and new is not None and (old or new):
        if [name for name in old if name in new] != [name for name in new if name in old]:
            return None
        return [(Item("name", name), old.get(name, ABSENT), new.get(name, ABSENT)) for name in old | new]
    if dicts(before) and len(dicts(before)) == len(before) == len(dicts(after)) == len(after):
        return [(Item("", str(at)), *pair) for at, pair in enumerate(zip(before, after, strict=True))]
    return None


def _by_name(items: Any) -> dict[str, Json] | None:
    if items is ABSENT:
        return {}
    named = {item["name"]: item for item in dicts(items) if isinstance(item.get("name"), str)}
    return named if isinstance(items, list) and len(named) == len(items) else None
