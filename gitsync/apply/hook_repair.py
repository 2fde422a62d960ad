"""Recreates a missing hook, such as a Secret, if an ordinary workload cannot start without it."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from gitsync.apply.applier import WhyLeaveDrift
from gitsync.apply.hooks import hook_entry
from gitsync.apply.ssa.drift import Drift
from gitsync.apply.ssa.dry_run import dry_run
from gitsync.apply.ssa.errors import explain
from gitsync.apply.steps import HOOK_NOTE, NEEDS_SYNC
from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.desired import Desired, DesiredSet
from gitsync.model.objects import Ref
from gitsync.model.pod_templates import pod_specs, required_objects
from gitsync.model.problems import Failure
from gitsync.model.record import provenance_of
from gitsync.model.report import Change, Note, OnChange
from gitsync.store.record import Record

_NAMED_BY_PODS = kinds.CONFIG | {kinds.SERVICE_ACCOUNT, kinds.PVC}


def repair_hooks(
    record: Record,
    cluster: Cluster,
    desired: DesiredSet,
    refs: Collection[Ref],
    on_change: OnChange,
    why_leave_drift: WhyLeaveDrift,
    *,
    is_repair: bool,
) -> dict[Ref, Note]:
    """Creates the missing objects among `refs` that a hook made and a workload needs."""
    run, notes = record.inventory.run, dict[Ref, Note]()
    if is_repair:  # no watch reports the loss of a hook that gitsync never ran
        refs = {*refs, *_required_by(desired[ref] for ref in refs if ref in desired)}
    for hook in _needed_hooks(desired, refs):
        exists = cluster.get(hook.ref, metadata_only=True) is not None
        if is_repair and run and not run.failed:  # the release may be about to create it
            notes |= {} if exists else {hook.ref: NEEDS_SYNC}
        elif note := not exists and why_leave_drift(hook.ref, Drift()):
            notes[hook.ref] = note
        else:
            notes[hook.ref] = HOOK_NOTE
            if not exists:
                _create(record, cluster, hook, on_change)
    return notes


def _needed_hooks(desired: DesiredSet, among: Collection[Ref]) -> list[Desired]:
    """Returns the hooks that stay once they have run, and that a Pod of the app names."""
    hooks = [
        item
        for ref in among
        if ref.group_kind in _NAMED_BY_PODS
        and (item := desired.get(ref))
        and item.is_hook
        and item.policy.hook
        and "succeeded" not in item.policy.hook.delete_when
    ]
    workloads = (item for item in desired.values() if not item.is_hook and item.policy.mode != "ignore")
    required = _required_by(workloads) if hooks else set()
    return [hook for hook in hooks if hook.ref in required]


def _required_by(items: Iterable[Desired]) -> set[Ref]:
    """Returns the objects that the Pods of these workloads cannot start without."""
    specs = ((spec, item.ref.namespace) for item in items for _, spec in pod_specs(item.body))
    return {ref for spec, namespace in specs for ref in required_objects(spec, namespace)}


def _create(record: Record, cluster: Cluster, hook: Desired, on_change: OnChange) -> None:
    ref, entry = hook.ref, record.inventory.entries.get(hook.ref)
    # With no entry, the hook ran before the app was adopted.
    provenance = provenance_of(entry, is_foreign=entry is None, may_exist=False)
    record.update({ref: hook_entry(hook, "", provenance)})
    try:
        live = cluster.apply(ref, dry_run(cluster, ref, hook.body, None).body, metadata_only=True)
    except ApiError as error:
        raise Failure(explain(error, hook, cluster, ())) from None
    record.update({ref: hook_entry(hook, live["metadata"]["uid"], provenance)})
    on_change(Change("repaired", ref, "a hook that a workload needs was missing"))
