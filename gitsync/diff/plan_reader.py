"""Turns a plan and its dry run into one finding for each object."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from gitsync.apply.applier import DryRunResult
from gitsync.apply.hashing.names import suffixed_by_kustomize
from gitsync.apply.hooks import PHASES, Hooks
from gitsync.apply.ssa.merge import Evidence, Write
from gitsync.apply.steps import Step
from gitsync.cluster.client import version_of
from gitsync.cluster.errors import ApiError
from gitsync.cluster.target import Target
from gitsync.config import AppSpec
from gitsync.diff.fields import as_far_as_declared
from gitsync.diff.finding import COLLECTED, RELEASED, Finding, hook_reason
from gitsync.diff.merged import merged
from gitsync.diff.own_names import OwnNames, unsuffixed
from gitsync.diff.past import Past
from gitsync.diff.report import Findings
from gitsync.gc.plan import PrunePlan
from gitsync.model import kinds
from gitsync.model.annotations import COPY_OF
from gitsync.model.hooks import Phase
from gitsync.model.live import Observed
from gitsync.model.objects import Json, Ref, dig
from gitsync.model.pod_templates import mounted_config
from gitsync.model.problems import Problem
from gitsync.model.record import Inventory
from gitsync.model.report import Note, Report
from gitsync.sync.release import Release


class PlanReader:
    def __init__(
        self,
        app: AppSpec,
        target: Target,
        inventory: Inventory,
        release: Release,
        past: Past,
        variables: Collection[str],
    ) -> None:
        self._app = app
        self._owner = target.owner
        self._cluster = target.cluster
        self._entries = inventory.entries
        self._desired = desired = release.desired
        self._past = past
        declared = [*desired.values(), *past.declared.values()]
        masking = release.rendered.masking | past.masking
        self.found = Findings(OwnNames(desired), declared, variables, masking=masking)
        # Kustomize's hashed config, by its own name.
        self._generated = {
            self.found.names.ref(ref): ref
            for ref, item in desired.items()
            if item.collected and not item.copy_of
        }

    def add_steps(self, steps: Sequence[Step], dry_run: DryRunResult, result: Report) -> None:
        def look(step: Step) -> Finding | None:
            if note := result.notes.get(step.ref):
                return self._noted(step, note)
            return self._written(step, dry_run.writes.get(step.ref))

        self.found.problems += result.problems
        looked = self._cluster.in_parallel(look, steps)
        findings = {finding.ref: finding for finding in looked if finding}
        self._learn_names_in_use(findings)
        for ref, copy in list(findings.items()):
            if own := self._desired[ref].copy_of:
                del findings[ref]
                # A new copy goes without saying, but not the repair of one.
                config = findings.get(ref._replace(name=own))
                if config and config.action == "match" and copy.reason and copy.action != "match":
                    action = "keep" if copy.action == "keep" else "change"
                    findings[config.ref] = self._finding(
                        config.ref, action, f"its hashed copy: {copy.reason}"
                    )
        self.found.objects += findings.values()
        judged = result.notes.keys() | dry_run.writes.keys()
        if count := sum(step.ref not in judged and not step.desired.copy_of for step in steps):
            what = "1 object" if count == 1 else f"{count} objects"
            self.found.notes.append(
                f"The server cannot check {what} until more of the commit is in, such as a Namespace."
            )
        if name := dry_run.implicit_namespace:
            body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            self.found.objects.append(Finding(kinds.NAMESPACE.ref("", name), "create", after=body))

    def add_hooks(self, hooks: Hooks) -> None:
        phases: dict[Ref, set[Phase]] = defaultdict(set)
        for phase in PHASES:
            for item in hooks.due(phase):
                phases[item.ref].add(phase)
        for ref, its_phases in phases.items():
            if reason := hook_reason(its_phases.__contains__):
                last, body = self._past.declared.get(ref), self._desired[ref].body
                self.found.objects.append(
                    self._finding(ref, "hook", reason, before=last and last.body, after=body)
                )

    def add_prunes(
        self, prunes: PrunePlan, waits_for: Callable[[Ref], str | None], observed: Observed
    ) -> None:
        def add(ref: Ref, action: Any, reason: str | None) -> None:
            last = self._past.declared.get(ref) if action != "keep" else None
            self.found.objects.append(self._finding(ref, action, reason, before=last and last.body))

        for candidate in prunes.delete:
            add(candidate.ref, "prune", (user := waits_for(candidate.ref)) and f"it waits for {user}")
        for ref in prunes.held:
            add(ref, "held", prunes.hold and prunes.hold.reason)
        for candidate in prunes.release:
            add(candidate.ref, "keep", RELEASED)
        for ref, note in prunes.notes.items():
            if note.sync == "Unknown":
                self.found.problems.append(Problem(note.message or "", ref=ref))
            else:
                add(ref, "keep", note.message)
        for ref, entry in self._entries.items():
            live, own = observed.live.get(ref), unsuffixed(ref.name)
            if entry.collected and own and ref not in self._desired:
                self.found.names.add(ref.name, (live and live.copy_of) or own)
                has_left = not entry.left_at and ref._replace(name=own) not in self._generated
                if has_left and live and not live.copy_of:
                    add(
                        ref,
                        "prune" if self._app.prune else "keep",
                        COLLECTED if self._app.prune else "pruning is off",
                    )

    def _noted(self, step: Step, note: Note) -> Finding | None:
        if note.sync == "Failed":
            self.found.refused[step.ref] = self._finding(
                step.ref, "keep", before=self._read(step), is_live=True
            )
        elif note.sync == "Unknown" and step.unknown:
            self.found.problems.append(step.desired.problem(f"it cannot be compared: {note.message}"))
        elif note.deleting_since:
            return self._finding(step.ref, "create", note.message, after=step.desired.body)
        elif note.sync in ("Paused", "Unknown", "OutOfSync"):
            return self._finding(step.ref, "keep", note.message)
        elif note.sync == "Synced" and not step.desired.is_hook:
            return Finding(step.ref, "match")
        return None

    def _written(self, step: Step, write: Write | None) -> Finding:
        """With no `write`, the server cannot judge the object until more of the commit is in."""
        body = write.body if write else step.desired.body
        evidence = write.evidence if write else (live := self._read(step)) and Evidence(live)
        reason = f"drift: {write.drift}" if write and write.drift else None
        if not evidence:
            finding = self._finding(step.ref, "create", reason, after=body)
        else:
            is_replaced = write is not None and write.verb == "replaced"
            adopting = step.live is not None and step.live.owner != self._owner and step.entry is None
            finding = self._finding(step.ref, "replace" if is_replaced else "change", reason, is_live=True)
            before, after = evidence.live, body
            if evidence.result:
                after = merged(self._cluster, step.ref, body, before, evidence.result, evidence.takeover)
            else:
                before = as_far_as_declared(before, [body, *(item.body for item in finding.in_git)])
            finding = replace(finding, before=before, after=after, adopting=adopting)
        if reason and not (self._app.self_heal or step.desired.copy_of):
            return replace(finding, action="keep", reason=f"{reason}, and self-heal is off")
        if write and write.note.message:
            return replace(finding, reason="; ".join(filter(None, (reason, write.note.message))))
        return finding

    def _finding(self, ref: Ref, action: Any, reason: str | None = None, **details: Any) -> Finding:
        in_git = tuple(each[ref] for each in (self._desired, self._past.declared) if ref in each)
        entry = self._entries.get(ref)
        # Whatever deployed it before us may have used the same secrets.
        unknown = not (self._past.is_exact and entry.fingerprint) if entry else self.found.has_secrets
        return Finding(ref, action, reason, in_git=in_git, of_unknown_past=unknown, **details)

    def _learn_names_in_use(self, findings: dict[Ref, Finding]) -> None:
        """Also makes the Kustomize config that workloads mount now the `before` of what follows it."""
        names = self.found.names
        mounted = {
            used
            for finding in findings.values()
            if finding.before
            for used in mounted_config(finding.before, finding.ref.namespace)
            if used not in self._desired and unsuffixed(used.name)
        }

        def look(ref: Ref) -> None:
            own = ref._replace(name=unsuffixed(ref.name) or "")
            successor = self._generated.get(own)
            body = self._get(ref, metadata_only=successor is None)
            if copy_of := dig(body, "metadata", "annotations", COPY_OF):
                names.add(ref.name, copy_of)
            elif ref in self._entries and self._entries[ref].collected:
                names.add(ref.name, own.name)
            if body and successor in findings and successor and suffixed_by_kustomize(ref, body):
                names.add(ref.name, own.name)
                old, new = self._finding(ref, "change"), self._desired[successor]
                findings[successor] = replace(
                    old, ref=successor, before=body, after=new.body, in_git=(new, *old.in_git), is_live=True
                )

        self._cluster.in_parallel(look, sorted(mounted))

    def _read(self, step: Step) -> Json | None:
        return self._get(step.ref, version_of(step.desired.body)) if step.live else None

    def _get(self, ref: Ref, version: str | None = None, *, metadata_only: bool = False) -> Json | None:
        """For what only makes the diff more exact."""
        try:
            return self._cluster.get(ref, version, metadata_only=metadata_only)
        except ApiError as error:
            if error.transient and error.status != 503:
                raise
            return None
