"""Turns a CRD's schema into one that the validator reads. The CRD itself may be malformed."""

from __future__ import annotations

from typing import Any

from gitsync.check.built_in import built_in
from gitsync.model.objects import Json, dicts, dig

# Marks a map in which the server drops an unknown field, where it would otherwise refuse the object.
DROPS_UNKNOWN = "x-gitsync-drops-unknown"
KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"

_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_KEYWORDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("minimum", "maximum"), (int, float)),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), int
    ),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum", "nullable", KEEPS_UNKNOWN), bool),
    "pattern": str,
    "enum": list,
    "default": object,
}


def schema_of(crd: Json, version: str) -> Json | None:
    versions = (each for each in dicts(dig(crd, "spec", "versions")) if each.get("name") == version)
    written = dig(next(versions, None), "schema", "openAPIV3Schema")
    return _as_resource(_converted(written, is_lenient=False)) if isinstance(written, dict) else None


def _converted(written: Json, *, is_lenient: bool) -> Json:
    """`is_lenient` means that a map around this one preserves unknown fields."""
    schema = {
        key: written[key]
        for key, kind in _KEYWORDS.items()
        if key in written and isinstance(written[key], kind)
    }
    if not schema.get("enum"):
        schema.pop("enum", None)
    is_lenient = is_lenient or schema.get(KEEPS_UNKNOWN, False)
    if written.get("x-kubernetes-int-or-string"):
        schema["type"] = ["integer", "string"]
    elif written.get("type") in _TYPES:
        schema["type"] = [written["type"]]
    if schema.get("nullable") and "type" in schema:
        schema["type"].append("null")
    if written.get("format") in ("byte", "date-time"):
        schema["format"] = written["format"]
    for key in ("required", "x-kubernetes-list-map-keys"):
        if isinstance(names := written.get(key), list):
            schema[key] = [name for name in names if isinstance(name, str)]
    if written.get("x-kubernetes-list-type") == "set":
        schema["uniqueItems"] = True
    schema |= _children(written, is_lenient=is_lenient)
    if written.get("x-kubernetes-embedded-resource"):
        schema = _as_resource(schema) | {"required": [*schema.get("required", ()), "apiVersion", "kind"]}
    if is_lenient or not schema.get("properties"):
        schema[DROPS_UNKNOWN] = True
    return schema


def _children(written: Json, *, is_lenient: bool) -> Json:
    def converted(child: Any) -> Json:
        return _converted(child, is_lenient=is_lenient) if isinstance(child, dict) else {}

    children = {key: converted(written[key]) for key in ("items", "additionalProperties") if written.get(key)}
    if "items" in children and written.get(KEEPS_UNKNOWN):
        children["items"][KEEPS_UNKNOWN] = True
    if isinstance(fields := written.get("properties"), dict):
        children["properties"] = {key: converted(child) for key, child in fields.items()}
    if isinstance(written.get("not"), dict):
        children["not"] = converted(written["not"])
    choices = {key: dicts(written.get(key)) for key in ("allOf", "anyOf", "oneOf")}
    return children | {key: list(map(converted, each)) for key, each in choices.items() if each}


def _as_resource(schema: Json) -> Json:
    """Adds the fields that every object has. A CRD may restrict the name, and nothing else in `metadata`."""
    fields, metadata = schema.get("properties", {}), built_in().metadata
    restrictions = {"allOf": [fields["metadata"]]} if "metadata" in fields else {}
    standard = {key: {"type": "string", "minLength": 1} for key in ("apiVersion", "kind")}
    return schema | {"properties": standard | fields | {"metadata": metadata | restrictions}}
