"""Finds the Pods that run a workload's current template. Only those can make it Degraded."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Sequence
from typing import Any

from gitsync.health.fields import condition, number, text
from gitsync.health.pods import (
    DEPLOYMENT_HASH,
    ROLLOUT_HASH,
    containers,
    declared_images,
    label,
    volume_config,
)
from gitsync.model.objects import Json, dig

CONTROLLER_HASH = "controller-revision-hash"
DAEMON_POD_GENERATION = "pod-template-generation"
DAEMON_SET_GENERATION = "deprecated.daemonset.template.generation"
REVISION_LABELS = (DEPLOYMENT_HASH, ROLLOUT_HASH, CONTROLLER_HASH, DAEMON_POD_GENERATION)
# A trimmed pod spec holds its checksum under this key, in place of the fields that went into it.
CHECKSUM = "gitsync.io/checksum"
_CHECKSUMMED = ("name", "image", "command", "args", "env", "envFrom", "livenessProbe", "startupProbe")
_NAMED_REPLICA_SET = re.compile(r'(?:ReplicaSet|replica set) "[^"]+-([^"-]+)"')


def checksum(spec: Any) -> int:
    """A checksum of the fields that a fix usually changes and that a Pod copies from its template."""
    if isinstance(stored := dig(spec, CHECKSUM), int):
        return stored
    parts = [[*map(each.get, _CHECKSUMMED), dig(each, "resources", "limits")] for each in containers(spec)]
    return zlib.crc32(json.dumps([parts, list(volume_config(spec))], sort_keys=True, default=str).encode())


def template_of(body: Json) -> Any:
    """The pod spec of a workload."""
    in_job_template = dig(body, "spec", "jobTemplate", "spec", "template", "spec")
    return in_job_template or dig(body, "spec", "template", "spec")


def with_same_images(body: Json, pods: Sequence[Json]) -> list[Json]:
    """The Pods that have the template's images. Injected sidecars are ignored."""
    wanted = declared_images(template_of(body)).items()
    return [pod for pod in pods if wanted and wanted <= declared_images(dig(pod, "spec")).items()]


def with_same_checksum(body: Json, pods: Sequence[Json]) -> list[Json]:
    """The Pods that match the template's checksum. There are none if a webhook changes every Pod."""
    wanted = checksum(template_of(body))
    return [pod for pod in with_same_images(body, pods) if checksum(dig(pod, "spec")) == wanted]


def of_deployment(body: Json, pods: Sequence[Json]) -> list[Json]:
    if not number(body, "status", "updatedReplicas"):
        return []
    if (named := _named_revision(body)) and not has_outdated_progress(body, pods):
        return _labelled(pods, DEPLOYMENT_HASH, named)
    revisions = _likeliest_revisions(body, pods)
    if not revisions and number(body, "status", "updatedReplicas") >= number(body, "status", "replicas"):
        revisions = {label(pod, DEPLOYMENT_HASH) for pod in pods}
    return _labelled(pods, DEPLOYMENT_HASH, *revisions) if len(revisions) == 1 else []


def has_outdated_progress(deployment: Json, pods: Sequence[Json]) -> bool:
    """Whether the Progressing condition still describes the bad ReplicaSet, as it can after a revert."""
    named = _named_revision(deployment)
    if not named or not _labelled(pods, DEPLOYMENT_HASH, named):
        return False
    if not number(deployment, "status", "updatedReplicas"):
        return True
    likeliest = _likeliest_revisions(deployment, pods)
    return bool(likeliest) and named not in likeliest


def of_stateful_set(body: Json, pods: Sequence[Json]) -> list[Json]:
    revision = text(body, "status", "updateRevision")
    if revision and any(label(pod, CONTROLLER_HASH) for pod in pods):
        return _labelled(pods, CONTROLLER_HASH, revision)
    return with_same_images(body, pods)


def of_daemon_set(body: Json, pods: Sequence[Json]) -> list[Json]:
    generation = text(body, "metadata", "annotations", DAEMON_SET_GENERATION)
    if generation and (newest := _labelled(pods, DAEMON_POD_GENERATION, generation)):
        # After a revert, Pods that were never replaced have an old generation and the right hash.
        hashes = {label(pod, CONTROLLER_HASH) for pod in newest} - {""}
        return _labelled(pods, CONTROLLER_HASH, *hashes) or newest
    if not number(body, "status", "updatedNumberScheduled"):
        return []
    return with_same_checksum(body, pods) if generation else with_same_images(body, pods)


def of_replica_set(body: Json, pods: Sequence[Json]) -> list[Json]:
    """Compares the Pods with the template, since a ReplicaSet keeps them when its template changes."""
    is_unchanged = number(body, "metadata", "generation") <= 1
    return list(pods) if is_unchanged else with_same_checksum(body, pods)


def of_custom_kind(body: Json, pods: Sequence[Json]) -> list[Json]:
    if revision := text(body, "status", "currentPodHash"):
        return _labelled(pods, ROLLOUT_HASH, revision)
    return with_same_checksum(body, pods)


def _named_revision(deployment: Json) -> str:
    """Reads the newest ReplicaSet's hash from the one message in which a Deployment names it."""
    named = _NAMED_REPLICA_SET.search(text(condition(deployment, "Progressing"), "message"))
    return named[1] if named else ""


def _likeliest_revisions(deployment: Json, pods: Sequence[Json]) -> set[str]:
    alike = with_same_checksum(deployment, pods) or with_same_images(deployment, pods)
    return {label(pod, DEPLOYMENT_HASH) for pod in alike}


def _labelled(pods: Sequence[Json], name: str, *values: str) -> list[Json]:
    return [pod for pod in pods if label(pod, name) in values]
