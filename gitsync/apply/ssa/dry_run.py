"""Dry runs of server-side apply, and the merge patches that are needed where an apply is not enough."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from gitsync.apply.ssa import kubectl_compat
from gitsync.apply.ssa.kubectl_compat import retry_without_nulls, without_misread_nulls
from gitsync.apply.ssa.managed_fields import (
    OwnedPath,
    comparable,
    declares,
    entries_of,
    identity_of,
    is_ours,
    our_paths,
    paths_of,
    with_entries,
    with_paths,
    without_paths,
)
from gitsync.cluster.client import Cluster, version_of
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, Ref, dig, with_value
from gitsync.model.pod_templates import pod_specs, templates

_STRATEGY_FIELDS = {kinds.DEPLOYMENT: "strategy", kinds.STATEFUL_SET: "updateStrategy"}
_CANNOT_CONVERT = re.compile(
    r"field not declared in schema|invalid group/version|failed to convert|: expected "
)


class DryRun(NamedTuple):
    body: Json  # what to write
    result: Json
    entries: list[Json] | None = None  # the managedFields that the object needs before the apply
    needs_patch: bool = False  # only a patch can give the object that result


def dry_run(cluster: Cluster, ref: Ref, body: Json, live: Json | None) -> DryRun:
    def attempt(body: Json) -> DryRun:
        if live:
            return _dry_run_update(cluster, ref, body, live)
        if kubectl_compat.repeated_paths(body):
            return DryRun(body, cluster.create(ref, body, dry_run=True))
        return DryRun(body, cluster.apply(ref, body, dry_run=True, metadata_only=True))

    return retry_without_nulls(attempt, as_sent(ref, body, live))


def as_sent(ref: Ref, body: Json, live: Json | None) -> Json:
    """Makes the changes to a manifest that need no answer from the server. Digests are taken before this."""
    body = without_misread_nulls(_with_both_account_fields(ref, body), live)
    return kubectl_compat.without_needless_repeats(body, live)


def create(cluster: Cluster, ref: Ref, body: Json, *, metadata_only: bool = False) -> Json:
    """Creates an object from a body that has passed its dry run."""
    if kubectl_compat.repeated_paths(body):
        same_object = {"metadata": {"uid": cluster.create(ref, body)["metadata"]["uid"]}}
        # The creation owns the server's defaults too, which a later apply could then never reset.
        entries = [kubectl_compat.entry_holding_repeats(body)]
        cluster.merge_patch(ref, with_entries(same_object, entries), version_of(body))
    return cluster.apply(ref, kubectl_compat.without_repeated_keys(body), metadata_only=metadata_only)


def strategy_patch(ref: Ref, body: Json, live: Json) -> Json | None:
    """The patch that a switch away from RollingUpdate needs. No apply can remove its unowned defaults."""
    field = _STRATEGY_FIELDS.get(ref.group_kind, "")
    wanted = dig(body, "spec", field, "type")
    leaves = wanted in ("Recreate", "OnDelete") and not dig(body, "spec", field, "rollingUpdate")
    if leaves and dig(live, "spec", field, "rollingUpdate") is not None:
        return {"spec": {field: {"type": wanted, "rollingUpdate": None}}}
    return None


def _dry_run_update(cluster: Cluster, ref: Ref, body: Json, live: Json) -> DryRun:
    sent = kubectl_compat.without_repeated_keys(body)
    if strategy_patch(ref, body, live):
        # That patch cannot be dry-run first, so the rest is checked with the strategy as it is.
        path = ("spec", _STRATEGY_FIELDS[ref.group_kind])
        sent = with_value(sent, path, dig(live, *path))
    try:
        applied = cluster.apply(ref, sent, dry_run=True)
    except ApiError as error:
        if not _fails_on_old_versions(error, live):
            raise
        entries = entries_in_own_version(live)
        patch = patch_between(live, as_if_applied(sent, live))
        return DryRun(body, dry_run_patch(cluster, ref, live, with_entries(patch, entries)), entries)
    completed = kubectl_compat.with_repeats_of(body, applied)
    if completed == applied:
        return DryRun(body, applied)
    result = dry_run_patch(cluster, ref, live, patch_between(live, completed))
    # The apply that follows the patch takes the fields that the patch has changed.
    entries = [e for e in entries_of(result) if (e.get("manager"), e.get("operation")) != (MANAGER, "Update")]
    return DryRun(body, result, entries, needs_patch=True)


def _with_both_account_fields(ref: Ref, body: Json) -> Json:
    """Sets both names of the account field. The server copies one to the other, so we must own both."""
    for path, spec in () if kinds.is_custom(ref.group_kind) else pod_specs(body):
        account = spec.get("serviceAccountName") or spec.get("serviceAccount")
        if account and all(isinstance(key, str) for key in path):
            both = {**spec, "serviceAccountName": account, "serviceAccount": account}
            body = with_value(body, tuple(map(str, path)), both)
    return body


def patch_between(live: Json, wanted: Json) -> Json:
    """The merge patch that gives `live` the content of `wanted`."""
    return dict(_difference(comparable(live), comparable(wanted)))


def dry_run_patch(cluster: Cluster, ref: Ref, live: Json, patch: Json) -> Json:
    return cluster.merge_patch(ref, patch, version_of(live), dry_run=True, metadata_only=False)


def _difference(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {key: _difference(old.get(key), value) for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | changed


def _fails_on_old_versions(error: ApiError, live: Json) -> bool:
    """Whether the apply failed because managedFields name another version of the object's CRD.

    An apply converts the object to the version of each entry, which may lack a field or no longer exist.
    """
    return (
        error.status == 500
        and not error.schema_mismatch
        and bool(_CANNOT_CONVERT.search(error.message))
        and any(entry.get("apiVersion") != live["apiVersion"] for entry in entries_of(live))
    )


def entries_in_own_version(live: Json) -> list[Json]:
    """Moves managedFields to the version that `live` was read in, with one entry for each manager."""
    merged: dict[tuple[Any, ...], Json] = {}
    for entry in entries_of(live):
        identity = identity_of(entry)
        paths = paths_of(entry, merged.get(identity, {}))
        merged[identity] = with_paths({**entry, "apiVersion": live["apiVersion"]}, paths)
    return list(merged.values())


def as_if_applied(body: Json, live: Json) -> Json:
    """Predicts the result of an apply, which the server cannot do until the entries have been moved."""
    dropped = {path for path in our_paths(live) if not declares(body, path)}
    others = [entry for entry in entries_of(live) if not is_ours(entry)]
    owned = paths_of(*entries_of(live))
    return dict(_overlaid(without_paths(live, dropped, unless_held_by=others), body, owned))


def _overlaid(live: Any, ours: Any, owned: Collection[OwnedPath]) -> Any:
    """Merges `ours` into `live`. The owned paths show which maps and lists the server merges, and how."""
    below = [path for path in owned if path]
    if owned and not below:
        return ours
    if isinstance(live, dict) and isinstance(ours, dict):
        return live | {
            key: _overlaid(live.get(key), value, [path[1:] for path in below if path[0] == f"f:{key}"])
            for key, value in ours.items()
        }
    if not (below and isinstance(live, list) and isinstance(ours, list)):
        return ours
    merged, new = [], list(ours)
    for item in live:
        paths = [path for path in below if declares([item], path[:1])]
        counterpart = next((each for each in new if paths and declares([each], paths[0][:1])), None)
        if counterpart is not None:
            new.remove(counterpart)
        merged.append(
            item if counterpart is None else _overlaid(item, counterpart, [path[1:] for path in paths])
        )
    return merged + new


def after_admission(cluster: Cluster, ref: Ref, live: Json) -> Json:
    """Shows what mutating admission changes on any write. Returns `live` if an empty update is rejected."""
    try:
        return dry_run_patch(cluster, ref, live, {})
    except ApiError as error:
        if error.transient:
            raise
        return live


def keeps_templates(cluster: Cluster, ref: Ref, body: Json, live: Json, result: Json) -> bool:
    """Whether `body`, whose dry run gave `result`, asks for no change to the live pod templates."""
    return templates(result) == templates(live) or (
        not asks_for_new_templates(body, live, result)
        and templates(result) == templates(after_admission(cluster, ref, live))
    )


def asks_for_new_templates(body: Json, live: Json, result: Json) -> bool:
    """Whether a pod template in `result` has a change or a removal that `body` clearly asks for."""
    before, after = templates(live), templates(result)
    return any(_is_asked(sent, before.get(path), after.get(path)) for path, sent in templates(body).items())


def _is_asked(sent: Any, before: Any, after: Any) -> bool:
    if before == after:
        return False
    if isinstance(before, dict) and isinstance(after, dict):
        return any(_is_asked(dig(sent, key), before.get(key), after.get(key)) for key in {*before, *after})
    if all(isinstance(value, list) for value in (sent, before, after)):
        if len(before) != len(after):
            return len(sent) == len(after)
        return any(map(_is_asked, sent, before, after))
    return bool(sent == after)
