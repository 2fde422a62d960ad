"""Handles nulls and repeated list keys, which `kubectl apply` accepts and server-side apply does not.

kubectl drops every null, so gitsync drops those that the server would reject or misread.
A repeated item that has no effect is dropped. Other repeats are left out of the apply and written by a patch.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from gitsync.apply.ssa.managed_fields import OwnedPath, paths_by, with_paths
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.field_paths import EVERY_ITEM, FieldPath, Place, keyed_items, rewrite_at
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, dicts, dig, group_kind_of, with_value
from gitsync.model.pod_templates import CONTAINER_LISTS, pod_specs

T = TypeVar("T")

# Maps of built-in kinds in which the server reads a null as this value, and does not refuse it.
_NULL_READS_AS = dict.fromkeys(("limits", "requests", "hard"), "0") | dict.fromkeys(
    ("labels", "annotations", "matchLabels", "nodeSelector", "selector"), ""
)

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
_Items = list[tuple[OwnedPath, Json]]


def retry_without_nulls(attempt: Callable[[Json], T], body: Json) -> T:
    """Calls `attempt`, and again without each null that the server rejects. Nullable fields keep theirs."""
    while True:
        try:
            return attempt(body)
        except ApiError as error:
            cleaned = _without_refused(body, error, "")
            if cleaned == body:
                raise
            body = cleaned


def without_misread_nulls(body: Json, live: Json | None) -> Json:
    """Drops a null that would become a limit of 0 or an empty label, unless it has become that already."""
    kind = group_kind_of(body)
    return body if kinds.is_custom(kind) or kind == kinds.CRD else dict(_without_misread(body, live, ""))


def _without_misread(value: Any, live: Any, name: str) -> Any:
    if isinstance(value, list):
        counterparts = dict(keyed_items(live))
        return [
            _without_misread(item, counterparts.get(identity), "") for identity, item in keyed_items(value)
        ]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_misread(child, dig(live, key), key)
        for key, child in value.items()
        if child is not None or name not in _NULL_READS_AS or dig(live, key) == _NULL_READS_AS[name]
    }


def _without_refused(value: Any, error: ApiError, path: str) -> Any:
    """Drops the nulls that the error names. `path` is a pattern, because items are named in two ways."""
    if isinstance(value, list):
        return [
            _without_refused(item, error, rf"{path}\[({index}|\w+=.*?)\]") for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    paths = {key: rf"{path}\.{re.escape(key)}" if path else re.escape(key) for key in value}
    return {
        key: _without_refused(child, error, paths[key])
        for key, child in value.items()
        if child is not None or not _refuses(error, paths[key])
    }


def _refuses(error: ApiError, path: str) -> bool:
    unknown = rf'(^|\s)\.{path}: field not declared in schema|unknown field "{path}"'
    mistyped = (cause.get("field", "") for cause in error.causes if '"null"' in cause.get("message", ""))
    return bool(re.search(unknown, error.message)) or any(re.fullmatch(path, field) for field in mistyped)


def without_needless_repeats(body: Json, live: Json | None) -> Json:
    """Drops repeats that have no effect. An equivalent live list is kept, so that no Pod restarts."""

    def needed(ours: _Items, theirs: _Items) -> _Items:
        wanted, running = _effective(ours), _among(theirs, ours)
        return (
            running if _repeated(running) and _explicit(_effective(running)) == _explicit(wanted) else wanted
        )

    finalizers = dig(body, "metadata", "finalizers")
    if isinstance(finalizers, list):
        once = [name for index, name in enumerate(finalizers) if name not in finalizers[:index]]
        body = with_value(body, ("metadata", "finalizers"), once)
    return _with_lists(body, live, needed)


def repeated_paths(body: Json) -> set[OwnedPath]:
    found: set[OwnedPath] = set()

    def note(ours: _Items, theirs: _Items) -> _Items:
        found.update(_repeated(ours))
        return ours

    _with_lists(body, None, note)
    return found


def entry_holding_repeats(body: Json) -> Json:
    entry = {"manager": REPEATS_MANAGER, "operation": "Update", "apiVersion": body["apiVersion"]}
    return with_paths(entry, repeated_paths(body))


def without_repeated_keys(body: Json) -> Json:
    """The part of `body` that server-side apply accepts."""

    def single(ours: _Items, theirs: _Items) -> _Items:
        repeated = _repeated(ours)
        return [(path, item) for path, item in ours if path not in repeated]

    return _with_lists(body, None, single)


def with_repeats_of(body: Json, applied: Json) -> Json:
    """Gives `applied`, a dry run of `without_repeated_keys(body)`, the repeats of `body` and no others."""
    held = paths_by(REPEATS_MANAGER, applied)
    if not (held or repeated_paths(body)):
        return applied

    def completed(result: _Items, ours: _Items) -> _Items:
        declared, repeated, merged = dict(ours), _repeated(ours), dict(result)
        result = [(path, item) for path, item in result if path in declared or path not in held]
        wanted = [(path, item if path in repeated else merged.get(path, item)) for path, item in ours]
        if not repeated or _explicit(_among(result, ours)) == _explicit(wanted):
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
        body = rewrite_at(body, other, path, rewrite)
    return body


def _list_paths(body: Json) -> list[FieldPath]:
    kind = group_kind_of(body)
    if kind == kinds.SERVICE_ACCOUNT:
        return [("secrets",)]
    if kinds.is_custom(kind):  # its lists have no keys, or kubectl cannot repeat one either
        return []
    specs = [("spec",)] if kind == kinds.POD else [tuple(map(str, path)) for path, _ in pod_specs(body)]
    return [(*spec, *path) for spec in specs for path in _IN_POD_SPEC]


def _keyed(place: OwnedPath, items: Any) -> _Items:
    fields = _KEYS[place[-1][2:]]
    return [
        ((*place, _step({field: item.get(field) or _DEFAULTS.get(field, "") for field in fields})), item)
        for item in dicts(items)
    ]


def _step(key: Json) -> str:
    return "k:" + json.dumps(key, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _repeated(items: _Items) -> set[OwnedPath]:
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
        return _explicit((path, item)) not in _explicit(items[:index])
    for later_path, later in items[index + 1 :]:
        if item.get("name") in _REFERENCE.findall(str(later.get("value"))):
            return True
        # The kubelet skips an optional variable whose source is missing, and then the earlier value counts.
        source = later.get("valueFrom")
        is_optional = isinstance(source, dict) and any(dig(each, "optional") for each in source.values())
        if later_path == path and not is_optional:
            return False
    return True


def _explicit(value: Any) -> Any:
    """The value without the defaults and empty fields that the server adds or drops."""
    if isinstance(value, list | tuple):
        return [_explicit(each) for each in value]
    if isinstance(value, dict):
        return {
            key: _explicit(each) for key, each in value.items() if each not in (None, "", _DEFAULTS.get(key))
        }
    return value
