"""What a sync leaves behind: how it ended, and what the next pass should know."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gitsync.model.controls import Controls, Rollback
from gitsync.model.desired import Desired, DesiredSet
from gitsync.model.files import Commit
from gitsync.model.live import Live
from gitsync.model.objects import Ref, Rendered
from gitsync.model.problems import Failure, Problem
from gitsync.model.record import Inventory
from gitsync.model.report import Report
from gitsync.runtime.cancellation import Interrupted, Waiting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    commit: Commit
    rendered: Rendered
    desired: DesiredSet
    output: str
    awaited: tuple[Problem, ...]
    focus: tuple[Ref, ...] | None = None  # where set, all other objects are as in the release before it

    def in_focus(self) -> Collection[Desired]:
        return self.desired.values() if self.focus is None else [self.desired[ref] for ref in self.focus]


@dataclass
class Outcome(Report):
    """How one sync ended, however far it got."""

    commit: Commit | None = None  # under a rollback, the pinned one
    rollback: Rollback | None = None
    before: Inventory = field(default_factory=Inventory)  # as the sync found it
    release: Release | None = None
    is_install: bool = False  # no commit was applied before, and none of the app's objects exists
    is_news: bool = False  # its output is not that of the last release
    began: bool = False  # the app's own objects have started to change
    applied: bool = False
    waiting: Waiting | None = None
    hook_failed: bool = False


@dataclass
class Memory:
    """What is known between passes, beside the inventory."""

    controls: Controls = field(default_factory=Controls)
    enforced: Release | None = None  # the last commit that began to apply
    settled: bool = False  # its sync left nothing to do
    seen: dict[Ref, Live] = field(default_factory=dict)  # each object as it last matched Git
    awaited_since: dict[Ref, float] = field(default_factory=dict)
    unused_since: dict[Ref, float] = field(default_factory=dict)
    job_endings: dict[Ref, tuple[str, str]] = field(default_factory=dict)  # the uid, and why it failed

    def how_job_ended(self, job: Ref, inventory: Inventory) -> str | None:
        """Why it failed, "" if it succeeded, or None. That outlasts the Job, which its TTL may remove."""
        uid, reason = self.job_endings.get(job, ("", ""))
        return reason if uid and job in inventory.entries and inventory.entries[job].uid == uid else None


@contextmanager
def reporting_to(report: Report) -> Iterator[None]:
    """Turns whatever ends the work into problems, so that the daemon lives on."""
    try:
        yield
    except Failure as failure:
        report.problems += failure.problems
    except Waiting as waiting:
        assert isinstance(report, Outcome)
        report.waiting = waiting
        if waiting.problem:
            report.problems.append(waiting.problem)
    except Interrupted:
        raise
    except Exception as error:
        log.exception("internal error")
        report.problems.append(
            Problem(f"internal error: {type(error).__name__}", "please report it, with the log")
        )
