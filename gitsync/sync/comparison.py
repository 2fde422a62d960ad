"""Compares the objects of a suspended app with its release. It sends only reads and dry runs."""

from __future__ import annotations

from dataclasses import dataclass

from gitsync.apply.applier import Applier
from gitsync.apply.hashing.names import content_of
from gitsync.apply.ssa.drift import Drift
from gitsync.apply.steps import Step, matches_git
from gitsync.cluster.observer import Observer
from gitsync.cluster.target import Target
from gitsync.config import AppSpec
from gitsync.model.objects import Ref
from gitsync.model.report import SYNCED, Note
from gitsync.store.record import Record
from gitsync.sync.drift import left_alone
from gitsync.sync.outcome import Outcome, reporting_to
from gitsync.sync.plan import Scope
from gitsync.sync.planner import Planner
from gitsync.sync.release import Release
from gitsync.sync.state import AppState

_SUSPENDED = "the app is suspended"
_CHANGED = Note("OutOfSync", f"it is not as gitsync last applied it, and {_SUSPENDED}")


@dataclass(frozen=True)
class Comparer:
    app: AppSpec
    record: Record
    target: Target

    def compare(self, release: Release, scope: Scope, state: AppState) -> Outcome:
        """Returns a note for each object. One that cannot be compared is Unknown."""
        outcome, items = Outcome(), [item for item in scope.select(release) if not item.is_hook]
        refs = [item.ref for item in items]
        with reporting_to(outcome):
            self.record.load(trust=True)
            observed = Observer(self.target.cluster, self.app.name).look(refs)
            plan = Planner(self.app, self.record, self.target, state, release, observed).plan(scope)
            steps = [step for step in plan.steps if not step.desired.is_hook]
            applier = Applier(self.record, self.target, self.app.namespace, (), _never, _leave)
            writes = applier.dry_run(steps, plan.conflicts).writes
            outcome.seen, notes = applier.result.seen, applier.result.notes
            for ref, write in writes.items():
                notes[ref] = _leave(ref, write.drift) if write.drift else _CHANGED
            # A repair's plan leaves out the objects that were last written in another version.
            for ref in set(refs) - {step.ref for step in steps}:
                entry = self.record.inventory.entries.get(ref)
                is_changed = (
                    entry and entry.fingerprint and not matches_git(observed.live.get(ref), entry, None)
                )
                notes[ref] = state.objects.notes.get(ref) or (_CHANGED if is_changed else SYNCED)
            notes |= {step.ref: note for step in steps if (note := self._added_keys(step, notes))}
            outcome.notes = {ref: _without_failure(note) for ref, note in notes.items()}
        why = outcome.problems[0].message if outcome.problems else "the server gave no clear answer"
        unknown = Note("Unknown", f"it cannot be compared with Git: {why}", recheck=True)
        outcome.notes = dict.fromkeys(refs, unknown) | outcome.notes
        return outcome

    def _added_keys(self, step: Step, notes: dict[Ref, Note]) -> Note | None:
        """A key that was added to a Secret is no drift, but the Pods do not get it from the hashed copy."""
        note, item = notes.get(step.ref), step.desired
        if not (item.hashed_name and note and note.sync == "Synced" and note.message):
            return None
        live = self.target.cluster.get(step.ref)
        is_same = live is None or content_of(step.ref, live) == content_of(step.ref, item.body)
        return None if is_same else Note("OutOfSync", note.message, has_other_data=True)


def _leave(ref: Ref, drift: Drift) -> Note:
    return left_alone(drift, _SUSPENDED)


def _without_failure(note: Note) -> Note:
    """No write was tried, so an object that the server would refuse to restore only differs."""
    if note.sync != "Failed":
        return note._replace(recheck=note.recheck and note.sync == "Unknown")
    return Note("OutOfSync", f"it was changed, and cannot be restored: {note.message}")


def _never(change: object) -> None:
    raise AssertionError("a comparison changes nothing")
