"""Asks the server what an apply would do, with the detours that some valid manifests need."""

from __future__ import annotations

from typing import NamedTuple

from gitsync.apply.ssa import repeats, versions
from gitsync.apply.ssa.managed_fields import entries_of, with_entries
from gitsync.apply.ssa.nulls import dropping_refused_nulls, without_misread_nulls
from gitsync.apply.ssa.patches import dry_run_patch, patch_between
from gitsync.cluster.client import Cluster, version_of
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, Ref, dig, with_value
from gitsync.model.pod_templates import pod_specs

_STRATEGY_FIELDS = {kinds.DEPLOYMENT: "strategy", kinds.STATEFUL_SET: "updateStrategy"}


class DryRun(NamedTuple):
    body: Json  # what to write
    result: Json
    entries: list[Json] | None = None  # the managedFields that the object needs before the apply
    needs_patch: bool = False  # only a patch can give the object that result


def dry_run(cluster: Cluster, ref: Ref, body: Json, live: Json | None) -> DryRun:
    def attempt(body: Json) -> DryRun:
        if live:
            return _dry_run_update(cluster, ref, body, live)
        if repeats.repeated_paths(body):
            return DryRun(body, cluster.create(ref, body, dry_run=True))
        return DryRun(body, cluster.apply(ref, body, dry_run=True, metadata_only=True))

    return dropping_refused_nulls(attempt, as_sent(ref, body, live))


def as_sent(ref: Ref, body: Json, live: Json | None) -> Json:
    """The changes to a manifest that need no answer from the server. Digests are taken before them."""
    body = without_misread_nulls(_with_both_account_fields(ref, body), live)
    return repeats.without_needless_repeats(body, live)


def create(cluster: Cluster, ref: Ref, body: Json, *, metadata_only: bool = False) -> Json:
    """Writes the checked body of an object that does not exist yet."""
    if repeats.repeated_paths(body):
        metadata = cluster.create(ref, body)["metadata"]
        # The creation owns the server's defaults too, which a later apply could then never reset.
        entries = [repeats.entry_holding_repeats(body)]
        cluster.merge_patch(
            ref, with_entries({"metadata": {"uid": metadata["uid"]}}, entries), version_of(body)
        )
    return cluster.apply(ref, repeats.without_repeated_keys(body), metadata_only=metadata_only)


def strategy_patch(ref: Ref, body: Json, live: Json) -> Json | None:
    """Leaving RollingUpdate needs its defaults gone, which no apply can do since no one owns them."""
    field = _STRATEGY_FIELDS.get(ref.group_kind, "")
    wanted = dig(body, "spec", field, "type")
    leaves = wanted in ("Recreate", "OnDelete") and not dig(body, "spec", field, "rollingUpdate")
    if leaves and dig(live, "spec", field, "rollingUpdate") is not None:
        return {"spec": {field: {"type": wanted, "rollingUpdate": None}}}
    return None


def _dry_run_update(cluster: Cluster, ref: Ref, body: Json, live: Json) -> DryRun:
    sent = repeats.without_repeated_keys(body)
    if strategy_patch(ref, body, live):
        # That patch cannot be dry-run first, so the rest is judged with the strategy as it is.
        path = ("spec", _STRATEGY_FIELDS[ref.group_kind])
        sent = with_value(sent, path, dig(live, *path))
    try:
        applied = cluster.apply(ref, sent, dry_run=True)
    except ApiError as error:
        if not versions.is_held_back_by_old_versions(error, live):
            raise
        entries = versions.entries_in_own_version(live)
        patch = patch_between(live, versions.as_if_applied(sent, live))
        return DryRun(body, dry_run_patch(cluster, ref, live, with_entries(patch, entries)), entries)
    completed = repeats.with_repeats_of(body, applied)
    if completed == applied:
        return DryRun(body, applied)
    result = dry_run_patch(cluster, ref, live, patch_between(live, completed))
    # The apply that follows the patch takes the fields that the patch has changed.
    entries = [e for e in entries_of(result) if (e.get("manager"), e.get("operation")) != (MANAGER, "Update")]
    return DryRun(body, result, entries, needs_patch=True)


def _with_both_account_fields(ref: Ref, body: Json) -> Json:
    """The server copies each into the other, so one that we did not own would never go."""
    for path, spec in () if kinds.is_custom(ref.group_kind) else pod_specs(body):
        if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
            both = {**spec, "serviceAccountName": account, "serviceAccount": account}
            body = (
                with_value(body, tuple(map(str, path)), both)
                if all(isinstance(key, str) for key in path)
                else body
            )
    return body
