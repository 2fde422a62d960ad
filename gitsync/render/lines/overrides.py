"""Finds a field in the documents that set only a part of an object: patches and a chart's values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gitsync.model.limits import Limits
from gitsync.model.objects import Json, ValuePath, dig, values_in
from gitsync.render.parse.document import ParsedDocument
from gitsync.render.parse.reader import documents_in

_KUSTOMIZATION_KINDS = (None, "Kustomization", "Component")
_PATCH_LISTS = ("patches", "patchesStrategicMerge", "patchesJson6902")
# One key alone, such as `name`, is too common to prove anything.
_FEWEST_MATCHING_KEYS = 2


def overrides_in(
    document: ParsedDocument, body: Json, path: ValuePath, value: Any, limits: Limits
) -> Iterator[tuple[int, int]]:
    """Yields the places that have `value` under the same last keys: how many keys match, and the line."""
    if _is_another_object(document.value, body):
        return
    wanted = _keys(path)
    for at, written in values_in(document.value):
        if at and at[0] in _PATCH_LISTS and isinstance(written, str) and "\n" in written:
            for patch in documents_in(written.encode(), limits, every_field=True):
                if isinstance(patch, ParsedDocument):
                    for likeness, line in overrides_in(patch, body, path, value, limits):
                        yield likeness, document.outline.line(at) + line
        elif written == value and type(written) is type(value):
            likeness = _common_ending(_keys(_target_of(document.value, at)), wanted)
            if likeness >= _FEWEST_MATCHING_KEYS:
                yield likeness, document.outline.line(at)


def _is_another_object(written: Any, body: Json) -> bool:
    kind, name = dig(written, "kind"), str(dig(written, "metadata", "name"))
    # Kustomize may have added a prefix and a suffix to the name.
    return kind not in _KUSTOMIZATION_KINDS and not (
        kind == body["kind"] and name in body["metadata"]["name"]
    )


def _target_of(document: Any, path: ValuePath) -> ValuePath:
    """In a JSON patch, the path that a value gets in the object. Any other path stays as it is."""
    if isinstance(document, list) and path[1:2] == ("value",) and isinstance(index := path[0], int):
        steps = str(dig(document[index], "path")).split("/")[1:]
        keys = (step.replace("~1", "/").replace("~0", "~") for step in steps if not step.strip("-").isdigit())
        return (*(key for key in keys if key != "-"), *path[2:])
    return path


def _keys(path: ValuePath) -> list[str]:
    return [step for step in path if isinstance(step, str)]


def _common_ending(first: list[str], second: list[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
