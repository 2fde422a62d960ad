"""Fields that differ between two renders, such as a generated password. They keep their live values. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from gitsync.model.field_paths import FieldPath, Item, picks, with_live_value
from gitsync.model.objects import Json, dicts, dig


def differing_paths(first: Any, second: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first:
            yield from differing_paths(first[key], second.get(key), (*path, key))
    elif (
        isinstance(first, list)
        and isinstance(second, list)
        and len(dicts(first)) == len(first) == len(second)
    ):
        for index, (one, other) in enumerate(zip(first, second, strict=True)):
            named = "name" in one and one["name"] == dig(other, "name")
            item = Item("name", str(one["name"])) if named else Item("", str(index))
            yield from differing_paths(one, other, (*path, item))
    else:
        yield path


def with_settled_values(body: Json, settled: Json, paths: Iterable[FieldPath]) -> Json:
    """A field that `settled` lacks is new, and takes the rendered value."""
    for path in paths:
        body = with_live_value(body, settled, path, unless_absent=True)
    return body


def without_random_values(body: Json, paths: Iterable[FieldPath]) -> Json:
    for path in paths:
        body = _blanked(body, path)
    return body


def _blanked(value: Any, path: FieldPath) -> Any:
    if not path:
        return None
    if isinstance(step := path[0], Item):
        return [
            _blanked(item, path[1:]) if picks(step, item, index) else item for index, item in enumerate(value)
        ]
    return (
        {**value, step: _blanked(value[step], path[1:])}
        if isinstance(value, dict) and step in value
        else value
    )
