"""Merge patches, for the changes that an apply cannot make or cannot check."""

from __future__ import annotations

from typing import Any

from gitsync.cluster.client import Cluster, version_of
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, Ref, without

_SERVER_SET = ("managedFields", "resourceVersion", "generation")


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
