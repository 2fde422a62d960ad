"""The kinds and schemas of one Kubernetes version. `make schemas` generates their file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gitsync.model.objects import GroupKind, Json, Ref

SCHEMA_FILE = Path(__file__).with_name("kubernetes.json")


@dataclass(frozen=True)
class BuiltInKind:
    schema: Json
    namespaced: bool
    is_on: bool  # a cluster serves it by default


@dataclass(frozen=True)
class BuiltIn:
    version: str
    kinds: dict[GroupKind, dict[str, BuiltInKind]]  # by apiVersion
    metadata: Json  # the schema of any object's metadata

    def examples(self) -> list[Ref]:
        """One identity of each kind, which shows whether the kind is namespaced."""
        return [
            kind.ref("default" if each.namespaced else "", "")
            for kind, versions in self.kinds.items()
            for each in versions.values()
        ]

    def default_apis(self, kind: GroupKind) -> list[str]:
        """The values of `apiVersion` in which a cluster serves the kind by default, newest first."""
        return sorted((api for api, each in self.kinds[kind].items() if each.is_on), reverse=True)


@cache
def built_in() -> BuiltIn:
    content = json.loads(SCHEMA_FILE.read_bytes())
    definitions = content["definitions"]

    def linked(schema: Json) -> Json:
        """Replaces each reference with the definition itself, which validates much faster."""
        if "$ref" in schema:
            return definitions[schema["$ref"]]  # type: ignore[no-any-return]
        schema |= {key: linked(schema[key]) for key in ("items", "additionalProperties") if key in schema}
        if fields := schema.get("properties"):
            schema["properties"] = {key: linked(child) for key, child in fields.items()}
        return schema

    for definition in definitions.values():
        linked(definition)
    kinds: dict[GroupKind, dict[str, BuiltInKind]] = {}
    for name, each in content["kinds"].items():
        api_version, _, kind = name.rpartition("/")
        versions = kinds.setdefault(GroupKind(api_version.rpartition("/")[0], kind), {})
        versions[api_version] = BuiltInKind(definitions[each["schema"]], each["namespaced"], each["on"])
    return BuiltIn(content["version"], kinds, definitions["meta.v1.ObjectMeta"])
