"""Follows the hook that a release waits for, so that the status says when it is stuck, and why."""

from __future__ import annotations

import math
import time
from contextlib import suppress

from gitsync.apply.hooks import WaitingForHook, failed_hook
from gitsync.model.desired import Desired
from gitsync.model.health import Verdict
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure
from gitsync.model.record import HookRun
from gitsync.model.redact import REDACTOR
from gitsync.sync.judge import ReleaseJudge
from gitsync.sync.outcome import Outcome

_SECONDS_BETWEEN_LOOKS = 2.0


class HookMonitor:
    """A part of the reconciler. It asks the server, since no watch covers a release that has not begun."""

    def __init__(self, judge: ReleaseJudge) -> None:
        self.stuck: dict[Ref, Verdict] = {}
        self._judge = judge
        self._hook: Desired | None = None
        self._wait: WaitingForHook | None = None
        self._looked_at = -math.inf

    def synced(self, outcome: Outcome, run: HookRun | None) -> None:
        """Follows the hook that the sync stopped at. One that has timed out may still be stuck."""
        self._wait = outcome.waiting if isinstance(outcome.waiting, WaitingForHook) else None
        failed = failed_hook(run, outcome.plan.hooks) if run and outcome.plan else None
        hook = self._wait.hook if self._wait else failed or (self._hook if run else None)
        if not (hook and hook.ref in self.stuck):
            self.stuck = {}
        self._hook, self._looked_at = hook, -math.inf
        self.look()

    def look(self) -> float | None:
        """Updates `stuck`, and returns when to look again. Only a release that waits is polled."""
        if (hook := self._hook) is None:
            return None
        if (early_by := self._looked_at + _SECONDS_BETWEEN_LOOKS - time.monotonic()) > 0:
            return early_by
        with suppress(Failure):  # the last cause stays until the server answers
            verdict = self._judge.why_stuck(hook)
            self.stuck = {hook.ref: _for_status(verdict)} if verdict else {}
        self._looked_at = time.monotonic()
        if not (self._wait or self.stuck):
            self._hook = None
        return _SECONDS_BETWEEN_LOOKS if self._wait else None

    @property
    def waiting_for(self) -> str | None:
        """Describes the wait for a hook, with the cause if it is stuck."""
        if self._wait is None:
            return None
        return ": ".join((REDACTOR.text(self._wait.message), *(each.reason for each in self.stuck.values())))


def _for_status(verdict: Verdict) -> Verdict:
    """A hook has until healthTimeout to end, so being Degraded before that rolls nothing back."""
    shown = Verdict(verdict.health, REDACTOR.text(verdict.reason), verdict.grace)
    return shown._replace(qualifier="may recover") if shown.health == "Degraded" else shown
