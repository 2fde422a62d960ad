"""Changes the values at a path of one object, each with its counterpart in another at hand. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gitsync.model.field_paths import FieldPath, Item, picks
from gitsync.model.objects import dig, without

# What tells an item from the others in its list. The first that it has counts.
_IDENTITIES = ("name", "service", "destination", "metadata")


class Element(NamedTuple):
    """One item of a list, on the way to a value."""

    identity: str
    twin: Any  # its counterpart, or None where the other list has none


Place = tuple[str | Element, ...]
# Takes a value, its counterpart and their place, and returns the new value. None stands for no value.
Rewrite = Callable[[Any, Any, Place], Any]


def rewritten(ours: Any, theirs: Any, path: FieldPath, rewrite: Rewrite, place: Place = ()) -> Any:
    """A copy of `ours` that has at `path` what `rewrite` returns. What is unchanged is shared."""
    if not path:
        return rewrite(ours, theirs, place)
    step, rest = path[0], path[1:]
    if isinstance(step, Item):
        if not isinstance(ours, list):
            return ours
        twins, items = dict(identified(theirs)), []
        for index, (identity, item) in enumerate(identified(ours)):
            element = Element(identity, twins.get(identity))
            is_picked = picks(step, item, index)
            items.append(
                rewritten(item, element.twin, rest, rewrite, (*place, element)) if is_picked else item
            )
        return items
    if not isinstance(ours, dict | None):
        return ours
    old = dig(ours, step)
    new = rewritten(old, dig(theirs, step), rest, rewrite, (*place, step))
    if new == old:
        return ours
    return without(ours or {}, step) if new is None else {**(ours or {}), step: new}


def identified(items: Any) -> Iterator[tuple[str, Any]]:
    """Each item of a list with its identity. Items that have none, or the same, are counted in order."""
    seen: Counter[str] = Counter()
    for item in items if isinstance(items, list) else ():
        name = next((_name(value) for key in _IDENTITIES if (value := dig(item, key))), "")
        yield (f"{name}#{seen[name]}" if seen[name] or not name else name), item
        seen[name] += 1


def is_paired(place: Place) -> bool:
    """Whether the other object has every list item on the way."""
    return all(step.twin is not None for step in place if isinstance(step, Element))


def describe(place: Place) -> str:
    steps = (f"[{step.identity}]" if isinstance(step, Element) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".")


def _name(value: Any) -> str:
    if isinstance(value, dict):
        return "/".join(str(value[key]) for key in ("name", "host", "subset") if key in value)
    return str(value)
