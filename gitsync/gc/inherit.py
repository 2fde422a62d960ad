"""Takes over the old hashed copies of a ConfigMap or Secret that has moved here from another app."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from gitsync.cluster.observer import Observer
from gitsync.cluster.target import Target
from gitsync.model import kinds
from gitsync.model.annotations import APP_LABEL, OWNER
from gitsync.model.desired import DesiredSet
from gitsync.model.live import Observed
from gitsync.model.objects import Ref
from gitsync.store.record import Record


def inherit_old_copies(
    record: Record, target: Target, desired: DesiredSet, observed: Observed, is_orphan: Callable[[str], bool]
) -> None:
    """`observed` must be from before this app's writes, which hide the last owner."""
    store, owner = record.store, target.owner
    owners = {live.owner for ref, live in observed.live.items() if ref.group_kind in kinds.CONFIG}
    for namespace, _, app in (other.partition("/") for other in sorted(owners - {owner, ""})):
        if namespace != store.namespace or not app:
            continue
        config = [(ref, item) for ref, item in desired.items() if ref.group_kind in kinds.CONFIG]
        own_names = {_without_suffix(ref) if item.collected else ref for ref, item in config}
        copies = {
            ref: entry
            for ref, entry in Record(store, app).load().entries.items()
            if entry.collected
            and ref not in desired
            and _without_suffix(ref) in own_names
            # An app that still runs would take back a copy that it has yet to let go of.
            and (entry.left_at or is_orphan(app))
        }
        found = Observer(target.cluster, app).look(copies).live
        theirs = [ref for ref in copies if ref in found and found[ref].owner == f"{namespace}/{app}"]
        # The record first: if the marks never follow, the collector only forgets the copy again.
        record.update({ref: replace(copies[ref], left_at=time.time(), other_source=False) for ref in theirs})
        for ref in theirs:
            marks = {"uid": found[ref].uid, "labels": {APP_LABEL: record.app}, "annotations": {OWNER: owner}}
            target.cluster.merge_patch(ref, {"metadata": marks})


def _without_suffix(copy: Ref) -> Ref:
    return copy._replace(name=copy.name.rpartition("-")[0])
