"""Skips a write that would restart Pods or rerun a Job only because mutating admission changes it."""

from __future__ import annotations

from dataclasses import dataclass

from gitsync.apply.jobs import JobNotWritable
from gitsync.apply.ssa.adoption import ADOPTED_MANAGER
from gitsync.apply.ssa.drift import find_drift
from gitsync.apply.ssa.dry_run import after_admission, asks_for_new_templates
from gitsync.apply.ssa.merge import Evidence, Merger, Write
from gitsync.apply.ssa.preserved import ORIGIN_PATH, OWNERSHIP_PATHS, with_marks_of
from gitsync.apply.steps import Step
from gitsync.cluster.client import Cluster, version_of
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.digests import content_part
from gitsync.model.live import Live
from gitsync.model.objects import Json, dig, group_kind_of, without
from gitsync.model.pod_templates import Path, templates
from gitsync.model.problems import Failure
from gitsync.model.report import Note

_NOT_WRITTEN = Note("Synced", "not updated, because admission would change its pod template on any write")


@dataclass(frozen=True)
class _MarksOnly(Write):
    """A write whose body is a merge patch of gitsync's own label and annotations."""


class RestartGuard:
    """Wraps the Merger of one sync."""

    def __init__(self, cluster: Cluster, merger: Merger) -> None:
        self._cluster = cluster
        self._merger = merger

    def prepare(self, step: Step, *, look_again: bool = False) -> Write:
        try:
            write = self._merger.prepare(step, look_again=look_again)
        except JobNotWritable as job:
            return self._prepare_unwritable_job(step, job)
        if self._only_restarts(step, write):
            message = "; ".join(filter(None, (_NOT_WRITTEN.message, write.note.message)))
            return Write(None, write.body, write.live, note=Note("Synced", message))
        return write

    def perform(self, step: Step, write: Write) -> Live:
        if isinstance(write, _MarksOnly):
            return self._cluster.live(step.ref, self._set_marks(step, write.body))
        return self._merger.perform(step, write)

    def _only_restarts(self, step: Step, write: Write) -> bool:
        """Whether the write changes a pod template although Git changed nothing, or only moved the file."""
        if write.verb != "updated" or not (write.live and write.evidence):
            return False
        live, result, takeover = write.evidence.live, write.evidence.result, write.evidence.takeover
        if result is None or _pod_parts(result) == _pod_parts(live):
            return False
        removes_fields = takeover and takeover.removes.keys() - {ADOPTED_MANAGER}
        if removes_fields or any("spec" in patch for patch in write.patches):
            return False
        entry = step.entry
        is_as_last_written = (
            entry is not None
            and entry.fingerprint == write.live.fingerprint
            and content_part(entry.digest) == content_part(step.desired.digest)
        )
        if not is_as_last_written and asks_for_new_templates(write.body, live, result):
            return False
        admitted = after_admission(self._cluster, step.ref, live)
        if is_as_last_written:  # admission now gives another answer, for example because a tag has moved
            for path in _pod_parts(result):  # a template inside a list is not removed, and is still compared
                admitted, result = (without(each, *map(str, path)) for each in (admitted, result))
        return find_drift(without(admitted, *ORIGIN_PATH), without(result, *ORIGIN_PATH), {}) is None

    def _prepare_unwritable_job(self, step: Step, job: JobNotWritable) -> Write:
        desired, live = step.desired, self._cluster.live(step.ref, job.live)
        note = _NOT_WRITTEN
        if fields := ", ".join(job.unapplied_fields):
            message = f"{fields} cannot be updated, since admission also changes the immutable template"
            fix = "deleting the Job applies the change, and runs the Job again"
            note = Note("OutOfSync", f"{message}; {fix}", recheck=True)
        if all(dig(job.live, *path) == dig(desired.body, *path) for path in OWNERSHIP_PATHS):
            return Write(None, desired.body, live, note=note)
        # Without the marks, this app would not watch the Job, and its last app might prune it.
        patch = with_marks_of(desired.body, {"metadata": {"uid": live.uid}})
        result = self._set_marks(step, patch, dry_run=True)
        return _MarksOnly("updated", patch, live, note=note, evidence=Evidence(job.live, result))

    def _set_marks(self, step: Step, patch: Json, *, dry_run: bool = False) -> Json:
        """Patches a Job's metadata through its status subresource, which never changes its spec."""
        version = version_of(step.desired.body)
        try:
            return self._cluster.merge_patch(
                step.ref, patch, version, subresource="status", dry_run=dry_run, metadata_only=False
            )
        except ApiError as error:
            if error.status != 403:
                raise
            cause = "it cannot be marked as this app's, since admission changes its immutable template"
            fix = "let gitsync's account patch jobs/status, or limit the mutating webhook to CREATE for Jobs"
            raise Failure(step.desired.problem(cause, fix=fix)) from None


def _pod_parts(body: Json) -> dict[Path, Json]:
    """The parts of an object whose change restarts containers."""
    return {("spec",): body["spec"]} if group_kind_of(body) == kinds.POD else templates(body)
