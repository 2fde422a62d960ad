"""Puts the stages in order for one app. One thread at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from gitsync.apply.applier import Applier, Surroundings
from gitsync.apply.claims import contested
from gitsync.apply.ssa.controller_rules import SCALING_KINDS
from gitsync.apply.ssa.drift import Drift
from gitsync.apply.steps import NEEDS_SYNC, Step, plan
from gitsync.cluster.observer import Observer
from gitsync.config import AppSpec
from gitsync.gc.collector import Collector, OldCopy
from gitsync.gc.rules import Terms
from gitsync.health.checks import Checks
from gitsync.health.rules import assess
from gitsync.model import kinds
from gitsync.model.controls import Rollback
from gitsync.model.files import Snapshot
from gitsync.model.history import HistoryEntry
from gitsync.model.live import Live, Observed
from gitsync.model.objects import Ref, dig
from gitsync.model.problems import Failure, Problem
from gitsync.model.record import Inventory
from gitsync.model.report import Note, OnChange, Report
from gitsync.sources.repository import Repository
from gitsync.store.controls import change_controls, read_controls
from gitsync.store.record import Record
from gitsync.store.store import State
from gitsync.sync.backup import forget_lost_objects
from gitsync.sync.drift import DriftBackoff
from gitsync.sync.executor import Deployer
from gitsync.sync.gates import require_dependencies
from gitsync.sync.outcome import Memory, Outcome, Release, reporting_to
from gitsync.sync.release import ReleaseBuilder
from gitsync.sync.rendering import fetch, is_customised
from gitsync.sync.rollback import CommitUnavailable, checked_pin, controls_for, refusal, updated_pin
from gitsync.sync.siblings import AppDirectory, Siblings

_MOST_STAND_INS = 20


class Reconciler:
    def __init__(
        self,
        app: AppSpec,
        family: AppDirectory,
        state: State,
        repository: Repository,
        history: Callable[[], Sequence[HistoryEntry]],
        on_change: OnChange,
    ) -> None:
        self.record = Record(state, app.name)
        self._preparer = ReleaseBuilder(app, family.settings, self.record)
        self.builder = self._preparer.builder
        self.memory = Memory()
        self._app = app
        self._family = family
        self._settings = family.settings
        self._owner = family.settings.owner(app.name)
        self._state = state
        self._cluster = state.cluster
        self._repository = repository
        self._history = history
        self._on_change = on_change
        self._is_cluster_checked = False
        self._fights = DriftBackoff()
        self.is_uninstalled = False
        self._deployer = Deployer(
            app,
            self._owner,
            self.record,
            self.memory,
            judge=partial(assess, checks=Checks(app.health_checks)),
            on_change=on_change,
            why_leave_drift=self._why_leave_drift,
        )

    def sync(self, sha: str) -> Outcome | None:
        """None where the commit changed none of the app's inputs, so that only its SHA was recorded."""
        outcome, memory = Outcome(), self.memory
        settled, memory.settled = memory.settled, False
        with reporting_to(outcome):
            outcome.before = self.load_record(trust=settled)
            memory.controls = read_controls(self._state, self._app.name)
            if memory.controls.suspended:
                return outcome
            outcome.rollback = self._pin(sha, outcome)
            if outcome.rollback and outcome.rollback.refused:
                raise Failure(refusal(outcome.rollback, self._app.name))
            snapshot = fetch(self._repository, self._app, outcome.rollback.to if outcome.rollback else sha)
            outcome.commit = snapshot.commit
            last = self._predecessor(sha) if settled and not outcome.rollback else None
            if last and self.builder.render(snapshot.tree, sha) is last.rendered:
                self.record.update(revision=sha)
                memory.enforced, memory.settled = replace(last, commit=snapshot.commit), True
                return None
            # Under a rollback too, the other apps follow Git's head.
            head = partial(fetch, self._repository, self._app, sha)
            siblings = Siblings(self._family, self._app, sha, head, self._repository, self._state)
            applied = self.record.inventory.revision
            if sha != applied and not (outcome.rollback and applied):
                require_dependencies(self._app, self._family, self._state, siblings.matcher)
            edit = last and self._preparer.prepare_edit(snapshot, last)
            if settled and not edit:
                self.load_record()
            release, observed = edit or self._prepare(snapshot)
            recorded = () if edit else self.record.inventory.entries
            autoscalers = [ref for ref in recorded if ref.group_kind in SCALING_KINDS]
            self._deployer.deploy(release, observed, siblings, outcome)
            self._restore_counts(
                release, [ref for ref in autoscalers if ref not in self.record.inventory.entries], outcome
            )
        return outcome

    def is_untouched_by(self, sha: str) -> bool:
        """A guess that asks the cluster for no record. `sync` finds out for itself."""
        memory = self.memory
        if not (memory.settled and memory.enforced) or memory.controls.suspended:
            return False
        with reporting_to(Report()):
            tree = fetch(self._repository, self._app, sha).tree
            return self.builder.render(tree, sha) is memory.enforced.rendered
        return False

    def recall(self) -> None:
        """Finds the last good commit after a restart, to enforce it while the newest cannot be."""
        revision = self.load_record().revision
        self.memory.controls = read_controls(self._state, self._app.name)
        if revision:
            self.memory.enforced = self._prepare(fetch(self._repository, self._app, revision))[0]

    def repair(
        self, refs: Collection[Ref], *, thorough: bool = False, edited: Mapping[Ref, Live] | None = None
    ) -> Report:
        """Touches only these objects, and none that a later commit has begun to change.

        `thorough` asks the server even about those whose fingerprint is as it was.
        `edited` are some that a watch has shown, and that will be read whole anyway.
        """
        report = Report()
        with reporting_to(report):
            inventory = self.load_record(trust=not thorough)
            desired = self.memory.enforced.desired if self.memory.enforced else {}
            items = [desired[ref] for ref in refs if ref in desired and ref in inventory.entries]
            items = [item for item in items if inventory.entries[item.ref].digest == item.digest]
            observer = Observer(self._cluster, self._app.name)
            observer.observed.live |= edited or {}
            observed = observer.look(item.ref for item in items)
            steps = plan(items, observed, inventory, self.memory.seen, thorough=thorough)
            if self._app.self_heal:
                steps = [_deferred_if_pinned(step) for step in steps]
            around = Surroundings(self._on_change, self._why_leave_drift)
            applier = Applier(self.record, self._app, self._owner, around)
            with applier.recording(steps):
                if applier.check(
                    steps, contested(self._cluster, steps, self._owner, lambda owner, ref: False)
                ):
                    applier.write(steps)
            self.memory.seen |= applier.result.seen
            report.notes, report.problems = applier.result.notes, applier.result.problems
            report.notes |= self._deployer.repair_hooks(desired, refs)
        return report

    def collect(self, last_users: Collection[Ref] = ()) -> dict[Ref, OldCopy]:
        terms = Terms(self._owner, self._app.prune)
        old = Collector(self.record, terms, self._settings.gc_grace, self._on_change).run(
            self.memory.unused_since, last_users
        )
        self.memory.unused_since = {ref: copy.unused_since for ref, copy in old.items() if copy.unused_since}
        return old

    def load_record(self, *, trust: bool = False) -> Inventory:
        inventory = self.record.load(trust=trust)
        self.is_uninstalled |= inventory.uninstalling
        if self.is_uninstalled:
            fix = f"finish with `gitsync uninstall {self._app.name}`; then restart gitsync to install it anew"
            raise Failure(Problem("the app is being uninstalled", fix))
        if not self._is_cluster_checked:
            forget_lost_objects(self.record, self._owner, self._history)
            self._is_cluster_checked = True
        self.record.assume(
            cluster=self._cluster.identity() or inventory.cluster,
            source=self.record.inventory.source or self._app.source,
            ref=self._app.ref,
            customised=is_customised(self._app),
        )
        return self.record.inventory

    def _restore_counts(self, release: Release, gone: Sequence[Ref], outcome: Outcome) -> None:
        """Git's `replicas` counts again once an autoscaler is really gone, which no fingerprint shows."""
        namespaces = {ref.namespace for ref in gone}
        items = release.desired.items() if gone else ()
        if scaled := [
            ref
            for ref, item in items
            if ref.namespace in namespaces and dig(item.body, "spec", "replicas") is not None
        ]:
            report = self.repair(scaled, thorough=True)
            outcome.notes |= report.notes
            outcome.problems += report.problems

    def _pin(self, sha: str, outcome: Outcome) -> Rollback | None:
        @cache
        def output_of(commit: str) -> str:
            try:
                snapshot = fetch(self._repository, self._app, commit)
            except Failure as failure:
                raise CommitUnavailable(*failure.problems) from None
            return self._preparer.declare(snapshot)[1].output

        def stand_ins() -> Iterator[str]:
            for entry in self._history():
                yield from entry.commits if old and entry.output == old.output else ()
            with suppress(Failure):
                yield from self._repository.lineage(sha, [], _MOST_STAND_INS)

        old = pin = self.memory.controls.rollback
        if old:
            with reporting_to(outcome):  # a commit that does not render leaves the pin where it is
                pin = updated_pin(old, sha, output_of, self._history())
        if pin:
            with suppress(Failure):  # it may pass, and the sync meets and reports it too
                pin = checked_pin(pin, output_of, stand_ins)
        changes = controls_for(pin)
        controls = self.memory.controls.model_copy(update=changes)
        if controls.rollback != old:
            self.memory.controls = controls
            change_controls(self._state, self._app.name, lambda now: changes if now.rollback == old else {})
        return controls.rollback

    def _predecessor(self, sha: str) -> Release | None:
        """The release in force, if that commit is a new one and the record agrees."""
        last, inventory = self.memory.enforced, self.record.inventory
        is_recorded = last and (last.commit.sha, last.output) == (inventory.revision, inventory.output)
        return last if is_recorded and sha != inventory.revision else None

    def _prepare(self, snapshot: Snapshot) -> tuple[Release, Observed]:
        return self._preparer.prepare(
            snapshot, self.memory.enforced.desired if self.memory.enforced else None
        )

    def _why_leave_drift(self, ref: Ref, drift: Drift) -> Note | None:
        if not self._app.self_heal:
            return Note("OutOfSync", f"{drift}, and self-heal is off")
        self._fights.forget(time.monotonic())
        return self._fights.why_wait(ref, drift, time.monotonic())


def _deferred_if_pinned(step: Step) -> Step:
    """A deleted Job runs anew with today's config, which only a sync works out."""
    is_gone = step.live is None and step.verdict == "confirm"
    return (
        replace(step, verdict=NEEDS_SYNC)
        if is_gone and step.ref.group_kind == kinds.JOB and step.desired.needs
        else step
    )
