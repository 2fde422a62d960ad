"""Finds that a Job has run for another app, where its TTL has removed it and only that record tells."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from gitsync.apply.hashing.pinning import cleans_up_after_itself, is_same_job
from gitsync.model.kinds import JOB
from gitsync.model.live import Observed
from gitsync.model.objects import Ref
from gitsync.model.record import Entry
from gitsync.status.writer import failed_jobs
from gitsync.store.record import Record
from gitsync.store.store import STATUS
from gitsync.sync.backup import may_be_of_another_cluster
from gitsync.sync.outcome import Release


def inherit_finished_jobs(
    record: Record, release: Release, observed: Observed, apps_near: Callable[[set[str]], Collection[str]]
) -> dict[Ref, tuple[str, str]]:
    """Gives the record their entries, to be stored with its next write. Returns those that failed."""
    entries = record.inventory.entries
    jobs = {
        item.ref: item
        for item in release.in_focus()
        if item.ref.group_kind == JOB and not item.is_hook and cleans_up_after_itself(item)
        if not (item.ref in entries or item.ref in observed.live or item.ref in observed.unknown)
    }
    inherited: dict[Ref, Entry] = {}
    failed: dict[Ref, tuple[str, str]] = {}
    for app in sorted(apps_near({ref.namespace for ref in jobs})) if jobs else ():
        other = Record(record.state, app)
        theirs = other.load().entries
        found = {
            ref: replace(entry, left_at=0.0, other_source=False, approval="")
            for ref, job in jobs.items()
            if (entry := theirs.get(ref)) and entry.uid and is_same_job(entry.pin, job.pin)
        }
        if not found or may_be_of_another_cluster(other):
            continue
        if status := record.state.read(app, STATUS):
            failed |= {ref: ending for ref, ending in failed_jobs(status.content).items() if ref in found}
        inherited |= found
    if inherited:
        record.assume(entries={**entries, **inherited})
    return failed
