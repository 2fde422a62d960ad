"""Keeps the live view covering one app's objects, and passes on what it sees of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from gitsync.apply.hashing.pinning import cleans_up_after_itself
from gitsync.cluster.informers import InformerCache, Place
from gitsync.config import AppSpec
from gitsync.health.rules import assess
from gitsync.model.kinds import JOB
from gitsync.model.objects import Ref, dicts, dig, without
from gitsync.model.pod_templates import pod_specs
from gitsync.model.problems import Problem
from gitsync.model.redact import REDACTOR
from gitsync.model.report import Note
from gitsync.store.record import Record
from gitsync.sync.health import HealthTracker
from gitsync.sync.outcome import Memory, Release


class Subscription:
    def __init__(self, app: AppSpec, view: InformerCache, memory: Memory, record: Record) -> None:
        self.view = view
        self.vitals = HealthTracker(app, view, lambda job: memory.how_job_ended(job, record.inventory))
        # Called from watch threads with objects that may have drifted, which may be none.
        self.on_notice: Callable[[Collection[Ref]], None] = lambda suspects: None
        self._name = app.name
        self._memory = memory
        self._record = record
        self._places: frozenset[Place] = frozenset()
        self._early: set[Place] = set()
        self._workloads: frozenset[Ref] = frozenset()

    def follow(self, release: Release, notes: Mapping[Ref, Note]) -> None:
        desired, before, scope = release.desired, self._places, self.view.cluster.scope
        one_of_each = {ref[:3]: ref for ref in self._record.inventory.entries}.values()
        in_scope = (ref for ref in one_of_each if not scope or ref.namespace in scope)
        self._places, self._early = frozenset(map(self.view.place_of, in_scope)), set()
        focus = desired if release.focus is None else release.focus
        self._workloads = frozenset(ref for ref in self._workloads.difference(focus) if ref in desired) | {
            ref
            for ref in focus
            if ref.namespace and (not scope or ref.namespace in scope) and pod_specs(desired[ref].body)
        }
        self.view.follow(self._name, self, self._places, self._workloads)
        self.vitals.track(desired, self._memory.seen)
        self.vitals.take_notes(notes)
        # Where another app has started the watch, we have missed both its list and its events.
        for place in self._places - before:
            if (watched := self.view.kinds.get(place)) and watched.objects is not None:
                self.relisted(place)

    def follow_job(self, job: Ref) -> None:
        """At once, since a Job with a TTL can fail and vanish before the sync ends."""
        self._early.add(self.view.place_of(job))
        self.view.follow(self._name, self, self._places | self._early, self._workloads)

    def faults(self) -> list[Problem]:
        faults = {
            watched.fault for watched in map(self.view.kinds.get, self._places) if watched and watched.fault
        }
        return [
            Problem(f"a watch is down: {fault}")
            for fault in sorted(faults | self.view.pods.faults(self._name))
        ]

    def is_absent_with_ttl(self, ref: Ref) -> bool:
        item = self._memory.enforced.desired.get(ref) if self._memory.enforced else None
        return bool(
            item and ref.group_kind == JOB and not self.view.get(ref) and cleans_up_after_itself(item)
        )

    def noticed(self, refs: Collection[Ref], *, edited: bool) -> None:
        for ref in refs:
            if ref.group_kind == JOB:
                self._note_ending(ref)
        self.vitals.touch(refs)
        self.on_notice(refs if edited else ())

    def relisted(self, place: Place) -> None:
        desired = self._memory.enforced.desired if self._memory.enforced else {}
        refs = [ref for ref in desired if ref.kind == place.kind.kind and self.view.place_of(ref) == place]
        watched = self.view.kinds.get(place)
        self.noticed(refs, edited=watched is None or not watched.fault)

    def _note_ending(self, job: Ref) -> None:
        if (seen := self.view.get(job)) and seen.body:
            conditions = dicts(dig(seen.body, "status", "conditions"))
            ends = {each.get("type") for each in conditions if each.get("status") == "True"}
            if ends & {"Complete", "Failed"}:
                failure = REDACTOR.text(assess(without(seen.body, "metadata", "deletionTimestamp")).reason)
                self._memory.job_endings[job] = seen.live.uid, failure if "Failed" in ends else ""
