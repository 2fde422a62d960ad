"""Reads the server's refusals: which of them a commit itself will lift, and how to explain the rest."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError, webhook_is_down
from gitsync.model import kinds
from gitsync.model.desired import Desired
from gitsync.model.objects import GroupKind, Ref
from gitsync.model.problems import Problem

# A refusal that says this proves nothing while the commit has yet to change an object of one of these kinds.
_EXCUSES: tuple[tuple[str, Collection[GroupKind]], ...] = (
    (r"error looking up service account", {kinds.SERVICE_ACCOUNT}),
    (
        r"roles\.rbac\.authorization\.k8s\.io \S+ not found|attempting to grant RBAC",
        kinds.ROLES | kinds.BINDINGS,
    ),
    (r"(exceeded|failed) quota", {kinds.RESOURCE_QUOTA, kinds.LIMIT_RANGE}),
    (r"(minimum|maximum) \S+ usage per|limit to request ratio", {kinds.LIMIT_RANGE}),
    (r"no PriorityClass with name|RuntimeClass \S+ not found|must support resize", kinds.CLASSES),
    (r"admission webhook .* denied|AdmissionPolicy .* denied", kinds.ADMISSION),
)
_EXCLUSIVE_FIELDS = ("nodePort", "healthCheckNodePort", "clusterIP", "loadBalancerIP", "host")


def may_be_fixed_by(error: ApiError, changing: Collection[GroupKind]) -> bool:
    return any(
        re.search(pattern, error.message) and any(kind in changing for kind in lifted_by)
        for pattern, lifted_by in _EXCUSES
    )


def is_inconclusive(error: ApiError, changing: Collection[GroupKind]) -> bool:
    """Then the write is the check, and the object holds up no other."""
    not_up = webhook_is_down(error.message) or error.status == 503 or (error.transient and error.status < 408)
    return not_up or may_be_fixed_by(error, changing)


def explain(error: ApiError, desired: Desired, cluster: Cluster, leaving: Collection[Ref]) -> Problem:
    message, fix = error.message, None
    if error.schema_mismatch:
        message = re.sub(r"&value\.valueUnstructured\{Value:(.*)\}", r"\1", message)
        fix = "correct the field's name or type; `kubectl explain` lists them"
    elif error.details.get("kind") == "namespaces" and error.status == 404:
        fix = "declare the Namespace in Git, or make it the app's --namespace"
    elif any(cause.get("field", "").startswith("status.storedVersions") for cause in error.causes):
        fix = (
            "objects may still be stored in that version, so keep it with served: false and storage: false;"
            " remove it once they are migrated and it is gone from the CRD's status.storedVersions"
        )
    elif error.status == 403 and " cannot " in message:
        fix = "give gitsync's account that right"
    elif not error.transient and (rival := _rival(error, desired, cluster, leaving)):
        message += f"; {rival} has it, and is pruned only after this commit has applied"
        fix = f"remove {rival} in a commit of its own first, or delete it by hand"
    problem = desired.problem(message, fix=fix, transient=error.transient)
    return replace(problem, retry_after=error.retry_after)


def _rival(error: ApiError, desired: Desired, cluster: Cluster, leaving: Collection[Ref]) -> Ref | None:
    """The object due for pruning that holds the port, address or host which the error is about."""
    contested = {value for value in _exclusive_values(desired.body) if value in error.message}
    for ref in leaving if contested else ():
        if ref.group_kind == desired.ref.group_kind and contested & set(_exclusive_values(cluster.get(ref))):
            return ref
    return None


def _exclusive_values(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (str(value[key]) for key in _EXCLUSIVE_FIELDS if value.get(key) not in (None, "", "None"))
        value = list(value.values())
    for child in value if isinstance(value, list) else ():
        yield from _exclusive_values(child)
