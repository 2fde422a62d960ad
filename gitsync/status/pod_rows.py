"""What an object's status says about its Pods. Pure."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from gitsync.health.fields import text
from gitsync.health.pods import MOUNTS, declared_images, running_images
from gitsync.health.rules import assess_pod
from gitsync.model.health import severity
from gitsync.model.objects import Json, Ref
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.status import PodStatus

_MOST_PODS = 50


def pod_fields(pods: Sequence[Json], namespace: str, missing: Collection[Ref] = ()) -> dict[str, Any]:
    """`running` and `pods`, from trimmed Pods."""
    judged = [(assess_pod(pod, namespace, missing), text(pod, "metadata", "name"), pod) for pod in pods]
    judged.sort(key=lambda each: (-severity(each[0].health), each[1]))
    return {
        "running": {printable(image): count for image, count in running_images(pods).items()},
        "pods": [
            PodStatus(
                name=printable(name),
                health=verdict.health,
                message=REDACTOR.text(verdict.reason) or None,
                images=[printable(image) for image in dict.fromkeys(declared_images(pod["spec"]).values())],
                uses=[printable(str(kind.ref(namespace, config))) for kind, config in pod.get(MOUNTS, ())],
            )
            for verdict, name, pod in judged[:_MOST_PODS]
        ],
    }
