"""Finds the schema of an object's kind: in the CRDs that were given, or else among the built-in kinds."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from gitsync.apply.declare import defined_kind, served_versions
from gitsync.check.built_in import built_in
from gitsync.check.crds import schema_of
from gitsync.check.violations import Violation, nearest
from gitsync.model.objects import GroupKind, Json, group_kind_of
from gitsync.render.context import Capabilities


class KindSchema(NamedTuple):
    schema: Json
    is_built_in: bool


class KnownKinds:
    def __init__(self, crds: Iterable[Json]) -> None:
        """If two CRDs define one kind, the later one is used."""
        self.crds = {defined_kind(crd): crd for crd in crds}
        self._custom_schema = cache(lambda kind, version: schema_of(self.crds[kind], version))

    def schema(self, body: Json) -> KindSchema | None:
        kind, api_version = group_kind_of(body), body["apiVersion"]
        if kind in self.crds:
            schema = self._custom_schema(kind, api_version.rpartition("/")[2])
            return KindSchema(schema, False) if schema else None
        found = built_in().kinds.get(kind, {}).get(api_version)
        return KindSchema(found.schema, True) if found else None

    def why_unknown(self, body: Json) -> Violation | None:
        """Explains why no cluster of this version serves the object's type. A CRD elsewhere cannot add it."""
        kind, api_version, known = group_kind_of(body), body["apiVersion"], built_in()
        if kind in self.crds or api_version in known.kinds.get(kind, ()):
            return None
        # A CRD's group must have a dot.
        if "." in kind.group and all(kind.group != other.group for other in known.kinds):
            return None
        message = f"Kubernetes {known.version} has no kind {kind.kind} in {api_version}"
        meant = self._most_like(kind)
        if meant is None:
            return Violation(("kind",), message, "correct kind and apiVersion", "kind")
        return Violation(*self._correction(body, meant, message), "kind")

    def likely_mistake(self, body: Json) -> Violation | None:
        """For a kind with no schema: a known kind that is nearly the same."""
        kind = group_kind_of(body)
        meant = self._most_like(kind)
        if meant is None or meant == kind or not nearest(kind.group, [meant.group], cutoff=0.9):
            return None
        if not nearest(kind.kind, [meant.kind], cutoff=0.85):
            return None
        return Violation(*self._correction(body, meant, f"no CRD defines {kind}, but {meant} exists"), "kind")

    def capabilities(self) -> Capabilities:
        """What a chart sees in a cluster that has the default APIs and these CRDs."""
        served = [(api, kind.kind) for kind in (*built_in().kinds, *self.crds) for api in self._apis(kind)]
        names = {name for api, kind in served for name in (api, f"{api}/{kind}")}
        return Capabilities(f"v{built_in().version}", tuple(sorted(names)))

    def _apis(self, kind: GroupKind) -> list[str]:
        if kind in self.crds:
            return [f"{kind.group}/{version}" for version in served_versions(self.crds[kind])]
        return built_in().default_apis(kind)

    def _most_like(self, kind: GroupKind) -> GroupKind | None:
        every = [*built_in().kinds, *self.crds]
        name = nearest(kind.kind, (other.kind for other in every), cutoff=0.8)
        named = [other for other in every if other.kind == name]
        return max(named, key=lambda other: other.group == kind.group, default=None)

    def _correction(self, body: Json, meant: GroupKind, message: str) -> tuple[tuple[str], str, str]:
        apis = self._apis(meant) or list(built_in().kinds.get(meant, ()))
        wrong = {"kind": meant.kind} if meant.kind != body["kind"] else {}
        if apis and body["apiVersion"] not in apis:
            wrong = {"apiVersion": apis[0]} | wrong
        fix = "write " + " and ".join(f"{key}: {value}" for key, value in wrong.items())
        return (next(iter(wrong), "kind"),), message, fix
