"""Validates an object against a schema, in the API server's order: nulls and defaults, then the rules."""

from __future__ import annotations

import base64
import json
from collections.abc import Container, Iterator
from functools import cache
from typing import Any

import re2
from jsonschema import Draft4Validator, FormatChecker, ValidationError, validators

from gitsync.check.crds import DROPS_UNKNOWN, KEEPS_UNKNOWN
from gitsync.check.violations import Violation, from_error, missing_field, unknown_field
from gitsync.model.objects import Json, ValuePath, dig, leaves
from gitsync.model.quantities import is_quantity

_DATE_TIME = r"(?i)^\d{4}-\d\d-\d\dT\d\d?:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)$"
_CHOICES = ("anyOf", "oneOf", "not")


def violations_in(body: Json, schema: Json, unknown: Container[Any], *, is_built_in: bool) -> list[Violation]:
    """Returns what the server would refuse or drop. A value in `unknown` passes every rule."""
    reader = _ServerReading(unknown, is_built_in=is_built_in)
    found, value = reader.violations, reader.read(body, schema, ())
    misspelt = {(*each.path[:-1], each.meant) for each in found}
    at_fault: set[ValuePath] = set()
    # A value of the wrong type breaks other rules too, and only the type is worth reporting.
    for error in sorted(
        _Validator(schema, format_checker=_FORMATS).iter_errors(value), key=_is_not_about_type
    ):
        path = tuple(error.absolute_path)
        if error.validator == "required":
            if (*path, error.message) not in misspelt and not any(
                key in unknown for key in dict(error.instance)
            ):
                found.append(missing_field(path, error.message))
        elif path not in at_fault and not _depends_on(unknown, error):
            at_fault.add(path)
            found.append(from_error(error))
    return list(dict.fromkeys(found))


def _is_not_about_type(error: ValidationError) -> bool:
    return bool(error.validator != "type")


def _depends_on(unknown: Container[Any], error: ValidationError) -> bool:
    if error.validator in _CHOICES:
        return any(leaf in unknown for _, leaf in leaves(error.instance))
    return error.instance in unknown


class _ServerReading:
    """Copies a value as the server sees it, and collects the fields that the schema does not have."""

    def __init__(self, unknown: Container[Any], *, is_built_in: bool) -> None:
        self._unknown = unknown
        self._is_built_in = is_built_in
        self.violations: list[Violation] = []

    def read(self, value: Any, schema: Json, path: ValuePath) -> Any:
        if isinstance(value, dict) and "object" in schema.get("type", ("object",) * ("properties" in schema)):
            return self._map(value, schema, path)
        if isinstance(value, list) and (items := schema.get("items")):
            filled = (self._for_null(schema) if item is None else item for item in value)
            return [self.read(item, items, (*path, index)) for index, item in enumerate(filled)]
        return value

    def _map(self, value: Json, schema: Json, path: ValuePath) -> Json:
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        result = {key: field["default"] for key, field in fields.items() if "default" in field}
        for key, child in value.items():
            field = fields.get(key, others)
            if child is None and not dig(field, "nullable"):
                continue  # gitsync drops a null that the server refuses
            if field is not None:
                if not (self._is_built_in and key in fields and _is_zero(child, field)):
                    result[key] = self.read(child, field, (*path, key))
            elif schema.get(KEEPS_UNKNOWN) or not (fields or DROPS_UNKNOWN in schema) or key in self._unknown:
                result[key] = child
            else:
                self.violations.append(
                    unknown_field((*path, key), schema, is_dropped=DROPS_UNKNOWN in schema)
                )
        return result

    def _for_null(self, of_list: Json) -> Any:
        """What the server reads for a null in this list."""
        items = of_list["items"]
        if not self._is_built_in:
            return None if items.get("nullable") else items.get("default")
        if "uniqueItems" in of_list or "x-kubernetes-list-map-keys" in of_list:
            return None
        return {"string": "", "integer": 0, "object": {}}.get(str(items.get("type")))


def _is_zero(value: Any, schema: Json) -> bool:
    """Whether Go reads the value as if the field were left out."""
    return "format" not in schema and (schema.get("type"), value) in (("string", ""), ("array", []))


def _is_base64(value: Any) -> bool:
    if isinstance(value, str):
        base64.b64decode(value.replace("\n", "").replace("\r", ""), altchars=b"-_", validate=True)
    return True


def _is_time(value: Any) -> bool:
    return not isinstance(value, str) or _matches(_DATE_TIME, value)


@cache
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return re2.compile("")


def _matches(pattern: str, text: str) -> bool:
    """Uses RE2, whose syntax is Go's, and which takes linear time on any pattern."""
    return _compiled(pattern).search(text.encode(errors="replace").decode()) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("no match")


def _required(validator: Any, names: list[str], value: Any, schema: Json) -> Iterator[ValidationError]:
    """Each error's message is the name of the missing field."""
    if isinstance(value, dict):
        yield from (ValidationError(name) for name in names if name not in value)


def _enum(validator: Any, allowed: list[Any], value: Any, schema: Json) -> Iterator[ValidationError]:
    if value not in allowed and not (value is None and schema.get("nullable")):
        yield ValidationError("not allowed")


def _list_keys(validator: Any, keys: list[str], value: Any, schema: Json) -> Iterator[ValidationError]:
    seen = set()
    for index, item in enumerate(value if isinstance(value, list) else ()):
        if isinstance(item, dict) and keys and all(key in item for key in keys):
            if (identity := json.dumps([item[key] for key in keys])) in seen:
                yield ValidationError("repeated", path=[index])
            seen.add(identity)


_FORMATS = FormatChecker(formats=())
_FORMATS.checks("quantity")(is_quantity)
_FORMATS.checks("byte", raises=ValueError)(_is_base64)
_FORMATS.checks("date-time")(_is_time)
_Validator = validators.extend(
    Draft4Validator,
    {"pattern": _pattern, "required": _required, "enum": _enum, "x-kubernetes-list-map-keys": _list_keys},
)
