"""Compares two versions of an object, field by field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gitsync.apply.ssa.normalise import normalise
from gitsync.model.annotations import APP_LABEL, ORIGIN, OWNER
from gitsync.model.field_paths import FieldPath, Item
from gitsync.model.objects import Json, dicts, dig

ABSENT: Any = object()
_OUR_KEYS = (APP_LABEL, OWNER, ORIGIN)


class Difference(NamedTuple):
    path: FieldPath
    before: Any
    after: Any


def comparable(body: Json) -> Json:
    """Returns the object in a fixed order, without the metadata that the server and gitsync add."""
    body = normalise(body)
    metadata = dict(body["metadata"])
    for section in ("labels", "annotations"):
        entries = {key: value for key, value in metadata.pop(section, {}).items() if key not in _OUR_KEYS}
        metadata |= {section: entries} if entries else {}
    head = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata}
    return head | {key: value for key, value in body.items() if key not in head}


def differences(before: Any, after: Any, path: FieldPath = ()) -> Iterator[Difference]:
    if before == after:
        return
    is_item = bool(path) and isinstance(path[-1], Item)
    # For an added or removed map, each key is reported.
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


def counterpart_in(items: Any, item: Any, index: int) -> Any:
    """Finds a list's item in another version of that list, or returns ABSENT."""
    if not isinstance(items, list):
        return ABSENT
    if index < len(items) and items[index] == item:
        return item
    if (name := dig(item, "name")) is not None:
        same_name = [other for other in items if dig(other, "name") == name]
        if len(same_name) < 2:
            return same_name[0] if same_name else ABSENT
    return item if item in items else items[index] if index < len(items) else ABSENT


def only_declared(live: Any, declared: Sequence[Any]) -> Any:
    """Returns the live object without the fields that Git does not declare."""
    if isinstance(live, dict) and (maps := dicts(list(declared))):
        return {
            key: only_declared(value, [each[key] for each in maps if key in each])
            for key, value in live.items()
            if any(key in each for each in maps)
        }
    if isinstance(live, list):
        return [
            only_declared(item, [counterpart_in(each, item, index) for each in declared])
            for index, item in enumerate(live)
        ]
    return live


def _paired(before: Any, after: Any) -> list[tuple[Item, Any, Any]] | None:
    """Pairs the items of two lists. Returns None if the lists should be compared as whole values."""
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
