"""Follows a path in a rendered object through the YAML or JSON document that declares the object."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gitsync.model.objects import Json, ValuePath, dig
from gitsync.render.parse.document import ParsedDocument
from gitsync.render.parse.manifests import is_list, with_list_type
from gitsync.render.sops.formats import is_comment

_ABSENT: Any = object()
# The fields that identify a list item, in order of preference.
_ITEM_KEYS = ("mountPath", "name", "containerPort", "port")


class WrittenField(NamedTuple):
    line: int  # of the field, or else of the nearest one around it
    value: Any  # _ABSENT if the document does not have the field

    def agrees_with(self, rendered: Any) -> bool:
        """Whether the rendered value can come from this one. What is inside a map or list may differ."""
        if isinstance(self.value, dict | list):
            return type(self.value) is type(rendered)
        return bool(self.value == rendered) or is_filled_in(self.value)


def is_filled_in(written: Any) -> bool:
    """Whether a render replaces this value, because it is encrypted, names a variable or is a template."""
    return isinstance(written, str) and ("${" in written or "{{" in written or written.startswith("ENC["))


def value_at(value: Any, path: ValuePath) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def in_own_file(
    documents: Sequence[ParsedDocument], line: int, body: Json, path: ValuePath
) -> WrittenField | None:
    """Finds a field of the object that starts at `line`. Returns None if no such object is there."""
    position = bisect_right(documents, line, key=lambda document: document.line)
    if not position:
        return None
    document = documents[position - 1]
    objects = [
        (at, written)
        for at, written in _objects_in(document.value, ())
        # In an encrypted List, every item has the line of the List.
        if line in (document.outline.line(at), document.line)
        and (written.get("kind") == body["kind"] or is_filled_in(written.get("kind")))
    ]
    if not objects:
        return None
    name = body["metadata"]["name"]
    at, written = max(objects, key=lambda each: dig(each[1], "metadata", "name") == name)
    if path[0] == "data" and dig(written, "stringData", *map(str, path[1:2])) is not None:
        body, path = {"stringData": body.get("data")}, ("stringData", *path[1:])  # it is sent as `data`
    followed, value = _follow(written, body, path)
    return WrittenField(document.outline.line((*at, *followed)), value)


def _objects_in(value: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Json]]:
    if isinstance(value, dict) and is_list(value) and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _objects_in(with_list_type(item, value), (*path, "items", index))
    elif isinstance(value, dict):
        yield path, value


def _follow(written: Any, rendered: Any, path: ValuePath) -> tuple[ValuePath, Any]:
    """Returns as much of the path as `written` has, with its own list positions, and the value there."""
    followed: ValuePath = ()
    for step in path:
        own: str | int | None = None
        if isinstance(written, dict) and step in written:
            own = step
        elif isinstance(written, list) and isinstance(rendered, list) and isinstance(step, int):
            own = _position_in(written, rendered, step)
        if own is None:
            return followed, _ABSENT
        followed, written, rendered = (*followed, own), written[own], value_at(rendered, (step,))
    return followed, written


def _position_in(written: list[Any], rendered: list[Any], index: int) -> int | None:
    """The position of the written item that became `rendered[index]`. A patch can add and move items."""
    item = rendered[index]
    key = next((key for key in _ITEM_KEYS if dig(item, key) is not None), None)

    def identity(each: Any) -> Any:
        return dig(each, key) if key else each

    positions = [number for number, each in enumerate(written) if not is_comment(each)]
    same = [number for number in positions if identity(written[number]) == identity(item)]
    if same:
        earlier = sum(identity(each) == identity(item) for each in rendered[:index])
        return same[min(earlier, len(same) - 1)]
    return positions[index] if len(positions) == len(rendered) else None
