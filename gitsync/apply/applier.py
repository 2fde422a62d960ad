"""Carries out the steps of a plan: checks them, records them, then writes them in order."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from gitsync.apply.declare import defined_kind
from gitsync.apply.hashing.copies import SERVICE_ACCOUNT_TOKEN
from gitsync.apply.prerequisites import missing_namespace, wait_until_served
from gitsync.apply.restart_guard import RestartGuard
from gitsync.apply.ssa.drift import Drift
from gitsync.apply.ssa.errors import explain, is_inconclusive, may_be_fixed_by
from gitsync.apply.ssa.merge import Merger, Write
from gitsync.apply.steps import PENDING, Step, pins_ahead
from gitsync.cluster.deletion import Deleter
from gitsync.cluster.errors import ApiError, Unreachable, webhook_is_down
from gitsync.cluster.target import Target
from gitsync.model import kinds
from gitsync.model.live import Live
from gitsync.model.objects import GroupKind, Ref
from gitsync.model.problems import Failure, Problem
from gitsync.model.record import Entry
from gitsync.model.report import Change, Note, OnChange, Report
from gitsync.store.record import Record

# How long the server's caches may take to catch up with a CRD, Role or policy that we have just written.
_SECONDS_TO_SETTLE = 3
_NOT_CHECKED = Note("Unknown", "not checked")
_LACKS_KIND = Note("OutOfSync", "waiting for the cluster to serve its kind")

Result = TypeVar("Result")
WhyLeaveDrift = Callable[[Ref, Drift], Note | None]


@dataclass
class Applied(Report):
    seen: dict[Ref, Live] = field(default_factory=dict)  # objects that match Git as of this version


class _Foundations(NamedTuple):
    """The Namespaces and CRDs that must be written before the `late` steps can be checked."""

    foundations: list[Step]
    implicit_namespace: str | None
    defined: set[GroupKind]
    late: list[Step]


class DryRunResult(NamedTuple):
    writes: dict[Ref, Write]  # a step with neither a write nor a note could not be judged
    implicit_namespace: str | None
    needs_foundations: Callable[[Ref], bool]  # it cannot be checked before its Namespace or CRD is written


@dataclass(eq=False)
class Applier:
    """Applies the steps of one plan."""

    record: Record
    target: Target
    namespace: str  # the app's default one
    leaving: Collection[Ref]  # the objects that have left Git
    on_change: OnChange
    why_leave_drift: WhyLeaveDrift

    def __post_init__(self) -> None:
        cluster = self._cluster = self.target.cluster
        self._merger = RestartGuard(cluster, Merger(cluster, self.target.owner, Deleter(self.target)))
        self.result = Applied()
        self.a_change_failed = False
        self.has_passed_first_check = False  # everything that can be checked without a write is valid
        self.met_admission = False  # admission kept some object from being checked
        self._checked: dict[Ref, Write] = {}
        self._written: dict[Ref, Entry] = {}
        self._pins: dict[Ref, Entry | None] = {}  # stored with the first entries
        self._matching: dict[Ref, Entry] = {}  # changed in Git, but with nothing to write
        self.changing: set[GroupKind] = set()
        self._redefined: set[GroupKind] = set()
        self._admission: list[Step] = []
        self.is_refused = False  # something is invalid, so nothing more is written
        self._settled_at = 0.0
        self._keeps_evidence = False

    @contextmanager
    def recording(self, steps: Sequence[Step]) -> Iterator[None]:
        """Surrounds the whole apply, and records what was written, however it ends."""
        self.result.notes |= _verdicts(steps)
        try:
            yield
        except BaseException:
            with suppress(Failure):  # what was recorded ahead is enough to recover from
                self.record.confirm(self._written)
            raise
        else:
            self.record.confirm(self._written)
        finally:
            for step in self._undecided(steps):
                self.result.notes[step.ref] = PENDING if step.changed_in_git else _NOT_CHECKED

    def check(self, steps: Sequence[Step], conflicts: Mapping[Ref, Problem]) -> bool:
        """Dry-runs every write, and returns whether all are valid. It writes only Namespaces and CRDs."""
        self._pins = pins_ahead(steps)
        foundations, implicit, defined, late = self._check_early(steps, conflicts)
        if self.is_refused:
            return False
        self.has_passed_first_check = True
        self._write_foundations(foundations, implicit)
        if self.is_refused:
            return False
        self._redefined = defined
        self._check(late)
        return not self.is_refused

    def dry_run(self, steps: Sequence[Step], conflicts: Mapping[Ref, Problem]) -> DryRunResult:
        """Does as much of the check as is possible without any write."""
        self._keeps_evidence = True
        self.result.notes |= _verdicts(steps)
        foundations, implicit, defined, late = self._check_early(steps, conflicts)
        new = (step.ref for step in foundations if not step.live)
        absent = {implicit, *(ref.name for ref in new if ref.group_kind == kinds.NAMESPACE)}

        def awaits(ref: Ref) -> bool:
            return ref.namespace in absent or ref.group_kind in defined

        self._check([step for step in late if step.live or not awaits(step.ref)])
        # The live CRD may refuse what the commit's CRD allows.
        excused = {step.ref for step in late if awaits(step.ref)} & {p.ref for p in self.result.problems}
        self.result.problems = [problem for problem in self.result.problems if problem.ref not in excused]
        self.result.notes = {ref: note for ref, note in self.result.notes.items() if ref not in excused}
        return DryRunResult(self._checked, implicit, awaits)

    def _check_early(self, steps: Sequence[Step], conflicts: Mapping[Ref, Problem]) -> _Foundations:
        for step in steps:
            if step.ref in conflicts:
                self._fail(step, conflicts[step.ref], refuses=step.changed_in_git)
        self.changing = {step.ref.group_kind for step in self._undecided(steps) if step.verdict == "write"}
        self.changing |= {ref.group_kind for ref in self.leaving} & kinds.ADMISSION
        foundations = [step for step in self._undecided(steps) if step.ref.group_kind in kinds.FOUNDATIONS]
        self._check(foundations)
        foundations = self._undecided(foundations)
        rest = [step for step in self._undecided(steps) if step.ref.group_kind not in kinds.FOUNDATIONS]
        self._admission = [step for step in rest if step.ref.group_kind in kinds.ADMISSION and step.live]
        implicit = missing_namespace(self._cluster, self.namespace, steps)
        namespaces = {implicit, *(s.ref.name for s in foundations if s.ref.group_kind == kinds.NAMESPACE)}
        defined = {defined_kind(s.desired.body) for s in foundations if s.ref.group_kind == kinds.CRD}
        late = {s.ref for s in rest if s.ref.namespace in namespaces or s.ref.group_kind in defined}
        self._check([step for step in rest if step.ref not in late])
        return _Foundations(foundations, implicit, defined, [step for step in rest if step.ref in late])

    def write_existing_admission(self) -> None:
        """Changes the webhooks and policies that exist already, with no write to the record first."""
        self._write(self._undecided(self._admission))

    def write(self, steps: Sequence[Step], **head: Any) -> None:
        """Records the steps together with `head`, and then writes their objects in order."""
        ahead = {s.ref: self._matching.get(s.ref) or s.entry_ahead() for s in steps if not s.desired.is_hook}
        self.record.update(self._pins | ahead | self._written, **head)
        self._pins = {}
        for _, stage in groupby(sorted(self._undecided(steps), key=_stage), _stage):
            self._write(list(stage))

    def _undecided(self, steps: Sequence[Step]) -> list[Step]:
        return [step for step in steps if step.ref not in self.result.notes]

    def _write_foundations(self, foundations: Sequence[Step], implicit_namespace: str | None) -> None:
        self.record.update({step.ref: step.entry_ahead() for step in foundations})
        if implicit_namespace:
            # Not recorded, so never pruned: Git does not declare it.
            self._cluster.ensure_namespace(implicit_namespace)
            self.on_change(Change("created", kinds.NAMESPACE.ref("", implicit_namespace)))
        self._write(foundations)
        self.is_refused = any(self.result.notes[step.ref].sync == "Failed" for step in foundations)
        if not self.is_refused:
            crds = [step.desired for step in foundations if step.ref.group_kind == kinds.CRD]
            wait_until_served(self._cluster, crds)

    def _check(self, steps: Sequence[Step]) -> None:
        self._cluster.in_parallel(self._check_one, [step for step in steps if not step.desired.lacks_kind])

    def _check_one(self, step: Step) -> None:
        try:
            write = self._with_retries(step, lambda again: self._merger.prepare(step, look_again=again))
        except Failure as failure:
            if isinstance(failure, ApiError) and is_inconclusive(failure, self.changing):
                if webhook_is_down(failure.message) or may_be_fixed_by(failure, kinds.ADMISSION):
                    self.met_admission = True
                self._cluster.interrupt.raise_if_superseded()  # such answers can be slow
            else:
                # Drift that cannot be repaired must not hold up a commit.
                self._fail(step, self._explain(step, failure), refuses=step.changed_in_git)
        else:
            if not self._needs_nothing(step, write):
                # A sync drops the live objects, which would take much memory.
                self._checked[step.ref] = write if self._keeps_evidence else replace(write, evidence=None)

    def _needs_nothing(self, step: Step, write: Write) -> bool:
        if write.verb is None:
            self.result.notes[step.ref] = write.note
            if write.live and write.note.sync == "Synced":
                self.result.seen[step.ref] = write.live
                if step.changed_in_git:
                    self._matching[step.ref] = step.entry_after(write.live)
            return True
        drift = None if step.desired.copy_of else write.drift  # a hashed copy is always repaired
        note = self.why_leave_drift(step.ref, drift) if drift else None
        if note:
            self.result.notes[step.ref] = note
        return note is not None

    def _write(self, steps: Sequence[Step]) -> None:
        notes, ready = self.result.notes, []
        for step in steps:
            if step.desired.lacks_kind:
                notes[step.ref] = _LACKS_KIND
            elif missing := next((ref for ref in step.desired.needs if _is_missing(notes.get(ref))), None):
                problem = step.desired.problem(f"waiting for {missing}, which it mounts", transient=True)
                self._fail(step, problem)
            elif step.ref.group_kind in kinds.ADMISSION and not step.live and self.result.problems:
                notes[step.ref] = Note(
                    "OutOfSync", "waiting for the other objects, since it could block them"
                )
            else:
                ready.append(step)
        self._cluster.in_parallel(self._write_one, ready)
        if ready:
            self._settled_at = time.monotonic() + _SECONDS_TO_SETTLE

    def _write_one(self, step: Step) -> None:
        patching: Write | None = None  # an earlier attempt, whose patches may have made the whole change

        def attempt(again: bool) -> None:
            nonlocal patching
            checked = self._checked.pop(step.ref, None)
            write = checked or self._merger.prepare(step, look_again=again)
            if patching and write.verb is None and write.live and write.note.sync == "Synced":
                # Only the patch that sets the fields' owner can be left. Without it they are never removed.
                live = self._merger.perform(step, write) if write.patches else write.live
                write = replace(patching, note=write.note)
            elif checked or not self._needs_nothing(step, write):
                patching = write if write.patches else patching
                live = self._merger.perform(step, write)
            else:
                return
            if write.note.sync != "OutOfSync":  # otherwise the next sync must look at it again
                self._written[step.ref] = step.entry_after(live)
                self.result.seen[step.ref] = live
            self.result.notes[step.ref] = write.note
            if write.verb and live.resource_version != (write.live and write.live.resource_version):
                verb = "repaired" if write.drift else write.verb
                self.on_change(Change(verb, step.ref, str(write.drift or "")))

        try:
            self._with_retries(step, attempt)
        except Failure as failure:
            self._fail(step, self._explain(step, failure))
            self._cluster.interrupt.raise_if_superseded()

    def _with_retries(self, step: Step, attempt: Callable[[bool], Result]) -> Result:
        """Runs `attempt`. It retries after a conflict, and while the server catches up with our writes."""
        for tries, _ in enumerate(self._cluster.interrupt.attempts(_SECONDS_TO_SETTLE)):
            try:
                return attempt(tries > 0)
            except ApiError as error:
                last = error
                raced = error.status == 409 or any(it.get("field") == "metadata.uid" for it in error.causes)
                unsettled = time.monotonic() < self._settled_at and (
                    step.ref.group_kind in self._redefined
                    or (self.record.inventory.declares(step.ref) and may_be_fixed_by(error, self.changing))
                )
                if not (raced or unsettled):
                    raise
        raise last

    def _explain(self, step: Step, failure: Failure) -> Problem:
        if isinstance(failure, Unreachable):
            raise failure
        if isinstance(failure, ApiError):
            return explain(failure, step.desired, self._cluster, self.leaving)
        return failure.problems[0]

    def _fail(self, step: Step, problem: Problem, *, refuses: bool = False) -> None:
        self.result.problems.append(problem)
        self.result.notes[step.ref] = Note("Failed", problem.message)
        if step.changed_in_git:
            self.a_change_failed = True
        if refuses:
            self.is_refused = True


def _verdicts(steps: Sequence[Step]) -> dict[Ref, Note]:
    return {step.ref: step.verdict for step in steps if isinstance(step.verdict, Note)}


def _is_missing(note: Note | None) -> bool:
    return note is not None and (note.sync == "Failed" or (note.sync == "OutOfSync" and note.recheck))


def _stage(step: Step) -> int:
    # The token controller deletes a token whose account does not exist yet.
    is_token = step.ref.group_kind == kinds.SECRET and step.desired.body.get("type") == SERVICE_ACCOUNT_TOKEN
    return kinds.stage_of(kinds.ROLE_BINDING if is_token else step.ref.group_kind)
