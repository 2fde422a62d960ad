"""Reads an API server's kinds and OpenAPI schemas, and keeps only what validation needs."""

import json
from typing import Any, NamedTuple

from gitsync.model.objects import Json
from gitsync.sandbox.api import Api

_KEPT = ("type", "enum", "required", "x-kubernetes-list-map-keys")
_FORMATS = ("byte", "date-time")
_SPECIAL: dict[str, Json] = {
    "api.resource.Quantity": {"format": "quantity"},
    "util.intstr.IntOrString": {"type": ["integer", "string"]},
    "pkg.runtime.RawExtension": {},
}


class ServedKind(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def collection(self) -> str:
        return f"{_root(self.api_version)}{'/namespaces/default' * self.namespaced}/{self.plural}"


def served_kinds(api: Api) -> list[ServedKind]:
    """The kinds that can be applied."""
    groups = _get(api, "/apis")["groups"]
    versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
    return sorted(
        ServedKind(version, each["kind"], each["name"], each["namespaced"])
        for version in versions
        for each in _get(api, _root(version))["resources"]
        if "/" not in each["name"] and "patch" in each["verbs"]
    )


def read_definitions(api: Api, kinds: list[ServedKind]) -> tuple[dict[ServedKind, str], dict[str, Json]]:
    """Returns the name of each kind's definition, and all definitions that those refer to."""
    published: dict[str, Json] = {}
    for version in dict.fromkeys(kind.api_version for kind in kinds):
        published |= _get(api, f"/openapi/v3{_root(version)}")["components"]["schemas"]
    names = {
        (f"{each['group']}/{each['version']}".lstrip("/"), each["kind"]): name
        for name, schema in published.items()
        for each in schema.get("x-kubernetes-group-version-kind", ())
    }
    definitions: dict[str, Json] = {}

    def define(name: str) -> str:
        short = ".".join(name.split(".")[-3:])
        if short not in definitions:
            definitions[short] = {}  # a definition may refer to itself
            definitions[short] = _SPECIAL[short] if short in _SPECIAL else compact(published[name])
        return short

    def compact(schema: Json) -> Json:
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            return {"$ref": define(reference.rpartition("/")[2])}
        result = {key: schema[key] for key in _KEPT if key in schema}
        if schema.get("default"):
            result["default"] = schema["default"]
        if schema.get("x-kubernetes-list-type") == "set" and "x-kubernetes-patch-strategy" not in schema:
            result["uniqueItems"] = (
                True  # gitsync removes the repeats of a list that is merged, such as finalizers
            )
        if schema.get("format") in _FORMATS:
            result["format"] = schema["format"]
        if "properties" in schema:
            fields = schema["properties"].items()
            result["properties"] = {key: compact(child) for key, child in fields}
        return result | {
            key: compact(schema[key]) for key in ("items", "additionalProperties") if key in schema
        }

    return {kind: define(names[kind.api_version, kind.kind]) for kind in kinds}, definitions


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _get(api: Api, path: str) -> Any:
    status, reply = api.request("GET", path)
    if status != 200:
        raise SystemExit(f"GET {path} gave HTTP {status}")
    return json.loads(reply) if isinstance(reply, str) else reply
