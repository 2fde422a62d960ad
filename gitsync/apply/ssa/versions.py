"""Lets an object move between the versions of its CRD. Pure.

An apply converts the object to the version of each entry in its managedFields. That fails where such a
version lacks one of the object's fields, or no longer exists. So the entries are moved to the new version.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from gitsync.apply.ssa.managed_fields import (
    Owned,
    declares,
    entries_of,
    identity_of,
    is_ours,
    our_paths,
    paths_of,
    with_paths,
    without_paths,
)
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import Json

_CANNOT_CONVERT = re.compile(
    r"field not declared in schema|invalid group/version|failed to convert|: expected "
)


def is_held_back_by_old_versions(error: ApiError, live: Json) -> bool:
    return (
        error.status == 500
        and not error.schema_mismatch
        and bool(_CANNOT_CONVERT.search(error.message))
        and any(entry.get("apiVersion") != live["apiVersion"] for entry in entries_of(live))
    )


def entries_in_own_version(live: Json) -> list[Json]:
    """Its managedFields in the version that it was read in, where a manager can have only one entry."""
    merged: dict[tuple[Any, ...], Json] = {}
    for entry in entries_of(live):
        identity = identity_of(entry)
        paths = paths_of(entry) | paths_of(merged.get(identity, {}))
        merged[identity] = with_paths({**entry, "apiVersion": live["apiVersion"]}, paths)
    return list(merged.values())


def as_if_applied(body: Json, live: Json) -> Json:
    """What an apply would make of `live`, which the server cannot tell before the entries have moved."""
    dropped = {path for path in our_paths(live) if not declares(body, path)}
    others = [entry for entry in entries_of(live) if not is_ours(entry)]
    owned = {path for entry in entries_of(live) for path in paths_of(entry)}
    return dict(_overlaid(without_paths(live, dropped, unless_held_by=others), body, owned))


def _overlaid(live: Any, ours: Any, owned: Collection[Owned]) -> Any:
    """The paths that managers own show which maps and lists the server merges, and by which keys."""
    below = [path for path in owned if path]
    if owned and not below:
        return ours
    if isinstance(live, dict) and isinstance(ours, dict):
        return live | {
            key: _overlaid(live.get(key), value, [path[1:] for path in below if path[0] == f"f:{key}"])
            for key, value in ours.items()
        }
    if not (below and isinstance(live, list) and isinstance(ours, list)):
        return ours
    merged, new = [], list(ours)
    for item in live:
        paths = [path for path in below if declares([item], path[:1])]
        twin = next((each for each in new if paths and declares([each], paths[0][:1])), None)
        if twin is not None:
            new.remove(twin)
        merged.append(item if twin is None else _overlaid(item, twin, [path[1:] for path in paths]))
    return merged + new
