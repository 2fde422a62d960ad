"""The gate chain: everything that may hold an app back. To add a gate, add it to `gate_chain`.

A sync asks the chain three times, as it learns more: before it does anything, once it has a commit
to apply, and once it has the plan. Repairs and the collector ask only the first question.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from gitsync.cluster.target import Target
from gitsync.config import AppSpec
from gitsync.model.controls import Rollback
from gitsync.model.objects import Json
from gitsync.model.record import CommitHold, Inventory
from gitsync.store.store import STATUS, Store
from gitsync.sync.backup import is_installed_here
from gitsync.sync.plan import Plan
from gitsync.sync.siblings import AppDirectory, Siblings
from gitsync.sync.state import AppState

_MOST_CHANGES_LISTED = 500


@dataclass(frozen=True)
class Proposal:
    """What the app is about to do. With neither field it is only asking whether it may act at all."""

    siblings: Siblings | None = None  # set where it is about to move to another commit
    plan: Plan | None = None


@dataclass(frozen=True)
class Allow:
    pass


@dataclass(frozen=True)
class Wait:
    reason: str
    until: Callable[[], bool] | None = None  # polled. With None, only a change of the controls ends it


@dataclass(frozen=True)
class Hold:
    """The commit needs a person's approval."""

    commit: CommitHold


GateResult = Allow | Wait | Hold


class Gate(Protocol):
    def check(self, proposal: Proposal, state: AppState) -> GateResult:
        """Decides whether the app may go on. It may read, but it never writes."""


def gate_chain(app: AppSpec, directory: AppDirectory, store: Store, target: Target) -> Sequence[Gate]:
    return SuspensionGate(), DependencyGate(app, directory, store, target), ApprovalGate(app)


def moves_to_another_commit(sha: str, inventory: Inventory, pin: Rollback | None) -> bool:
    """Whether a sync of Git's head must ask the gates about that commit."""
    return sha != inventory.revision and not (pin and inventory.revision)


def check_gates(gates: Sequence[Gate], proposal: Proposal, state: AppState) -> GateResult:
    """Returns the first objection."""
    results = (gate.check(proposal, state) for gate in gates)
    return next((result for result in results if not isinstance(result, Allow)), Allow())


class SuspensionGate:
    def check(self, proposal: Proposal, state: AppState) -> GateResult:
        return Wait("the app is suspended until `gitsync resume`") if state.controls.suspended else Allow()


class DependencyGate:
    """Waits for the apps in `dependsOn`. It comes before the plan, which may need their CRDs."""

    def __init__(self, app: AppSpec, directory: AppDirectory, store: Store, target: Target) -> None:
        self._names = app.depends_on
        self._directory = directory
        self._store = store
        self._target = target

    def check(self, proposal: Proposal, state: AppState) -> GateResult:
        if proposal.siblings is None:
            return Allow()
        is_behind = cache(proposal.siblings.is_behind)
        reason = self._why_wait(is_behind)
        return Wait(reason, lambda: self._why_wait(is_behind) != reason) if reason else Allow()

    def _why_wait(self, is_behind: Callable[[str, str | None], bool]) -> str | None:
        for name in self._names:
            status = self._status_of(name)
            if "sync" not in status:
                return f"waiting for the app {name}, which has never synced"
            if status["sync"] != "Synced":
                return f"waiting for the app {name}, which is {status['sync']}"
            if is_behind(name, status["revision"]):
                return f"waiting for the app {name} to reach this commit"
            if status["health"] != "Healthy":
                return f"waiting for the app {name}, which is {status['health']}"
        return None

    def _status_of(self, name: str) -> Json:
        if summary := self._directory.summary_of(name):
            return summary.model_dump(include={"sync", "health", "revision"})
        part = self._store.read(name, STATUS)
        content = part.content if part else {}
        is_true = content.get("sync") != "Synced" or is_installed_here(self._store, self._target, name)
        return content if is_true else {}


class ApprovalGate:
    """Holds each new release of an app with `sync: manual`. Commits with equal output share one hold."""

    def __init__(self, app: AppSpec) -> None:
        self._is_manual = app.sync == "manual"

    def check(self, proposal: Proposal, state: AppState) -> GateResult:
        plan, held = proposal.plan, state.inventory.commit_hold
        if not (self._is_manual and plan and plan.is_new_release and plan.scope.purpose == "sync"):
            return Allow()
        release = plan.release
        if held is None or not release.continues(held.output):
            return Hold(CommitHold(secrets.token_hex(4), release.commit.sha, release.output, _changes(plan)))
        return Allow() if held.approved or state.controls.approved == held.id else Hold(held)


def _changes(plan: Plan) -> tuple[str, ...]:
    changes = [f"{'update' if s.live else 'create'} {s.ref}" for s in plan.steps if s.verdict == "write"]
    changes += [f"prune {ref}" for ref in plan.prunes.may_delete]
    changes += [f"hook {hook.ref}" for hook in plan.hooks]
    if (more := len(changes) - _MOST_CHANGES_LISTED) > 0:
        changes[-more:] = [f"and {more} more"]
    return tuple(changes)
