"""Reads from an API server's error which fields of the object it refused."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from gitsync.cluster.errors import ApiError
from gitsync.model.objects import Json, ValuePath, dig, values_in
from gitsync.model.quantities import is_quantity

_MISMATCH = re.compile(r"^\s*\.(.*)", re.MULTILINE)
_UNKNOWN_FIELD = re.compile(r'unknown field "([^"]+)"')
_POSITION = re.compile(r"\[(\d+)\]|: element (\d+)(?=:)")
_KEY_AND_VALUE = re.compile(r'(\w*)=("(?:[^"\\]|\\.)*"|[^,\]]*)')
_ITEM_KEYS = re.compile(rf"(?:: duplicate entries for key )?\[((?:{_KEY_AND_VALUE.pattern},?)+)\]")
_MAPS_OF_QUANTITIES = (
    "limits",
    "requests",
    "hard",
    "capacity",
    "overhead",
    "max",
    "min",
    "default",
    "defaultRequest",
)
_QUANTITIES = ("sizeLimit", "divisor", "averageValue")
_NUMBERS_OR_TEXT = ("port", "targetPort", "maxSurge", "maxUnavailable", "minAvailable")


def refused_paths(error: ApiError, body: Json) -> list[ValuePath]:
    """The paths in `body` that the error names. A field that is missing gives the path of its parent."""
    if is_undecodable(error):
        return list(_undecodable(error.message, body))
    if error.schema_mismatch:
        fields = _MISMATCH.findall(error.message)
    else:
        fields = [cause.get("field", "") for cause in error.causes] + _UNKNOWN_FIELD.findall(error.message)
    return [path for field in fields if (path := path_of(field, body))]


def path_of(field: str, body: Json) -> ValuePath:
    """Converts a field's name as the server writes it, such as `spec.ports[0].port`."""
    return _path_in(body, f".{field}")


def is_undecodable(error: ApiError) -> bool:
    """Whether a value does not fit its Go type. The server then names no field."""
    return "failed to convert new object" in error.message and "unstructured object" in error.message


def _undecodable(message: str, body: Json) -> Iterator[ValuePath]:
    for path, value in values_in(body):
        if value is None or isinstance(value, dict | list):
            continue
        if path[-1] in _QUANTITIES or (len(path) > 1 and path[-2] in _MAPS_OF_QUANTITIES):
            fits = is_quantity(value) or "quantit" not in message
        elif str(path[-1]).endswith(("Time", "Timestamp")) and not isinstance(value, str):
            fits = "type string" not in message
        elif isinstance(value, float) or (isinstance(value, bool) and path[-1] in _NUMBERS_OR_TEXT):
            fits = "int32" not in message and "int64" not in message
        else:
            fits = f"parsing time {json.dumps(value)}" not in message
        if not fits:
            yield path


def _path_in(value: Any, text: str) -> ValuePath:
    """Follows the path that starts `text`. Keys are not quoted there, so only the object shows their ends."""
    path: ValuePath = ()
    while found := _key(value, text) if isinstance(value, dict) else _item(value, text):
        step, length = found
        path, value, text = (*path, step), value[step], text[length:]
    return path


def _key(value: Json, text: str) -> tuple[str | int, int] | None:
    found = [
        (key, len(written))
        for key in value
        for written in (f".{key}", f"[{key}]")
        if text.startswith(written) and text[len(written) : len(written) + 1] in ("", ".", "[", ":")
    ]
    return max(found, key=lambda each: each[1], default=None)


def _item(value: Any, text: str) -> tuple[str | int, int] | None:
    if not isinstance(value, list):
        return None
    if position := _POSITION.match(text):
        index = int(position[1] or position[2])
        return (index, position.end()) if index < len(value) else None
    if not (keys := _ITEM_KEYS.match(text)):
        return None
    wanted = _KEY_AND_VALUE.findall(keys[1])

    def likeness(item: Any) -> int:
        return sum(_agreement(dig(item, key) if key else item, written) for key, written in wanted)

    # Of two equal items, the second is the mistake.
    best, index = max(((likeness(item), index) for index, item in enumerate(value)), default=(0, 0))
    return (index, keys.end()) if best > 0 else None


def _agreement(value: Any, written: str) -> int:
    """The server writes a missing key as its default, or else as Go's zero value."""
    if value is None:
        return int(written in ('""', "0"))
    return 1 if json.dumps(value, ensure_ascii=False) == written else -1
