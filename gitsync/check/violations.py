"""Explains each way in which a value breaks a schema. It never quotes a value, which may be secret."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jsonschema import ValidationError

from gitsync.model.field_paths import Item, format_path
from gitsync.model.objects import Json, ValuePath

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "a map",
    "array": "a list",
}
_VALUE_NAMES = {
    str: "text",
    int: "a number",
    float: "a fraction",
    bool: "a boolean",
    dict: "a map",
    list: "a list",
    type(None): "empty",
}
_FORMATS = {
    "quantity": ("is not a quantity", "write a number with an optional unit, such as 500m, 256Mi or 2G"),
    "byte": ("is not base64", "encode it"),
    "date-time": ("is not a time", "write one such as 2025-01-31T12:00:00Z"),
}
_LIMITS = {
    "minimum": ("is too small", "write at least {}"),
    "maximum": ("is too large", "write at most {}"),
    "exclusiveMinimum": ("is too small", "write more than {}"),
    "exclusiveMaximum": ("is too large", "write less than {}"),
    "minLength": ("is too short", "write at least {} characters"),
    "maxLength": ("is too long", "write at most {} characters"),
    "minItems": ("has too few items", "give it at least {}"),
    "maxItems": ("has too many items", "give it at most {}"),
    "minProperties": ("has too few fields", "give it at least {}"),
    "maxProperties": ("has too many fields", "give it at most {}"),
    "pattern": ("does not match its pattern", "write a value that matches {}"),
    "uniqueItems": ("has an item twice", "remove one of the two"),
}
_MOST_LISTED = 12


@dataclass(frozen=True)
class Violation:
    path: ValuePath  # for a missing field, that of its parent
    message: str
    fix: str
    rule: str  # a keyword of JSON Schema, or "unknown", or "dropped"
    meant: str | None = None  # the right name of a misspelt field


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    found = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[found[0]] if found else None


def unknown_field(path: ValuePath, parent: Json, *, is_dropped: bool) -> Violation:
    key, fields = str(path[-1]), parent.get("properties", {})
    owners = [
        name for name, field in fields.items() if key in field.get("items", field).get("properties", ())
    ]
    # An exact name one level down is likelier than a name that is only somewhat alike.
    meant = nearest(key, fields, cutoff=0.85 if owners else 0.7)
    if meant:
        fix = f"write {meant}"
    elif owners:
        fix = f"move it under {' or '.join(owners[:3])}"
    else:
        fix = "remove it, or check its indentation"
    if is_dropped:
        return Violation(path, f"{_shown(path)} is an unknown field, which the server drops", fix, "dropped")
    return Violation(path, f"{_shown(path)} is an unknown field", fix, "unknown", meant)


def missing_field(parent: ValuePath, name: str) -> Violation:
    return Violation(parent, f"{_shown((*parent, name))} is required", "add it, with a value", "required")


def from_error(error: ValidationError) -> Violation:
    path, rule = tuple(error.absolute_path), str(error.validator)
    cause, fix = _cause_and_fix(rule, error.validator_value, error.instance, error.schema)
    return Violation(path, f"{_shown(path) or 'the object'} {cause}", fix, rule)


def _cause_and_fix(rule: str, wanted: Any, value: Any, schema: Any) -> tuple[str, str]:
    if rule == "type":
        types = [wanted] if isinstance(wanted, str) else [each for each in wanted if each != "null"]
        expected = " or ".join(_TYPE_NAMES[each] for each in types)
        return f"must be {expected}, but is {_VALUE_NAMES.get(type(value), 'text')}", _type_fix(types, value)
    if rule == "enum":
        words = [each if isinstance(each, str) and each else json.dumps(each) for each in wanted]
        listed = ", ".join(words[:_MOST_LISTED]) + ", …" * (len(words) > _MOST_LISTED)
        return "has a value that is not allowed", f"write one of {listed}"
    if rule == "format":
        return _FORMATS[wanted]
    if rule == "x-kubernetes-list-map-keys":
        return f"has the same {' and '.join(wanted)} as an earlier item", "remove or change one of the two"
    if rule in _LIMITS:
        exclusive = f"exclusive{rule.title()}"
        cause, fix = _LIMITS[exclusive if schema.get(exclusive) else rule]
        return cause, fix.format(wanted)
    return f"breaks the `{rule}` rule of its CRD", "compare it with the CRD's schema"


def _type_fix(types: list[str], value: Any) -> str:
    if value is None:
        return "remove it, or give it a value"
    if "array" in types:
        return "start each item with `- `"
    if "object" in types:
        return "write `key: value` lines under it, with no dash"
    if isinstance(value, dict | list):
        return "write a single value, and quote it if it has `: ` or brackets"
    if "string" in types:
        return "put it in quotes"
    return f"write {_TYPE_NAMES[types[0]]}, without quotes"


def _shown(path: ValuePath) -> str:
    return format_path(tuple(step if isinstance(step, str) else Item("", str(step)) for step in path))
