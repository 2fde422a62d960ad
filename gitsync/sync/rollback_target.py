"""Chooses the release that a rollback by hand brings back, and notes the releases that it undoes."""

from __future__ import annotations

import secrets

from gitsync.model.controls import Controls, Rollback, UndoneRelease
from gitsync.model.history import HistoryEntry, default_rollback
from gitsync.model.record import Inventory
from gitsync.store.history import StoredHistory

_MOST_UNDONE = 5


def releases_of(commit: str, stored: StoredHistory, inventory: Inventory) -> list[HistoryEntry]:
    """The releases of a commit. The first is the one that a rollback to that commit most likely means."""
    running, default = stored.running, default_rollback(stored.history)

    def has_commit(entry: HistoryEntry) -> bool:
        return commit in entry.commits or (commit, entry.output) == (inventory.revision, inventory.output)

    def rank(entry: HistoryEntry) -> tuple[bool, ...]:
        is_running = running is not None and entry.output == running.output and not running.rollback
        is_bad = entry.outcome == "RolledBack" or not entry.was_applied
        return entry is not default, is_bad, is_running, not entry.healthy_at

    return sorted((entry for entry in stored.history if entry.output and has_commit(entry)), key=rank)


def manual_pin(
    commit: str, target: HistoryEntry | None, stored: StoredHistory, inventory: Inventory, before: Controls
) -> Rollback:
    """A rollback to `target`, or to a commit that never made a release. It adds to any earlier rollback."""
    old = before.rollback or Rollback(to="", reason="")
    undone = [sha for sha in (*old.undone, inventory.revision)[-_MOST_UNDONE:] if sha and sha != commit]
    outputs = dict(old.outputs)
    if inventory.revision and inventory.output:
        outputs[inventory.revision] = inventory.output
    releases = [
        release for release in old.undone_releases if not (target and release.output == target.output)
    ]
    running = stored.running
    is_in_place = running and target and (running.origin == target.origin or running.output == target.output)
    if running and not is_in_place:
        is_applied = running.output == inventory.output
        last = UndoneRelease.of(running, inventory.revision if is_applied else None)
        releases = [*(release for release in releases if release.id != last.id), last]
    return Rollback(
        id=secrets.token_hex(4),
        to=commit,
        release=target.id if target else "",
        definition=target.definition_at(commit) if target else None,
        output=target.output if target else "",
        undone=tuple(undone),
        undone_releases=tuple(releases[-_MOST_UNDONE:]),
        outputs={sha: outputs[sha] for sha in undone if sha in outputs},
        reason="rolled back by hand",
        ended_suspension=(before.suspended_because or "") if before.suspended else None,
    )
