"""One app's reconciler together with everything that reports on it. `run` and `sync` both drive it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from gitsync.apply.steps import matches_git
from gitsync.cluster.client import Cluster
from gitsync.cluster.informers import InformerCache
from gitsync.config import AppSpec
from gitsync.model import kinds
from gitsync.model.controls import Rollback
from gitsync.model.history import History
from gitsync.model.live import Live
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure, Problem
from gitsync.model.report import Change, Note, OnChange, Report
from gitsync.runtime.cancellation import Interrupt, Interrupted
from gitsync.sources.lineage import LINEAGE_LENGTH
from gitsync.sources.repository import Repository
from gitsync.status.builder import StatusBuilder
from gitsync.status.events import EventRecorder
from gitsync.status.writer import StatusWriter
from gitsync.store.controls import change_controls
from gitsync.store.fence import Tenure
from gitsync.store.store import State
from gitsync.sync.history import ReleaseHistory
from gitsync.sync.outcome import Outcome, reporting_to
from gitsync.sync.reconciler import Reconciler
from gitsync.sync.rendering import fetch, keep_redacting
from gitsync.sync.siblings import AppDirectory
from gitsync.sync.subscription import Subscription


class ManagedApp:
    def __init__(
        self,
        app: AppSpec,
        family: AppDirectory,
        cluster: Cluster,
        tenure: Tenure,
        repository: Repository,
        view: InformerCache | None,
        on_change: OnChange = lambda change: None,
    ) -> None:
        namespace = family.settings.state_namespace
        cluster = cluster.for_app(app, family.settings).guarded_by(tenure.writing)
        self.signals = family.signals
        self.app = app
        self.interrupt = Interrupt()
        self.state = State(cluster.interrupted_by(self.interrupt), namespace)
        self._uninterrupted = State(cluster, namespace)
        self._chronicle = ReleaseHistory(app.name, self._uninterrupted, app.health_timeout)
        self.reconciler = Reconciler(
            app, family, self.state, repository, self._chronicle.entries, self._changed
        )
        self.memory = self.reconciler.memory
        self.following = Subscription(app, view, self.memory, self.reconciler.record) if view else None
        self.vitals = self.following.vitals if self.following else None
        self.board = StatusBuilder(app, namespace, tenure.identity, self.memory, self.vitals)
        self._journal = EventRecorder(app, self._uninterrupted, family.signals)
        self._posting = StatusWriter(app.name, self._uninterrupted, tenure.identity)
        self.is_daemon = False
        self._repository = repository
        self._view = view
        self._on_change = on_change
        self._lineage: list[str] | None = None
        self._restoring = threading.Lock()

    def prefetch(self, sha: str) -> list[Problem]:
        """Any thread. Returns only faults that may pass, and leaves the rest for the sync to report."""
        try:
            self._prefetched = fetch(self._repository, self.app, sha)  # holding it keeps it in the cache
            self.board.fetched(self._prefetched.commit)
        except Failure as failure:
            if all(problem.transient for problem in failure.problems):
                self.board.fetch_failed(sha, failure.problems)
                return list(failure.problems)
        return []

    def sync(self, sha: str) -> Outcome | None:
        with suppress(Failure):  # the sync reports the same fault
            self._restore()
        self._look_for_health()
        if not self.board.has_been_tried():
            self._journal.notice(self.board.summary)
        started_at = datetime.now(UTC)
        was_healthy = bool(self.vitals and self.memory.enforced and self.vitals.is_well())
        outcome = self.reconciler.sync(sha)
        if outcome and outcome.problems and self.interrupt.stopping:
            raise Interrupted  # the stop is what ended it, and that is no failure of the commit
        if outcome:
            self._measure(outcome, started_at)
            # First, so that the new commit never reads Synced with the old one's health.
            self._follow(outcome.notes if outcome.release is self.memory.enforced else {})
            self._chronicle.synced(outcome, started_at, was_healthy=was_healthy)
            if outcome.applied:  # before it reads Synced, or a stop just then would lose the release
                with suppress(Failure):
                    self._chronicle.save()
        self.board.synced(sha, outcome, self.memory.enforced, self.reconciler.record.inventory)
        if self.memory.enforced:
            self.board.set_errors("recall", ())
        self._journal.notice(self.board.summary)
        with suppress(Failure):  # the next sync, or publishing, tries again
            if self.is_daemon and outcome and outcome.commit:
                self.reconciler.record.create()  # so that `wait` can tell why a first commit fails
            if self._has_a_record():
                self._chronicle.save()
        return outcome

    def recall(self) -> bool:
        """Enforces the last good commit if none is yet. False where that has to be tried again."""
        if self.memory.enforced:
            return True
        report = Report()
        with reporting_to(report):
            self._restore()
            self.reconciler.recall()
        inventory = self.reconciler.record.inventory
        paused = f"drift repair is paused, since the last good commit {inventory.revision} cannot be had"
        problems = [
            replace(problem, message=f"{paused}: {problem.message}") for problem in report.problems[:1]
        ]
        self.board.set_errors("recall", problems if inventory.revision else ())
        self._follow({})
        self.board.show(self.memory.enforced, inventory)
        return not report.problems

    def repair(self, refs: Collection[Ref], *, thorough: bool = False) -> Report:
        report = self.reconciler.repair(refs, thorough=thorough, edited=self._plainly_edited(refs))
        self.board.repaired(refs, report)
        if self.vitals:
            self.vitals.take_notes(report.notes)
        if self._view and any(ref.group_kind == kinds.CRD for ref in refs):
            self._view.wake_custom_kinds()
        return report

    def collect(self) -> None:
        report = Report()
        with reporting_to(report):
            users = {user for copy in self.board.old_copies.values() for user in copy.kept_by}
            self.board.old_copies = self.reconciler.collect(users)
        self.board.set_errors("collect", report.problems)

    def may_have_drifted(self, ref: Ref) -> bool:
        """From the view alone. Most events are the echo of our own writes."""
        seen, ours = self._view.get(ref) if self._view else None, self.memory.seen.get(ref)
        if seen is None:
            return True
        if ours and seen.live.is_older_than(ours):
            return False
        entry = self.reconciler.record.inventory.entries.get(ref)
        return ref in self.board.notes or not matches_git(seen.live, entry, ours)

    def trace_lineage(self) -> None:
        """Lets `gitsync wait` accept a commit that was followed by another before we polled."""
        revision, known = self.reconciler.record.inventory.revision, self._lineage or []
        if revision and known[:1] != [revision]:
            try:
                self._lineage = self._repository.lineage(revision, known, LINEAGE_LENGTH)
            except Failure:
                self._lineage = [revision]
        self._repository.tidy()

    def publish(self) -> None:
        """Raises Failure while the cluster cannot take it."""
        if self.following:
            self.board.set_errors("watch", self.following.faults())
            with suppress(Failure):  # it only adds a cause to a verdict
                self.following.vitals.look_for_missing_config()
        with suppress(Failure):  # a sync reports the same fault
            self._restore()
        self._journal.notice(self.board.summary)
        self._look_for_health()
        if self._lineage is None:
            raise Failure(Problem("the recorded status cannot be read", transient=True))
        if self._has_a_record():
            self.consider_rollback()
            self._chronicle.save()
        # Other replicas show why an app has never got as far as a record.
        has_a_place = self._has_a_record() or (self.is_daemon and not self.reconciler.is_uninstalled)
        if has_a_place and self.board.has_been_tried():
            self._journal.send_events()
            self._posting.publish(self.board.exceptions(), self._lineage, self.memory)

    def consider_rollback(self) -> Rollback | None:
        """Pins the last healthy commit, if the app asks for that and its present release has gone wrong."""
        controls, target = self.memory.controls, self.board.target
        if self.app.rollback != "auto" or controls.rollback or controls.suspended:
            return None
        if not (self.vitals and self.memory.enforced and target and self.board.is_up_to_date()):
            return None
        pin = self._chronicle.why_roll_back(target, self.vitals.unwell)
        if pin:
            change_controls(self._uninterrupted, self.app.name, lambda now: {"rollback": now.rollback or pin})
        return pin

    def doubt_published_status(self) -> None:
        self._posting.doubt()

    def history(self) -> History:
        return History(history=self._chronicle.stored.history)

    def stop(self) -> None:
        self.interrupt.stop()
        self.reconciler.builder.close()

    def _plainly_edited(self, refs: Collection[Ref]) -> dict[Ref, Live]:
        """Those for which the view says nothing but that the server must be asked."""
        edited, entries = {}, self.reconciler.record.inventory.entries
        enforced = self.memory.enforced.desired if self.memory.enforced else {}
        for ref in refs:
            seen, item = self._view.get(ref) if self._view else None, enforced.get(ref)
            if not (seen and item and item.policy.mode == "apply") or ref.group_kind == kinds.JOB:
                continue
            live, ours = seen.live, self.memory.seen.get(ref)
            is_plain = ours and live.owner == ours.owner and not (live.policy.paused or live.deleting_since)
            if is_plain and ref not in self.board.notes and not matches_git(live, entries.get(ref), ours):
                edited[ref] = live
        return edited

    def _measure(self, outcome: Outcome, started_at: datetime) -> None:
        seconds = (datetime.now(UTC) - started_at).total_seconds()
        applied = outcome.commit if outcome.applied and outcome.is_news and not outcome.rollback else None
        self.signals.synced(self.app, seconds=seconds, failed=bool(outcome.problems), applied=applied)

    def _has_a_record(self) -> bool:
        """An app that never got that far leaves nothing behind, and an uninstalled one stays gone."""
        return self.reconciler.record.exists and not self.reconciler.record.inventory.uninstalling

    def _look_for_health(self) -> None:
        if (vitals := self.vitals) and self.memory.enforced:
            self._chronicle.look_for_health(vitals.is_well)

    def _changed(self, change: Change) -> None:
        if self.following and change.ref.group_kind == kinds.JOB:
            self.following.follow_job(change.ref)
        self._chronicle.changed(change)
        self._journal.changed(change)
        self._on_change(change)

    def _restore(self) -> None:
        with self._restoring:
            self._chronicle.restore()
            if self._lineage is None:
                lineage = self._posting.restore(self.memory)
                self._journal.inherit(self._posting.inherited)
                self._lineage = lineage

    def _follow(self, notes: Mapping[Ref, Note]) -> None:
        if self.following and (enforced := self.memory.enforced):
            keep_redacting(self.app, enforced.desired, enforced.rendered)
            self.following.follow(enforced, notes)
