"""Keeps a Job that moves here from running again, if it ran for another app and its TTL removed it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gitsync.apply.hashing.pinning import cleans_up_after_itself, is_same_job
from gitsync.cluster.target import Target
from gitsync.model.desired import Desired
from gitsync.model.kinds import JOB
from gitsync.model.live import Observed
from gitsync.model.objects import Ref
from gitsync.model.record import Entry, JobResult
from gitsync.store.record import Record
from gitsync.store.status_part import read_previous_status
from gitsync.sync.backup import may_be_of_another_cluster
from gitsync.sync.siblings import Siblings


def inherit_finished_jobs(
    record: Record, target: Target, items: Iterable[Desired], observed: Observed, siblings: Siblings
) -> dict[Ref, JobResult]:
    """Copies the entries of such Jobs into the record, for its next write. Returns those that failed."""
    entries = record.inventory.entries
    jobs = {
        item.ref: item
        for item in items
        if item.ref.group_kind == JOB and not item.is_hook and cleans_up_after_itself(item)
        if not (item.ref in entries or item.ref in observed.live or item.ref in observed.unknown)
    }
    inherited: dict[Ref, Entry] = {}
    failed: dict[Ref, JobResult] = {}
    for app in sorted(siblings.apps_near({ref.namespace for ref in jobs})) if jobs else ():
        other = Record(record.store, app)
        theirs = other.load().entries
        found = {
            ref: replace(entry, left_at=0.0, other_source=False, approval="")
            for ref, job in jobs.items()
            if (entry := theirs.get(ref)) and entry.uid and is_same_job(entry.pin, job.pin)
        }
        if not found or may_be_of_another_cluster(other, target):
            continue
        results = read_previous_status(record.store, app).job_results
        failed |= {ref: result for ref, result in results.items() if ref in found}
        inherited |= found
    if inherited:
        record.assume(entries={**entries, **inherited})
    return failed
