"""A key with nothing under it is null. `kubectl apply` drops every null, and server-side apply drops none."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from gitsync.apply.ssa.pairing import identified
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.objects import Json, dig, group_kind_of

Result = TypeVar("Result")

# Maps of built-in kinds in which the server reads a null as this value, and does not refuse it.
_NULL_READS_AS = dict.fromkeys(("limits", "requests", "hard"), "0") | dict.fromkeys(
    ("labels", "annotations", "matchLabels", "nodeSelector", "selector"), ""
)


def dropping_refused_nulls(attempt: Callable[[Json], Result], body: Json) -> Result:
    """Tries again without the nulls that the server refuses. A nullable field keeps its null."""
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
        twins = dict(identified(live))
        return [_without_misread(item, twins.get(identity), "") for identity, item in identified(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_misread(child, dig(live, key), key)
        for key, child in value.items()
        if child is not None or name not in _NULL_READS_AS or dig(live, key) == _NULL_READS_AS[name]
    }


def _without_refused(value: Any, error: ApiError, path: str) -> Any:
    """`path` is a pattern, since the server names an item by its position or by its key."""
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
