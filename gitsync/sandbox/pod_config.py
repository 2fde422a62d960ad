"""Checks, as a kubelet would, that the ConfigMaps and Secrets which a Pod uses exist."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gitsync.model.objects import Json, dicts, dig

# From a kind and a name in the Pod's namespace to the object's keys, or None where it does not exist.
KeysOf = Callable[[str, str], frozenset[str] | None]


class Need(NamedTuple):
    kind: str
    name: str
    keys: tuple[str, ...] = ()


def can_mount_volumes(pod: Json, keys_of: KeysOf) -> bool:
    return not any(_error_for(need, pod, keys_of) for need in _volume_needs(pod))


def environment_error(pod: Json, container: Json, keys_of: KeysOf) -> str | None:
    errors = (_error_for(need, pod, keys_of) for need in _environment_needs(container))
    return next(filter(None, errors), None)


def _error_for(need: Need, pod: Json, keys_of: KeysOf) -> str | None:
    present = keys_of(need.kind, need.name)
    if present is None:
        return f'{need.kind.lower()} "{need.name}" not found'
    for key in need.keys:
        if key not in present:
            return f"couldn't find key {key} in {need.kind} {pod['metadata']['namespace']}/{need.name}"
    return None


def _volume_needs(pod: Json) -> Iterator[Need]:
    for volume in dicts(pod["spec"].get("volumes")):
        for source in (volume, *dicts(dig(volume, "projected", "sources"))):
            yield from _needs(source, config_map="configMap", secret="secret")


def _environment_needs(container: Json) -> Iterator[Need]:
    for source in dicts(container.get("envFrom")):
        yield from _needs(source, config_map="configMapRef", secret="secretRef")
    for variable in dicts(container.get("env")):
        yield from _needs(variable.get("valueFrom", {}), config_map="configMapKeyRef", secret="secretKeyRef")


def _needs(source: Json, *, config_map: str, secret: str) -> Iterator[Need]:
    for kind, field in (("ConfigMap", config_map), ("Secret", secret)):
        reference = source.get(field)
        if reference and not reference.get("optional"):
            keys = tuple(item["key"] for item in (reference, *dicts(reference.get("items"))) if "key" in item)
            yield Need(kind, reference.get("name") or reference.get("secretName", ""), keys)
