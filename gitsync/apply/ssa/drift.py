"""Finds where a live object differs from Git, and who changed it. It reports paths, never values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gitsync.apply.ssa import managed_fields
from gitsync.apply.ssa.managed_fields import OwnedPath, declares, entries_of, identity_of, paths_of, readable
from gitsync.model.kinds import SECRET, is_custom
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, dicts, group_kind_of

_NOT_CONTENT = ("f:metadata", "f:status")
_MOST_FIELDS_NAMED = 5


@dataclass(frozen=True)
class Drift:
    fields: tuple[str, ...] = ()  # empty if the object was deleted
    managers: tuple[str, ...] = ()  # empty if a field was removed, because that leaves no trace

    def __str__(self) -> str:
        if not self.fields:
            return "it was deleted"
        return f"{', '.join(self.managers) or 'someone'} changed {_listed(self.fields)}"


def find_drift(live: Json, applied: Json, added: dict[str, set[OwnedPath]]) -> Drift | None:
    """Compares `live` with the dry run's result. `added` has the fields that a takeover would remove."""
    differing = _differences(managed_fields.comparable(live), managed_fields.comparable(applied), "")
    fields = _outermost([*differing, *(readable(path) for paths in added.values() for path in paths)])
    if not fields:
        return None
    # The dry run takes each changed field away from the manager that set it.
    kept: dict[tuple[Any, ...], set[OwnedPath]] = defaultdict(set)
    for entry in entries_of(applied):
        kept[identity_of(entry)] |= paths_of(entry)
    others = {entry["manager"] for entry in entries_of(live) if paths_of(entry) - kept[identity_of(entry)]}
    return Drift(fields, tuple(sorted(name for name in {*others, *added} if not name.startswith(MANAGER))))


def is_same_but_for_status(first: Json, second: Json) -> bool:
    def compared(body: Json) -> tuple[Json, list[Json]]:
        owners = [entry for entry in entries_of(body) if entry.get("subresource") != "status"]
        return managed_fields.comparable(body), owners

    return compared(first) == compared(second)


def describe_extras(applied: Json, body: Json) -> Iterator[str]:
    """Describes what the object has in addition to Git, where that may matter and is not removed."""
    kind = group_kind_of(body)
    # A Secret with no data in Git is filled in by a controller.
    declared_keys = (body.get("data") or {}).keys() if kind == SECRET else ()
    if declared_keys and (keys := sorted((applied.get("data") or {}).keys() - declared_keys)):
        yield f"it also holds keys that Git does not: {', '.join(keys)}"
    # The server erases managedFields when it cannot convert an update to the versions that they name.
    unowned = managed_fields.paths_by(managed_fields.UNKNOWN_MANAGER, applied) if is_custom(kind) else ()
    extra = (path for path in unowned if path[0] not in _NOT_CONTENT and not declares(body, path))
    if fields := _outermost(map(readable, extra)):
        yield f"it also holds {_listed(fields)}, which is not in Git and has no known owner"


def _listed(fields: tuple[str, ...]) -> str:
    more = len(fields) - _MOST_FIELDS_NAMED
    return ", ".join(fields[:_MOST_FIELDS_NAMED]) + (f" and {more} more" if more > 0 else "")


def _differences(live: Any, applied: Any, path: str) -> Iterator[str]:
    if live == applied:
        return
    if isinstance(applied, dict) and isinstance(live, dict | None) and (live or applied):
        for key in {**(live or {}), **applied}:
            yield from _differences((live or {}).get(key), applied.get(key), f"{path}.{key}" if path else key)
    elif (names := _names(live)) and names == _names(applied):
        for name, old, new in zip(names, live, applied, strict=True):
            yield from _differences(old, new, f"{path}[name={name}]")
    else:
        yield path


def _names(items: Any) -> list[Any] | None:
    names = [item["name"] for item in dicts(items) if "name" in item]
    return names if names and len(names) == len(items) else None


def _outermost(fields: Iterable[str]) -> tuple[str, ...]:
    outermost: list[str] = []
    for field in sorted(set(fields)):
        if not any(field.startswith((f"{other}.", f"{other}[")) for other in outermost):
            outermost.append(field)
    return tuple(outermost)
