"""Asks the server what an apply would do, and uses merge patches where an apply cannot make the change."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from gitsync.apply.ssa import kubectl_compat
from gitsync.apply.ssa.kubectl_compat import dropping_refused_nulls, without_misread_nulls
from gitsync.apply.ssa.managed_fields import (
    Owned,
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
from gitsync.model.objects import Json, Ref, dig, with_value, without
from gitsync.model.pod_templates import pod_specs, templates

_STRATEGY_FIELDS = {kinds.DEPLOYMENT: "strategy", kinds.STATEFUL_SET: "updateStrategy"}

_SERVER_SET = ("managedFields", "resourceVersion", "generation")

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

    return dropping_refused_nulls(attempt, as_sent(ref, body, live))


def as_sent(ref: Ref, body: Json, live: Json | None) -> Json:
    """The changes to a manifest that need no answer from the server. Digests are taken before them."""
    body = without_misread_nulls(_with_both_account_fields(ref, body), live)
    return kubectl_compat.without_needless_repeats(body, live)


def create(cluster: Cluster, ref: Ref, body: Json, *, metadata_only: bool = False) -> Json:
    """Writes the checked body of an object that does not exist yet."""
    if kubectl_compat.repeated_paths(body):
        metadata = cluster.create(ref, body)["metadata"]
        # The creation owns the server's defaults too, which a later apply could then never reset.
        entries = [kubectl_compat.entry_holding_repeats(body)]
        cluster.merge_patch(
            ref, with_entries({"metadata": {"uid": metadata["uid"]}}, entries), version_of(body)
        )
    return cluster.apply(ref, kubectl_compat.without_repeated_keys(body), metadata_only=metadata_only)


def strategy_patch(ref: Ref, body: Json, live: Json) -> Json | None:
    """Leaving RollingUpdate needs its defaults gone, which no apply can do since no one owns them."""
    field = _STRATEGY_FIELDS.get(ref.group_kind, "")
    wanted = dig(body, "spec", field, "type")
    leaves = wanted in ("Recreate", "OnDelete") and not dig(body, "spec", field, "rollingUpdate")
    if leaves and dig(live, "spec", field, "rollingUpdate") is not None:
        return {"spec": {field: {"type": wanted, "rollingUpdate": None}}}
    return None


def _dry_run_update(cluster: Cluster, ref: Ref, body: Json, live: Json) -> DryRun:
    sent = kubectl_compat.without_repeated_keys(body)
    if strategy_patch(ref, body, live):
        # That patch cannot be dry-run first, so the rest is judged with the strategy as it is.
        path = ("spec", _STRATEGY_FIELDS[ref.group_kind])
        sent = with_value(sent, path, dig(live, *path))
    try:
        applied = cluster.apply(ref, sent, dry_run=True)
    except ApiError as error:
        if not is_held_back_by_old_versions(error, live):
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


def patch_between(live: Json, wanted: Json) -> Json:
    """The merge patch that gives `live` the content of `wanted`."""
    return dict(_difference(_content(live), _content(wanted)))


def dry_run_patch(cluster: Cluster, ref: Ref, live: Json, patch: Json) -> Json:
    reply: Json = cluster.request(
        "PATCH",
        cluster.path(ref.group_kind, ref.namespace, ref.name, version_of(live)),
        query={"dryRun": "All", "fieldManager": MANAGER, "fieldValidation": "Strict"},
        body=patch,
        content_type="application/merge-patch+json",
    )
    return reply


def _content(body: Json) -> Json:
    metadata = {key: value for key, value in body["metadata"].items() if key not in _SERVER_SET}
    return {**without(body, "status"), "metadata": metadata}


def _difference(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {key: _difference(old.get(key), value) for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | changed


def is_held_back_by_old_versions(error: ApiError, live: Json) -> bool:
    return (
        error.status == 500
        and not error.schema_mismatch
        and bool(_CANNOT_CONVERT.search(error.message))
        and any(entry.get("apiVersion") != live["apiVersion"] for entry in entries_of(live))
    )


def entries_in_own_version(live: Json) -> list[Json]:
    """Its managedFields in the version that it was read in, where a manager can have only one entry."""
    merged: dict[tuple[Any, ...], Json] = {}
    for entry in entries_of(live):
        identity = identity_of(entry)
        paths = paths_of(entry) | paths_of(merged.get(identity, {}))
        merged[identity] = with_paths({**entry, "apiVersion": live["apiVersion"]}, paths)
    return list(merged.values())


def as_if_applied(body: Json, live: Json) -> Json:
    """What an apply would make of `live`, which the server cannot tell before the entries have moved."""
    dropped = {path for path in our_paths(live) if not declares(body, path)}
    others = [entry for entry in entries_of(live) if not is_ours(entry)]
    owned = {path for entry in entries_of(live) for path in paths_of(entry)}
    return dict(_overlaid(without_paths(live, dropped, unless_held_by=others), body, owned))


def _overlaid(live: Any, ours: Any, owned: Collection[Owned]) -> Any:
    """The paths that managers own show which maps and lists the server merges, and by which keys."""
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
        twin = next((each for each in new if paths and declares([each], paths[0][:1])), None)
        if twin is not None:
            new.remove(twin)
        merged.append(item if twin is None else _overlaid(item, twin, [path[1:] for path in paths]))
    return merged + new


def after_admission(cluster: Cluster, ref: Ref, live: Json) -> Json:
    """The object as an empty update would leave it. Where that is refused, the object as it is."""
    path = cluster.path(ref.group_kind, ref.namespace, ref.name, version_of(live))
    try:
        reply: Json = cluster.request(
            "PATCH", path, query={"dryRun": "All"}, body={}, content_type="application/merge-patch+json"
        )
    except ApiError as error:
        if error.transient:
            raise
        return live
    return reply


def keeps_templates(cluster: Cluster, ref: Ref, body: Json, live: Json, result: Json) -> bool:
    """Whether `body`, whose dry run gave `result`, asks for no change to the live templates."""
    if templates(result) == templates(live):
        return True
    return not asks_for_new_templates(body, live, result) and templates(result) == templates(
        after_admission(cluster, ref, live)
    )


def asks_for_new_templates(body: Json, live: Json, result: Json) -> bool:
    """True where that is clear with no request: a value that `body` changes or drops comes out that way."""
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
