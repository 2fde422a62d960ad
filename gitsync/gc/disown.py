"""Disowns an object: it stops belonging to an app, and is not deleted. Users see that as `released`."""

from __future__ import annotations

from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model.annotations import APP_LABEL, ORIGIN, OWNER, PRUNE, SHARED_FIELDS
from gitsync.model.live import Live
from gitsync.model.objects import Json, Ref
from gitsync.model.pod_templates import templates
from gitsync.model.problems import Failure, Problem

# An update of the status of these workloads may change their annotations, and never changes their spec.
_WORKLOAD_GROUPS = ("apps", "batch")


def disown(cluster: Cluster, ref: Ref, live: Live, *, protect: bool) -> None:
    """Removes our label and annotations. `protect` adds one that stops a prune of its Namespace or CRD."""
    annotations: Json = dict.fromkeys((OWNER, ORIGIN, SHARED_FIELDS))
    if protect and live.policy.prune != "no":
        annotations[PRUNE] = "false"
    patch = {"metadata": {"uid": live.uid, "labels": {APP_LABEL: None}, "annotations": annotations}}
    if ref.group_kind.group in _WORKLOAD_GROUPS and _admission_changes_template(cluster, ref, patch):
        _patch_through_status(cluster, ref, patch)
    else:
        cluster.merge_patch(ref, patch)


def _admission_changes_template(cluster: Cluster, ref: Ref, patch: Json) -> bool:
    """Dry-runs the patch. A webhook that is newer than the workload can change its template."""
    if (before := cluster.get(ref)) is None:
        return False
    try:
        after = cluster.merge_patch(ref, patch, dry_run=True, metadata_only=False)
    except ApiError as error:
        if any(cause.get("field") == "spec.template" for cause in error.causes):  # a Job's is immutable
            return True
        raise
    return templates(after) != templates(before)


def _patch_through_status(cluster: Cluster, ref: Ref, patch: Json) -> None:
    """Patches through /status, which leaves the template alone. Our label may stay, with no effect."""
    try:
        cluster.merge_patch(ref, patch, subresource="status")
    except ApiError as error:
        if error.status != 403:
            raise
        cause = "it cannot be released, since admission would change its pod template"
        fix = "let gitsync's account patch its status subresource, or exempt it from the mutating webhook"
        raise Failure(Problem(cause, fix, ref=ref)) from None
