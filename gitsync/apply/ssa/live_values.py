"""Merge rules under which the cluster's value wins over Git's."""

from __future__ import annotations

from collections.abc import Callable

from gitsync.apply.ssa.managed_fields import our_paths
from gitsync.apply.ssa.random_values import with_settled_values
from gitsync.model.annotations import APP_LABEL, LAST_APPLIED, ORIGIN, OWNER
from gitsync.model.desired import Desired
from gitsync.model.field_paths import EVERY_ITEM, FieldPath, Item, parse_path, with_live_value
from gitsync.model.objects import Json, Ref, dig, with_value, without
from gitsync.model.pod_templates import CONTAINER_LISTS, pod_specs

ScaleKey = tuple[str, str, str]
_REPLICAS = ("spec", "replicas")


def scale_key(ref: Ref) -> ScaleKey:
    # No group: an autoscaler's reference often lacks one, or has an outdated one.
    return ref.kind, ref.namespace, ref.name


def autoscaler_target(autoscaler: Json, namespace: str, reference: str = "scaleTargetRef") -> ScaleKey:
    target = dig(autoscaler, "spec", reference)
    return str(dig(target, "kind") or "Deployment"), namespace, str(dig(target, "name"))


def keep_live_values(desired: Desired, live: Json, has_autoscaler: Callable[[], bool]) -> tuple[Json, bool]:
    """The body to apply, and whether it holds values that are right only for this version of `live`."""
    body = with_settled_values(desired.body, live, desired.random_fields)
    paths: list[FieldPath] = [parse_path(path) for path in desired.policy.ignore_fields]
    if desired.policy.keep_resources:
        for spec_path, _ in pod_specs(body):
            prefix = tuple(step if isinstance(step, str) else Item("", str(step)) for step in spec_path)
            paths += [(*prefix, containers, EVERY_ITEM, "resources") for containers in CONTAINER_LISTS]
    if _live_count_holds(desired, live, has_autoscaler):
        # The server resets a field that its only owner leaves out, and leaves others' fields alone.
        if ("f:spec", "f:replicas") in our_paths(live):
            paths.append(_REPLICAS)
        else:
            body = without(body, *_REPLICAS)
    for path in paths:
        body = with_live_value(body, live, path)
    if any(path[0] == "metadata" for path in paths):
        body = _with_marks_of(desired.body, body)
    return body, bool(paths or desired.random_fields)


def _with_marks_of(ours: Json, body: Json) -> Json:
    """Without them the object would be neither watched nor pruned."""
    for field, key in (("labels", APP_LABEL), ("annotations", OWNER), ("annotations", ORIGIN)):
        body = with_value(body, ("metadata", field, key), ours["metadata"][field][key])
    return without(body, "metadata", "annotations", LAST_APPLIED)


def _live_count_holds(desired: Desired, live: Json, has_autoscaler: Callable[[], bool]) -> bool:
    in_git, in_cluster = dig(desired.body, *_REPLICAS), dig(live, *_REPLICAS)
    if in_cluster is None:
        return False
    if in_git is None:
        # Where nothing scales the kind, `replicas` is a field like any other.
        return desired.ref.group in ("", "apps") or desired.autoscaled or has_autoscaler()
    return desired.autoscaled or desired.policy.keep_replicas or has_autoscaler()
