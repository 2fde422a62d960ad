"""Reads a Pod: its owners, its images, and the volumes that it waits for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gitsync.health.fields import is_deleting, text
from gitsync.model.kinds import CONFIG_MAP, SECRET
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig, has_ended

DEPLOYMENT_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"
MOUNTS = "gitsync.io/mounts"  # where a trimmed Pod lists the ConfigMaps and Secrets that it mounts
CONTAINER_LISTS = ("initContainers", "containers")
STATUS_LISTS = ("initContainerStatuses", "containerStatuses")
# With init containers, the kubelet says PodInitializing where it would say ContainerCreating.
BEING_CREATED = ("ContainerCreating", "PodInitializing")
# The suffix counts minutes since 1970. A date such as 20260131 is too small to be one.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[5-9]|[3-9]\d)\d{6}")


def workloads_of(pod: Json) -> list[tuple[str, str]]:
    """The kind and name of an untrimmed Pod's controller, and then of that controller's owner."""
    owners = dicts(dig(pod, "metadata", "ownerReferences"))
    owner = next((each for each in owners if each.get("controller") is True), {})
    kind, name = text(owner, "kind"), text(owner, "name")
    if not (kind and name):
        return []
    found = [(kind, name)]
    if kind == "ReplicaSet":
        for parent, hash_label in (("Deployment", DEPLOYMENT_HASH), ("Rollout", ROLLOUT_HASH)):
            suffix = f"-{label(pod, hash_label)}"
            if suffix != "-" and name.endswith(suffix):
                found.append((parent, name.removesuffix(suffix)))
    elif kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(name)):
        found.append(("CronJob", scheduled[1]))
    return found


def running_images(pods: Iterable[Json]) -> dict[str, int]:
    """How many running Pods run each image."""
    running = [pod for pod in pods if phase(pod) == "Running"]
    declared = [declared_images(dig(pod, "spec")) for pod in running]
    # A Pod whose image was just patched has lost the old spelling, which its siblings still have.
    spellings = {parse_image(image): image for images in declared for image in images.values()}
    counts: Counter[str] = Counter()
    for pod, images in zip(running, declared, strict=True):
        in_pod = set()
        for status in container_statuses(pod):
            if isinstance(dig(status, "state", "running"), dict):
                wanted, reported = images.get(text(status, "name"), ""), text(status, "image")
                is_same = wanted and is_same_image(wanted, reported, text(status, "imageID"))
                in_pod.add(wanted if is_same else spellings.get(parse_image(reported), reported))
        counts.update(in_pod - {""})
    return dict(sorted(counts.items()))


def awaited_config(pod: Json, namespace: str) -> set[Ref]:
    """The ConfigMaps and Secrets that the volumes of a Pod need, if that Pod has not started yet."""
    return {kind.ref(namespace, name) for kind, name in awaited_volumes(pod)}


def awaited_volumes(pod: Json) -> list[tuple[GroupKind, str]]:
    reasons = [text(status, "state", "waiting", "reason") for status in container_statuses(pod)]
    is_being_created = bool(reasons) and all(reason in BEING_CREATED for reason in reasons)
    if not is_being_created or not text(pod, "spec", "nodeName") or is_deleting(pod) or has_ended(pod):
        return []
    return [(kind, name) for kind, name, is_optional in volume_config(dig(pod, "spec")) if not is_optional]


def volume_config(spec: object) -> Iterator[tuple[GroupKind, str, bool]]:
    """Each ConfigMap and Secret that the volumes name, and whether it is optional."""
    for volume in dicts(dig(spec, "volumes")):
        if text(volume, "name").startswith("kube-api-access-"):
            continue  # Kubernetes adds it to every Pod, and provides what it names
        for source in (volume, *dicts(dig(volume, "projected", "sources"))):
            for kind, field in ((CONFIG_MAP, "configMap"), (SECRET, "secret")):
                if name := text(source, field, "name") or text(source, field, "secretName"):
                    yield kind, name, dig(source, field, "optional") is True


def containers(spec: object) -> list[Json]:
    return [container for field in CONTAINER_LISTS for container in dicts(dig(spec, field))]


def declared_images(spec: object) -> dict[str, str]:
    return {text(container, "name"): text(container, "image") for container in containers(spec)}


def container_statuses(pod: Json) -> list[Json]:
    return [status for field in STATUS_LISTS for status in dicts(dig(pod, "status", field))]


def label(pod: Json, name: str) -> str:
    return text(pod, "metadata", "labels", name)


def phase(pod: Json) -> str:
    return text(pod, "status", "phase")


class Image(NamedTuple):
    repository: str
    tag: str
    digest: str


def parse_image(spelling: str) -> Image:
    """Splits an image name, and drops the parts that a runtime adds by default."""
    name, _, digest = spelling.partition("@")
    folder, slash, last = name.rpartition("/")
    base, _, tag = last.partition(":")
    repository = f"{folder}{slash}{base}".removeprefix("index.docker.io/").removeprefix("docker.io/")
    return Image(repository.removeprefix("library/"), tag or ("" if digest else "latest"), digest)


def is_same_image(declared: str, reported: str, image_id: str) -> bool:
    """Whether the runtime's name for an image is only another spelling of the declared one."""
    if not reported or reported.startswith("sha256:"):
        return True
    wanted, running = parse_image(declared), parse_image(reported)
    if wanted.digest and (running_digest := running.digest or image_id.partition("@")[2]):
        return wanted.digest == running_digest or (wanted[:2] == running[:2] and not running.digest)
    # CRI-O completes a short name with whichever registry had it.
    is_same_repository = f"/{running.repository}".endswith(f"/{wanted.repository}")
    return is_same_repository and (wanted.tag == running.tag or not (wanted.tag and running.tag))
