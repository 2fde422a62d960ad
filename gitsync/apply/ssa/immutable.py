"""Finds changes to immutable fields, and decides whether the object may be deleted and created again."""

from __future__ import annotations

import re
from typing import Any

from gitsync.apply.ssa.kubectl_compat import retry_without_nulls
from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.annotations import REPLACE
from gitsync.model.desired import Desired
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig

# Only the text of the error distinguishes these from other invalid values.
_IMMUTABLE = re.compile(
    r"immutable|may not change once set|cannot change roleRef|updates to .* are forbidden"
    r"|pod updates may not|may not be changed in an update"
)
# In the spec of these kinds, only these fields can change. For some, the error names only `spec`.
_MUTABLE_IN_SPEC = {
    kinds.STATEFUL_SET: {"replicas", "ordinals", "template", "updateStrategy", "minReadySeconds"}
    | {"revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy"},
    kinds.PVC: {"resources", "volumeAttributesClassName"},
    kinds.PV: {"capacity", "accessModes", "persistentVolumeReclaimPolicy", "mountOptions"},
    kinds.JOB: {"parallelism", "suspend", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished"},
}
_REPLACED_BY_DEFAULT = kinds.BINDINGS | {kinds.JOB}


def is_immutable_in_spec(kind: GroupKind, field: str) -> bool:
    return kind in _MUTABLE_IN_SPEC and field not in _MUTABLE_IN_SPEC[kind]


def refused_fields(error: ApiError, ref: Ref, body: Json, live: Json) -> list[str]:
    """The immutable fields that made the server refuse `body`."""
    fields: list[str] = []
    for cause in error.causes if error.status == 422 else ():
        # The reason follows the value, which is the user's text and may hold any word.
        reason = re.sub(r'^Invalid value: (\{.*\}|\[.*\]|"(\\.|[^"\\])*")', "", cause.get("message", ""))
        if _IMMUTABLE.search(reason):
            field = cause.get("field", "")
            fields += (field == "spec" and _differing_spec_fields(ref, body, live)) or [field]
    return list(dict.fromkeys(fields))


def stops_being_headless(ref: Ref, body: Json, live: Json) -> bool:
    """Whether Git removes `clusterIP: None` from a Service. The server would silently ignore that."""
    spec = body.get("spec")
    return (
        ref.group_kind == kinds.SERVICE
        and dig(live, "spec", "clusterIP") == "None"
        and not (dig(spec, "clusterIP") or dig(spec, "clusterIPs") or dig(spec, "type") == "ExternalName")
    )


def why_not_replaced(desired: Desired, live: Json) -> str | None:
    """Returns the fix to suggest if the object must not be replaced, and otherwise None."""
    kind, allowed = desired.ref.group_kind, desired.policy.replace
    if kind in kinds.HOLD_DATA:
        return f"revert the change, or use a new name: a {kind.kind} is never replaced"
    if allowed is None:
        allowed = kind in _REPLACED_BY_DEFAULT or (kind in kinds.CONFIG and live.get("immutable") is True)
    return None if allowed else f'revert the change, or annotate it {REPLACE}: "true" to delete and create it'


def check_as_new(cluster: Cluster, ref: Ref, body: Json, live: Json) -> Json:
    """Checks that the server would create `body` once `live` is deleted. Returns the body to write."""

    def attempt(body: Json) -> Json:
        try:
            cluster.create(ref, _without_ports_of(live, body), dry_run=True)
        except ApiError as error:
            # The name is checked last, and the quota that the old object takes up is freed with it.
            if error.status != 409 and "exceeded quota" not in error.message:
                raise
        return body

    return retry_without_nulls(attempt, body)


def _without_ports_of(live: Json, body: Json) -> Json:
    if body["kind"] != kinds.SERVICE.kind or not isinstance(spec := body.get("spec"), dict):
        return body
    held = [port.get("nodePort") for port in dicts(dig(live, "spec", "ports"))]
    held.append(dig(live, "spec", "healthCheckNodePort"))

    def freed(holder: Json, field: str) -> Json:
        return {key: value for key, value in holder.items() if key != field or value not in held}

    ports = [freed(port, "nodePort") for port in dicts(spec.get("ports"))]
    return {**body, "spec": {**freed(spec, "healthCheckNodePort"), "ports": ports}}


def _differing_spec_fields(ref: Ref, body: Json, live: Json) -> list[str]:
    mutable = _MUTABLE_IN_SPEC.get(ref.group_kind, set())
    return [
        f"spec.{key}"
        for key, value in body.get("spec", {}).items()
        if key not in mutable and not _within(value, dig(live, "spec", key))
    ]


def _within(ours: Any, live: Any) -> bool:
    """Whether the two are equal, apart from the fields that the server has filled in."""
    if isinstance(ours, dict):
        return all(_within(value, dig(live, key)) for key, value in ours.items())
    if isinstance(ours, list) and isinstance(live, list):
        return len(ours) == len(live) and all(map(_within, ours, live))
    return ours is None or bool(ours == live)
