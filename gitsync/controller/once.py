"""One sync, for the command line: the daemon's own steps, with its retries and no scheduler."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count

from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import webhook_is_down
from gitsync.cluster.informers import InformerCache
from gitsync.config import AppSpec
from gitsync.controller.managed_app import ManagedApp
from gitsync.controller.worker import retry_delay
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR
from gitsync.model.report import OnChange
from gitsync.model.status import AppStatus
from gitsync.sources.repository import Repository
from gitsync.store.fence import Mender
from gitsync.store.holding import holding
from gitsync.store.lease import Lease
from gitsync.store.store import State
from gitsync.sync.siblings import AppDirectory

_SECONDS_FOR_NOTIFICATIONS = 10.0
_MOST_RETRIES = 8  # about a minute


def sync_once(
    app: AppSpec,
    family: AppDirectory,
    cluster: Cluster,
    *,
    wait: bool,
    timeout: float,
    on_change: OnChange,
    on_wait: Callable[[str], None],
) -> AppStatus:
    """Raises Failure where Git or the cluster cannot be reached at all."""
    deadline, settings = time.monotonic() + timeout, family.settings
    cluster = cluster.for_app(app, settings)
    cluster.catalog()
    with ExitStack() as stack:
        repository = stack.enter_context(closing(Repository(app.repo, settings.cache_dir, auth=app.auth)))
        sha = repository.resolve(app.ref)
        state = State(cluster, settings.state_namespace)

        def mend(mender: Mender) -> None:
            managed = ManagedApp(app, family, cluster, mender, repository, None, on_change)
            try:
                managed.reconciler.sync(sha)
            finally:
                managed.stop()

        hold = partial(holding, state, app.name, settings.lease_duration, timeout, on_wait)
        lease = _persistently(lambda: stack.enter_context(hold()), mend, deadline, on_wait)
        if view := InformerCache(cluster, [app], settings) if wait else None:
            stack.callback(view.stop)
        managed = ManagedApp(app, family, cluster, lease, repository, view, on_change)
        stack.callback(family.signals.close, _SECONDS_FOR_NOTIFICATIONS)
        stack.callback(managed.stop)
        managed.board.polled(sha)
        _sync(managed, sha, deadline, on_wait)
        if managed.board.summary().revision == sha:
            managed.collect()
        if wait:
            _wait_for_health(managed, deadline, on_wait)
            if managed.consider_rollback():
                _sync(managed, sha, deadline, on_wait)
        managed.trace_lineage()
        with suppress(Failure):  # the status part is a courtesy to other commands
            managed.publish()
        return managed.board.status()


def _persistently(
    hold: Callable[[], Lease], mend: Callable[[Mender], None], deadline: float, on_wait: Callable[[str], None]
) -> Lease:
    for failures in count():
        try:
            return hold()
        except Failure as failure:
            problem = failure.problems[0]
            if webhook_is_down(problem.message):
                mend(Mender(problem.message))
            if not (delay := _pause_before_retry(failure.problems, failures, deadline)):
                raise
            on_wait(f"trying again: {REDACTOR.problem(problem)}")
            time.sleep(delay)
    raise AssertionError("count() does not end")


def _pause_before_retry(problems: Sequence[Problem], failures: int, deadline: float) -> float | None:
    delay = retry_delay(problems, failures)
    is_passing = problems and all(problem.transient for problem in problems)
    return delay if is_passing and failures < _MOST_RETRIES and time.monotonic() + delay <= deadline else None


def _sync(managed: ManagedApp, sha: str, deadline: float, on_wait: Callable[[str], None]) -> None:
    failures = 0
    while outcome := managed.sync(sha):
        if outcome.waiting and not outcome.waiting.problem:
            on_wait(REDACTOR.text(outcome.waiting.message))
            looks = managed.interrupt.attempts(deadline - time.monotonic(), longest_pause=0.5)
            if not any(outcome.waiting.has_ended() for _ in looks):
                return
            continue
        if not (delay := _pause_before_retry(outcome.problems, failures, deadline)):
            return
        on_wait(f"trying again: {managed.board.summary().errors[0]}")
        failures += 1
        time.sleep(delay)


def _wait_for_health(managed: ManagedApp, deadline: float, on_wait: Callable[[str], None]) -> None:
    assert managed.following is not None
    following = managed.following
    for _ in managed.interrupt.attempts(deadline - time.monotonic(), longest_pause=0.2):
        with suppress(Failure):
            following.vitals.look_for_missing_config()
            # A Job that its TTL has removed is not missing, which only a look at it can tell.
            gone = [ref for ref, _ in following.vitals.unwell() if following.is_absent_with_ttl(ref)]
            if gone:
                managed.repair(gone)
        summary = managed.board.summary()
        if summary.sync != "Synced" or summary.health in ("Healthy", "Degraded"):
            return
        on_wait(f"waiting for {summary.health_message}")
