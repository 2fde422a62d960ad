"""Says where a live object differs from Git, and who made it so. Paths only, never values. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gitsync.apply.ssa.managed_fields import (
    UNKNOWN_MANAGER,
    Owned,
    declares,
    entries_of,
    identity_of,
    paths_of,
    readable,
)
from gitsync.model.kinds import SECRET, is_custom
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, dicts, group_kind_of

_VOLATILE = ("managedFields", "resourceVersion", "generation")
_MOST_FIELDS_NAMED = 5


@dataclass(frozen=True)
class Drift:
    fields: tuple[str, ...] = ()  # none where the object is gone
    managers: tuple[str, ...] = ()  # none where a field was removed, since that leaves no trace

    def __str__(self) -> str:
        if not self.fields:
            return "it was deleted"
        return f"{', '.join(self.managers) or 'someone'} changed {_listed(self.fields)}"


def find_drift(live: Json, applied: Json, added: dict[str, set[Owned]]) -> Drift | None:
    """`applied` is the server's dry run, and `added` holds the fields that a takeover would remove."""
    differing = list(_differences(_comparable(live), _comparable(applied), ""))
    fields = _outermost([*differing, *(readable(path) for paths in added.values() for path in paths)])
    if not fields:
        return None
    # The dry run takes each changed field away from the manager that set it.
    kept: dict[tuple[Any, ...], set[Owned]] = defaultdict(set)
    for entry in entries_of(applied):
        kept[identity_of(entry)] |= paths_of(entry)
    losers = {entry["manager"] for entry in entries_of(live) if paths_of(entry) - kept[identity_of(entry)]}
    return Drift(fields, tuple(sorted(name for name in {*losers, *added} if not name.startswith(MANAGER))))


def is_same_but_for_status(first: Json, second: Json) -> bool:
    def owners(body: Json) -> list[Json]:
        return [entry for entry in entries_of(body) if entry.get("subresource") != "status"]

    return _comparable(first) == _comparable(second) and owners(first) == owners(second)


def describe_extras(applied: Json, body: Json) -> Iterator[str]:
    """A sentence for what the object holds beyond Git, where that may matter and is not removed."""
    if keys := _added_secret_keys(applied, body):
        yield f"it also holds keys that Git does not: {', '.join(keys)}"
    if fields := _fields_of_unknown_owner(applied, body):
        yield f"it also holds {_listed(fields)}, which Git lacks and whose owner the server has lost"


def _fields_of_unknown_owner(applied: Json, body: Json) -> tuple[str, ...]:
    """The server erases managedFields when it cannot convert an update to the versions that they name."""
    entries = entries_of(applied) if is_custom(group_kind_of(body)) else []
    return _outermost(
        readable(path)
        for entry in entries
        if entry.get("manager") == UNKNOWN_MANAGER
        for path in paths_of(entry)
        if path[0] not in ("f:metadata", "f:status") and not declares(body, path)
    )


def _added_secret_keys(live: Json, body: Json) -> list[str]:
    # The token controller fills in its Secrets.
    if group_kind_of(body) != SECRET or not body.get("data"):
        return []
    return sorted((live.get("data") or {}).keys() - body["data"].keys())


def _listed(fields: tuple[str, ...]) -> str:
    more = len(fields) - _MOST_FIELDS_NAMED
    return ", ".join(fields[:_MOST_FIELDS_NAMED]) + (f" and {more} more" if more > 0 else "")


def _comparable(body: Json) -> Json:
    metadata = {key: value for key, value in body["metadata"].items() if key not in _VOLATILE}
    return {**body, "metadata": metadata, "status": None}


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
