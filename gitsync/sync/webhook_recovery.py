"""Lets a commit fix or remove an admission webhook that is down, even if that refuses every other write.

Such a webhook can refuse gitsync's own record and Lease too. So existing admission objects are changed ahead
of everything else, with no write to the record. `store/fence.py` lets these writes through with no Lease.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gitsync.apply.applier import Applier
from gitsync.cluster.errors import webhook_is_down
from gitsync.cluster.observer import Observer
from gitsync.cluster.target import Target
from gitsync.model.kinds import ADMISSION
from gitsync.model.problems import Failure, Problem
from gitsync.model.report import OnChange
from gitsync.sync.plan import Plan
from gitsync.sync.planner import Planner


class WebhookRecovery:
    """Serves one sync."""

    def __init__(
        self, app: str, target: Target, plan: Plan, planner: Planner, applier: Applier, on_change: OnChange
    ) -> None:
        self._app = app
        self._target = target
        self._plan = plan
        self._planner = planner
        self._applier = applier
        self._on_change = on_change
        self._has_updated = False

    def update_admission(self, *, is_blocked: bool = False) -> None:
        """Removes the admission objects that have left Git, and changes those that stay."""
        self._has_updated = True
        adds_one = any(step.ref.group_kind in ADMISSION and not step.live for step in self._plan.steps)
        # A webhook that a new one replaces stays until that is in, or the cluster would be unguarded.
        if is_blocked or self._applier.met_admission or not adds_one:
            self._remove_webhooks()
        self._applier.write_existing_admission()

    @contextmanager
    def if_a_webhook_is_down(self) -> Iterator[None]:
        """Updates admission if a dead webhook stops the block, so that the next attempt gets through."""
        try:
            yield
        except Failure as failure:
            self._recover_from(failure.problems)
            raise
        if not self._has_updated:
            self._recover_from(self._applier.result.problems)

    def _recover_from(self, problems: Sequence[Problem]) -> None:
        # A commit that fails the check changes nothing, not even a webhook.
        if self._applier.has_passed_first_check and any(webhook_is_down(p.message) for p in problems):
            self.update_admission(is_blocked=True)

    def _remove_webhooks(self) -> None:
        if not any(ref.group_kind in ADMISSION for ref in self._plan.prunes.may_delete):
            return
        prunes, pruner = self._planner.plan_prunes(self._plan.scope, self._on_change)
        webhooks = [
            it for it in prunes.delete if it.ref.group_kind in ADMISSION and not prunes.needs_approval
        ]
        pruner.delete(webhooks)  # the prune itself reports any that could not be deleted
        refs, observed = [it.ref for it in webhooks], self._planner.observed
        now = Observer(self._target.cluster, self._app).look(refs)
        for ref in refs:
            del observed.live[ref]
        observed.live |= now.live
        observed.unknown |= now.unknown
