"""Finds the objects that a small commit affects, so that its cost does not grow with the app. No I/O."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gitsync.apply.declare import Declared
from gitsync.model import kinds
from gitsync.model.desired import Desired
from gitsync.model.digests import salted_digest
from gitsync.model.objects import Manifest, Ref
from gitsync.model.problems import Failure

# Objects of these kinds change how other objects are named, checked or merged.
_AFFECT_OTHERS = frozenset({kinds.API_SERVICE}).union(
    kinds.FOUNDATIONS, kinds.ADMISSION, kinds.AUTOSCALERS, kinds.ROLES, kinds.BINDINGS
)


class Edit(NamedTuple):
    declared: Declared
    touched: dict[Ref, Desired]  # what changed, and all that shares a ConfigMap or Secret with it


def find_edit(
    before: Declared,
    old: Sequence[Manifest],
    new: Sequence[Manifest],
    declare: Callable[[Sequence[Manifest]], Declared],
    salt: bytes,
) -> Edit | None:
    """Returns the edit if the commit only adds or changes ordinary objects, with no hooks or waves."""
    old_ids, new_ids = set(map(id, old)), set(map(id, new))
    try:
        gone = declare([manifest for manifest in old if id(manifest) not in new_ids])
        fresh = declare([manifest for manifest in new if id(manifest) not in old_ids])
    except Failure:  # the objects may need the rest of the app; a full pass reports any real error
        return None
    added = fresh.objects.keys() - gone.objects.keys()
    if (
        not (before.is_unordered and fresh.is_unordered)
        or fresh.awaited
        or gone.objects.keys() - fresh.objects.keys()
        or any(ref in before.objects for ref in added)
    ):
        return None
    changed = {ref: item for ref, item in fresh.objects.items() if item != before.objects.get(ref)}
    if any(
        ref.group_kind in _AFFECT_OTHERS and (ref in added or item.digest != before.objects[ref].digest)
        for ref, item in changed.items()
    ):
        return None
    objects = before.objects | changed
    were_mounted = {need for ref in changed.keys() - added for need in before.objects[ref].needs}
    touched = _sharing_config(objects, {*changed, *were_mounted})
    content = before.content - gone.content + fresh.content
    declared = replace(before, objects=objects, output=salted_digest(content, salt), content=content)
    return Edit(declared, {ref: objects[ref] for ref in touched})


def _sharing_config(objects: dict[Ref, Desired], seeds: set[Ref]) -> list[Ref]:
    """Adds all objects linked to `seeds` by a mount, since a hashed copy depends on all that mount it."""
    workloads = [item for item in objects.values() if item.needs]
    found: set[Ref] = set()
    while seeds := {ref for ref in seeds - found if ref in objects}:
        found |= seeds
        config = {ref for ref in seeds if ref.group_kind in kinds.CONFIG}
        mounting = [item.ref for item in workloads if not config.isdisjoint(item.needs)] if config else []
        seeds = {*mounting, *(need for ref in seeds for need in objects[ref].needs)}
    return sorted(found, key=lambda ref: (objects[ref].origin, ref))
