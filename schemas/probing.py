"""Finds out by dry runs which `required` and `enum` rules the API server enforces.

The published rules come from comments in the Go source, and the server accepts many objects that break them.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from gitsync.model.objects import Json, ValuePath
from gitsync.sandbox.api import Api
from schemas.openapi import ServedKind

# The server requires these, although the schemas do not say so.
_ALSO_REQUIRED = {"core.v1.Container": ["image"]}
_SAMPLES = {"string": "a", "integer": 1, "number": 1, "boolean": True}
_FORMAT_SAMPLES = {"quantity": "1", "byte": "YQ==", "date-time": "2020-01-01T00:00:00.000000Z"}


class Place(NamedTuple):
    kind: ServedKind
    path: ValuePath


class Prober:
    def __init__(self, api: Api, roots: dict[ServedKind, str], definitions: dict[str, Json]) -> None:
        self._api = api
        self._definitions = definitions
        self._places: dict[str, list[Place]] = defaultdict(list)
        for kind, name in roots.items():
            for found, path in self._reachable_from(name):
                self._places[found].append(Place(kind, path))

    def keep_enforced_rules(self) -> None:
        """Removes each rule from the definitions whose breach the server accepts in every kind."""
        for name, fields in _ALSO_REQUIRED.items():
            self._definitions[name]["required"] += fields
        required = {name: list(self._required_in(name)) for name in self._definitions}
        for name, definition in self._definitions.items():
            for field, schema in definition.get("properties", {}).items():
                if "enum" in schema.get("items", schema) and not self._enforces_enum(name, field):
                    del schema.get("items", schema)["enum"]
        for name, definition in self._definitions.items():
            definition.pop("required", None)
            definition |= {"required": required[name]} if required[name] else {}

    def _required_in(self, name: str) -> Iterator[str]:
        definition = self._definitions[name]
        valid = self._sample(definition) if "properties" in definition else {}
        for field in valid:
            broken = {key: value for key, value in valid.items() if key != field}
            if self._is_refused(name, field, valid, broken):
                yield field

    def _enforces_enum(self, name: str, field: str) -> bool:
        definition = self._definitions[name]
        sample = self._sample(definition["properties"][field])
        valid = self._sample(definition) | {field: sample}
        broken = valid | {field: ["Bogus"] if isinstance(sample, list) else "Bogus"}
        return self._is_refused(name, field, valid, broken)

    def _is_refused(self, name: str, field: str, valid: Json, broken: Json) -> bool:
        """Whether `broken` adds an error about the field. The rest of the object need not be valid."""
        for place in self._places[name]:
            before, parent = self._errors(place, valid), place.path[-1:]
            for about, message in self._errors(place, broken):
                steps = tuple(
                    field if step.lower() == field.lower() else step for step in re.findall(r"\w+", about)
                )
                if steps[-1:] == (field,) and message.startswith("Required value"):
                    return True
                is_named = field in steps or f"`{field}`" in message or steps[-1:] == parent
                if is_named and (about, message) not in before:
                    return True
        return False

    def _errors(self, place: Place, value: Any) -> set[tuple[str, str]]:
        for step in reversed(place.path):
            value = {step: value} if isinstance(step, str) else [value]
        metadata = value.get("metadata", {}) | {"name": "probe"}
        body = value | {"apiVersion": place.kind.api_version, "kind": place.kind.kind, "metadata": metadata}
        status, reply = self._api.request("POST", f"{place.kind.collection}?dryRun=All", body)
        causes = reply.get("details", {}).get("causes", ()) if status == 422 else ()
        return {(cause.get("field", ""), cause["message"]) for cause in causes}

    def _sample(self, schema: Json) -> Any:
        """The smallest value that the published schema allows."""
        schema = self._resolved(schema)
        if "enum" in schema:
            return schema["enum"][0]
        if "format" in schema:
            return _FORMAT_SAMPLES[schema["format"]]
        if "items" in schema:
            return [self._sample(schema["items"])]
        if schema.get("type", "object") == "object":
            fields, needed = schema.get("properties", {}), schema.get("required", [])
            # Go reads a missing `spec` as an empty one, which may lack required fields.
            if "spec" in fields and "required" in self._resolved(fields["spec"]):
                needed = [*needed, "spec"]
            return {field: self._sample(fields[field]) for field in needed}
        return _SAMPLES.get(str(schema["type"]), 1)

    def _resolved(self, schema: Json) -> Json:
        return self._definitions[schema["$ref"]] if "$ref" in schema else schema

    def _reachable_from(self, root: str) -> Iterator[tuple[str, ValuePath]]:
        """Yields each definition that a kind uses, with its shortest path. A status is never applied."""
        pending: deque[tuple[Json, ValuePath]] = deque([({"$ref": root}, ())])
        seen = set()
        while pending:
            schema, path = pending.popleft()
            if name := schema.get("$ref"):
                if name in seen:
                    continue
                seen.add(name)
                yield name, path
            schema = self._resolved(schema)
            fields = schema.get("properties", {}).items()
            pending += ((child, (*path, key)) for key, child in fields if key != "status")
            if "items" in schema:
                pending.append((schema["items"], (*path, 0)))
