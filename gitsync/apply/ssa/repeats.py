"""Lists that name one key twice, which `kubectl apply` accepts and server-side apply refuses. Pure.

A repeat that has no effect is dropped. The others are left out of the apply, and written with a patch.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from gitsync.apply.ssa.managed_fields import Owned, entries_of, paths_of, with_paths
from gitsync.apply.ssa.pairing import Place, rewritten
from gitsync.model import kinds
from gitsync.model.field_paths import EVERY_ITEM, FieldPath
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, dicts, dig, group_kind_of, with_value
from gitsync.model.pod_templates import CONTAINER_LISTS, pod_specs

# Holds the repeated items, so that an apply which leaves them out does not remove them.
REPEATS_MANAGER = f"{MANAGER}-repeats"

# The lists in which the server's validation allows a repeat, and the fields that make their keys.
_KEYS = {
    "env": ("name",),
    "ports": ("containerPort", "protocol"),
    "imagePullSecrets": ("name",),
    "hostAliases": ("ip",),
    "secrets": ("name",),
}
_IN_POD_SPEC: tuple[FieldPath, ...] = (
    ("imagePullSecrets",),
    ("hostAliases",),
    *((containers, EVERY_ITEM, name) for containers in CONTAINER_LISTS for name in ("env", "ports")),
)
_DEFAULTS = {"protocol": "TCP", "apiVersion": "v1", "divisor": "0"}
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")  # $$ is an escaped dollar

# Each item of a list with its path, as managedFields spell it.
_Items = list[tuple[Owned, Json]]


def without_needless_repeats(body: Json, live: Json | None) -> Json:
    """A live list that means the same as Git's stays as it is, since changing it would restart Pods."""

    def settled(ours: _Items, theirs: _Items) -> _Items:
        wanted, running = _effective(ours), _among(theirs, ours)
        return running if _repeated(running) and _bare(_effective(running)) == _bare(wanted) else wanted

    finalizers = dig(body, "metadata", "finalizers")
    if isinstance(finalizers, list):
        once = [name for index, name in enumerate(finalizers) if name not in finalizers[:index]]
        body = with_value(body, ("metadata", "finalizers"), once)
    return _with_lists(body, live, settled)


def repeated_paths(body: Json) -> set[Owned]:
    found: set[Owned] = set()

    def note(ours: _Items, theirs: _Items) -> _Items:
        found.update(_repeated(ours))
        return ours

    _with_lists(body, None, note)
    return found


def entry_holding_repeats(body: Json) -> Json:
    entry = {"manager": REPEATS_MANAGER, "operation": "Update", "apiVersion": body["apiVersion"]}
    return with_paths(entry, repeated_paths(body))


def without_repeated_keys(body: Json) -> Json:
    """What an apply can take of `body`."""

    def single(ours: _Items, theirs: _Items) -> _Items:
        repeated = _repeated(ours)
        return [(path, item) for path, item in ours if path not in repeated]

    return _with_lists(body, None, single)


def with_repeats_of(body: Json, applied: Json) -> Json:
    """Gives `applied`, a dry run of `without_repeated_keys(body)`, the repeats of `body` and no others."""
    held = {
        p for entry in entries_of(applied) if entry.get("manager") == REPEATS_MANAGER for p in paths_of(entry)
    }
    if not (held or repeated_paths(body)):
        return applied

    def completed(result: _Items, ours: _Items) -> _Items:
        declared, repeated, merged = dict(ours), _repeated(ours), dict(result)
        result = [(path, item) for path, item in result if path in declared or path not in held]
        wanted = [(path, item if path in repeated else merged.get(path, item)) for path, item in ours]
        if not repeated or _bare(_among(result, ours)) == _bare(wanted):
            return result
        return wanted + [(path, item) for path, item in result if path not in declared]

    return _with_lists(applied, body, completed)


def _with_lists(body: Json, other: Json | None, change: Callable[[_Items, _Items], _Items]) -> Json:
    def rewrite(ours: Any, theirs: Any, place: Place) -> Any:
        if ours and (not isinstance(ours, list) or len(dicts(ours)) != len(ours)):
            return ours  # the server says what is wrong with it
        owned = tuple(
            f"f:{step}" if isinstance(step, str) else _step({"name": step.identity}) for step in place
        )
        items = [item for _, item in change(_keyed(owned, ours), _keyed(owned, theirs))]
        return ours if items == (ours or []) else items

    for path in _list_paths(body):
        body = rewritten(body, other, path, rewrite)
    return body


def _list_paths(body: Json) -> list[FieldPath]:
    kind = group_kind_of(body)
    if kind == kinds.SERVICE_ACCOUNT:
        return [("secrets",)]
    if kinds.is_custom(kind):  # its lists have no keys, or kubectl cannot repeat one either
        return []
    specs = [("spec",)] if kind == kinds.POD else [tuple(map(str, path)) for path, _ in pod_specs(body)]
    return [(*spec, *path) for spec in specs for path in _IN_POD_SPEC]


def _keyed(place: Owned, items: Any) -> _Items:
    fields = _KEYS[place[-1][2:]]
    return [
        ((*place, _step({field: item.get(field) or _DEFAULTS.get(field, "") for field in fields})), item)
        for item in dicts(items)
    ]


def _step(key: Json) -> str:
    return "k:" + json.dumps(key, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _repeated(items: _Items) -> set[Owned]:
    return {path for path, count in Counter(path for path, _ in items).items() if count > 1}


def _among(items: _Items, others: _Items) -> _Items:
    paths = {path for path, _ in others}
    return [(path, item) for path, item in items if path in paths]


def _effective(items: _Items) -> _Items:
    repeated = _repeated(items)
    return [each for index, each in enumerate(items) if each[0] not in repeated or _has_effect(items, index)]


def _has_effect(items: _Items, index: int) -> bool:
    path, item = items[index]
    if path[-2] != "f:env":
        return _bare((path, item)) not in _bare(items[:index])
    for later_path, later in items[index + 1 :]:
        if item.get("name") in _REFERENCE.findall(str(later.get("value"))):
            return True
        # The kubelet skips an optional variable whose source is missing, and then the earlier value counts.
        source = later.get("valueFrom")
        is_optional = isinstance(source, dict) and any(dig(each, "optional") for each in source.values())
        if later_path == path and not is_optional:
            return False
    return True


def _bare(value: Any) -> Any:
    """Without what the server fills in or leaves out."""
    if isinstance(value, list | tuple):
        return [_bare(each) for each in value]
    if isinstance(value, dict):
        return {key: _bare(each) for key, each in value.items() if each not in (None, "", _DEFAULTS.get(key))}
    return value
