"""Kubernetes objects as plain JSON, their identity, and where they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gitsync.model.decrypted import Masking

Json = dict[str, Any]
ValuePath = tuple[str | int, ...]  # the keys and list positions that lead to a value
HelmMode = Literal["install", "upgrade"]
# How an object from a chart's crds/ folder is applied. Several apps may bring it, and none deletes it.
Sharing = Literal["", "update", "create"]

# The last two are Tekton's.
_ENDINGS = (("Complete", "True"), ("Failed", "True"), ("Succeeded", "True"), ("Succeeded", "False"))


class GroupKind(NamedTuple):
    group: str
    kind: str

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def ref(self, namespace: str, name: str) -> Ref:
        return Ref(self.group, self.kind, namespace, name)


class Ref(NamedTuple):
    """An object's identity. It has no API version, so changing that is never a delete."""

    group: str
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)

    def __str__(self) -> str:
        return "/".join(part for part in (self.kind, self.namespace, self.name) if part)


class Origin(NamedTuple):
    file: str  # relative to the repository's root
    line: int  # starts at 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# Takes an object's origin, its body and a path in that body. Returns where that field is written.
FieldFinder = Callable[[Origin, Json, ValuePath], Origin]


def object_origin(origin: Origin, body: Json, path: ValuePath) -> Origin:
    """The FieldFinder for objects whose files are not at hand."""
    return origin


@dataclass(frozen=True, slots=True)
class Manifest:
    """One object as Git declares it.

    `apiVersion`, `kind` and `metadata.name` are non-empty strings. Bodies are shared, so never change one.
    """

    body: Json
    origin: Origin
    second_body: Json | None = None  # the same object from a second render, where that differs
    shared: Sharing = ""


class Skipped(NamedTuple):
    """A file, folder or document that is not applied, and the reason."""

    file: str
    reason: str


class RenderWarning(NamedTuple):
    """Something in the files that gitsync does not treat as the tool that it was written for."""

    origin: Origin
    message: str
    fix: str


@dataclass(frozen=True)
class Rendered:
    manifests: tuple[Manifest, ...]
    skipped: tuple[Skipped, ...]
    secrets: frozenset[str] = frozenset()  # decrypted values; a ConfigMap with one gets a keyed hash
    masking: Masking = field(default_factory=Masking, compare=False)  # it follows from the rest
    unknown_api: str | None = None  # an unavailable API, for which the chart may have left objects out
    helm_mode: HelmMode | None = None  # None unless the app's chart was rendered against a cluster
    chart_inputs: str = ""  # a digest of the charts and their values; empty if there is no chart
    passwords: tuple[str, ...] = field(default=(), repr=False)  # values that a chart may have hashed
    has_blind_lookup: bool = False  # the app's chart calls `lookup`, which had no cluster to read
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)  # those that it used
    chart_versions: Mapping[str, str] = field(default_factory=dict)  # what each range resolved to
    warnings: tuple[RenderWarning, ...] = ()
    left_encrypted: bool = False  # some file was not decrypted, as its objects ask
    find_field: FieldFinder = field(default=object_origin, compare=False, repr=False)


def group_kind_of(body: Json) -> GroupKind:
    return GroupKind(body["apiVersion"].rpartition("/")[0], body["kind"])


def declared_ref(body: Json, default_namespace: str = "") -> Ref:
    """Returns the identity that a manifest declares. Whether its kind is namespaced is not checked."""
    metadata = body["metadata"]
    return group_kind_of(body).ref(metadata.get("namespace") or default_namespace, metadata["name"])


def dig(value: Any, *path: str) -> Any:
    """Returns the value at `path`, or None if the object has another shape."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def dicts(value: Any) -> list[Json]:
    """Returns the maps in a list, or none if the object has another shape."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def has_ended(run: Json) -> bool:
    """Whether a Pod, a Job or a similar object has finished, successfully or not."""
    conditions = dicts(dig(run, "status", "conditions"))
    return dig(run, "status", "phase") in ("Succeeded", "Failed") or any(
        (each.get("type"), each.get("status")) in _ENDINGS for each in conditions
    )


def with_value(body: Json, path: tuple[str, ...], value: Any) -> Json:
    """Copies `body`, with `value` at `path`. Everything outside the path is shared, not copied."""
    key, rest = path[0], path[1:]
    child = body.get(key)
    return {**body, key: with_value(child if isinstance(child, dict) else {}, rest, value) if rest else value}


def without(body: Json, *path: str) -> Json:
    """Copies `body`, without the field at `path`. Everything outside the path is shared, not copied."""
    key, rest = path[0], path[1:]
    if not rest:
        return {name: value for name, value in body.items() if name != key}
    return {**body, key: without(body[key], *rest)} if isinstance(body.get(key), dict) else body


def values_in(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    """Yields `value` and every map, list and scalar in it, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from values_in(child, (*path, step))


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each scalar in a value, with the nearest key above it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value
