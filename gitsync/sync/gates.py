"""What may hold a commit back before it is applied: other apps, and `sync: manual`."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from functools import cache

from gitsync.apply.steps import Step
from gitsync.apps.lookups import Address
from gitsync.config import AppSpec
from gitsync.model.controls import Controls
from gitsync.model.objects import Json, Ref
from gitsync.model.problems import Failure
from gitsync.model.record import Gate
from gitsync.runtime.cancellation import Waiting
from gitsync.store.record import Record
from gitsync.store.store import STATUS, State
from gitsync.sync.backup import is_installed_here
from gitsync.sync.same_commit import CommitMatcher, Reader
from gitsync.sync.siblings import AppDirectory

_MOST_CHANGES_LISTED = 500


def require_dependencies(app: AppSpec, family: AppDirectory, state: State, matcher: CommitMatcher) -> None:
    def status_of(name: str) -> Json:
        if summary := family.summary_of(name):
            return summary.model_dump(include={"sync", "health", "revision"})
        part = state.read(name, STATUS)
        content = part.content if part else {}
        return content if content.get("sync") != "Synced" or is_installed_here(state, name) else {}

    @cache
    def is_behind(name: str, revision: str | None) -> bool:
        """It reads the same commit, and has yet to apply it."""
        if (other := family.apps.get(name)) is None or revision == matcher.sha:
            return False
        reader = Reader(Address.of(other), other.ref, revision)
        if isinstance(answer := matcher.match([reader])[reader], Failure):
            raise answer
        return answer

    def why_wait() -> str | None:
        for name in app.depends_on:
            status = status_of(name)
            if "sync" not in status:
                return f"waiting for the app {name}, which has never synced"
            if status["sync"] != "Synced":
                return f"waiting for the app {name}, which is {status['sync']}"
            if is_behind(name, status["revision"]):
                return f"waiting for the app {name} to reach this commit"
            if status["health"] != "Healthy":
                return f"waiting for the app {name}, which is {status['health']}"
        return None

    if message := why_wait():
        raise Waiting(message, lambda: why_wait() != message)


def is_approved(
    record: Record, controls: Controls, sha: str, output: str, steps: Sequence[Step], leaving: Sequence[Ref]
) -> bool:
    """Otherwise the commit is recorded as held, with what it would do. Commits of equal output are one."""
    gate = record.inventory.gate
    if gate and gate.output == output:
        if gate.approved or controls.approved == gate.id:
            record.update(gate=gate._replace(approved=True, changes=()))
            return True
        return False
    changes = [
        f"{'update' if step.live else 'create'} {step.ref}" for step in steps if step.verdict == "write"
    ]
    changes += [f"prune {ref}" for ref in sorted(leaving)]
    changes += [f"hook {step.ref}" for step in steps if step.desired.is_hook]
    if (more := len(changes) - _MOST_CHANGES_LISTED) > 0:
        changes[-more:] = [f"and {more} more"]
    record.update(gate=Gate(secrets.token_hex(4), sha, output, tuple(changes)))
    return False
