"""Finds the pod templates in an object, and the ConfigMaps, Secrets and claims that they use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gitsync.model.kinds import CONFIG, CONFIG_MAP, CRD, PVC, SECRET, SERVICE_ACCOUNT
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig, group_kind_of

Path = tuple[str | int, ...]
CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")


def pod_specs(body: Json) -> list[tuple[Path, Json]]:
    """Finds every embedded pod spec by its shape. A bare Pod's own spec does not count."""
    if group_kind_of(body) in CONFIG or group_kind_of(body) == CRD:
        return []
    parts = ((key, value) for key, value in body.items() if key not in ("metadata", "status"))
    return [found for key, value in parts for found in _find_pod_specs(value, (key,))]


def templates(body: Json) -> dict[Path, Json]:
    """Finds each pod spec together with its metadata. A change to any of it restarts Pods."""
    found = {}
    for path, _ in pod_specs(body):
        template_path = path[:-1] if path[-1] == "spec" else path
        template: Any = body
        for key in template_path:
            template = template[key]
        found[template_path] = template
    return found


def account_of(spec: Json) -> str:
    """The name of the ServiceAccount that a Pod runs as."""
    return str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")


def mounted_config(body: Json, namespace: str) -> frozenset[Ref]:
    """The ConfigMaps and Secrets that the templates read as files or variables."""
    return frozenset(
        kind.ref(namespace, holder[key]) for _, spec in pod_specs(body) for kind, holder, key in _mounts(spec)
    )


def mounts_of(spec: Json) -> list[tuple[GroupKind, str]]:
    """The ConfigMaps and Secrets that a Pod mounts, except the CA that Kubernetes gives to every Pod."""
    found = {(kind, holder[key]) for kind, holder, key in _mounts(spec)}
    return sorted(found - {(CONFIG_MAP, "kube-root-ca.crt")})


def used_config(spec: Json, namespace: str) -> set[Ref]:
    """The ConfigMaps and Secrets that a Pod mounts, and the Secrets that the kubelet reads for it."""
    used = {kind.ref(namespace, holder[key]) for kind, holder, key in _mounts(spec)}
    names = [secret.get("name") for secret in dicts(spec.get("imagePullSecrets"))]
    for volume in dicts(spec.get("volumes")):
        for source in volume.values():
            names += [dig(source, field, "name") for field in ("secretRef", "nodePublishSecretRef")]
            names.append(dig(source, "secretName"))
    return used | {SECRET.ref(namespace, name) for name in names if isinstance(name, str)}


def used_claims(spec: Json, namespace: str) -> set[Ref]:
    names = (dig(volume, "persistentVolumeClaim", "claimName") for volume in dicts(spec.get("volumes")))
    return {PVC.ref(namespace, str(name)) for name in names if name}


def required_objects(spec: Json, namespace: str) -> set[Ref]:
    """What must exist for a Pod to start: its ConfigMaps, Secrets, claims and ServiceAccount."""
    account = SERVICE_ACCOUNT.ref(namespace, account_of(spec))
    return used_config(spec, namespace) | used_claims(spec, namespace) | {account}


def with_config_names(body: Json, namespace: str, names: Mapping[Ref, str]) -> Json:
    """A copy whose templates mount `names[ref]` in place of each ref."""
    if not names:
        return body
    renamed: Json = _unshared(body)
    for _, spec in pod_specs(renamed):
        for kind, holder, key in _mounts(spec):
            holder[key] = names.get(kind.ref(namespace, holder[key]), holder[key])
    return renamed


def _unshared(value: Any) -> Any:
    """Copies all maps and lists. Unlike deepcopy, it separates the parts that a YAML alias shares."""
    if isinstance(value, dict):
        return {key: _unshared(child) for key, child in value.items()}
    return [_unshared(child) for child in value] if isinstance(value, list) else value


def _find_pod_specs(value: Any, path: Path) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        if len(path) > 1 and dicts(value.get("containers")):
            yield path, value
            return
        for key, child in value.items():
            yield from _find_pod_specs(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _find_pod_specs(child, (*path, index))


def _mounts(spec: Json) -> list[tuple[GroupKind, Json, str]]:
    """Each reference to a ConfigMap or Secret: its kind, the map that holds the name, and the key."""
    places: list[tuple[GroupKind, Any, str]] = []
    for volume in dicts(spec.get("volumes")):
        places.append((CONFIG_MAP, volume.get("configMap"), "name"))
        places.append((SECRET, volume.get("secret"), "secretName"))
        for source in dicts(dig(volume, "projected", "sources")):
            places += [(CONFIG_MAP, source.get("configMap"), "name"), (SECRET, source.get("secret"), "name")]
    for container in (item for name in CONTAINER_LISTS for item in dicts(spec.get(name))):
        for variable in dicts(container.get("env")):
            places.append((CONFIG_MAP, dig(variable, "valueFrom", "configMapKeyRef"), "name"))
            places.append((SECRET, dig(variable, "valueFrom", "secretKeyRef"), "name"))
        for source in dicts(container.get("envFrom")):
            places.append((CONFIG_MAP, source.get("configMapRef"), "name"))
            places.append((SECRET, source.get("secretRef"), "name"))
    return [(kind, holder, key) for kind, holder, key in places if isinstance(dig(holder, key), str)]
