"""A runner for each app that is wanted, and never two for one name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from apscheduler.schedulers.base import BaseScheduler

from gitsync.cluster.client import Cluster
from gitsync.cluster.informers import InformerCache
from gitsync.config import AppSpec
from gitsync.controller.managed_app import ManagedApp
from gitsync.controller.worker import Runner
from gitsync.model.controls import Controls
from gitsync.model.status import AppStatus, AppSummary
from gitsync.runtime.pools import FairPool, Gate
from gitsync.sources.repository import Repository
from gitsync.store.fence import Tenure
from gitsync.sync.siblings import AppDirectory

_WORKERS = 8
_PUBLISHERS = 4

S = TypeVar("S", bound=AppSummary)


@dataclass
class Member:
    app: AppSpec
    tenure: Tenure
    runner: Runner
    gate: Gate
    is_polled: bool = False

    def summary(self) -> AppSummary:
        return self._as_it_stands(self.runner.managed.board.summary())

    def status(self) -> AppStatus:
        return self._as_it_stands(self.runner.managed.board.status())

    def is_starting(self) -> bool:
        """One app's damaged record, or its Git outage, must not take the page of all from a Service."""
        managed = self.runner.managed
        return not (managed.reconciler.record.loaded or managed.board.has_been_tried())

    def has_no_record(self) -> bool:
        return not self.runner.managed.reconciler.record.exists

    def _as_it_stands(self, status: S) -> S:
        """What a stopped runner achieved says nothing about the app that is about to replace it."""
        return status.model_copy(update={"sync": "Syncing"}) if self.gate.is_closed else status


class WorkerManager:
    """Changed by one thread at a time, and read by any."""

    def __init__(
        self,
        cluster: Cluster,
        family: AppDirectory,
        scheduler: BaseScheduler,
        on_stopped: Callable[[], None],
        on_status: Callable[[str], None],
    ) -> None:
        # Replaced rather than changed. It holds a stopped runner too, until its last job has ended.
        self.members: dict[str, Member] = {}
        self.publishers = FairPool(_PUBLISHERS, "publish")
        self._views: dict[str | None, InformerCache] = {}  # by account
        self._workers = FairPool(_WORKERS, "worker")
        self._cluster = cluster
        self._family = family
        self._scheduler = scheduler
        self._on_stopped = on_stopped
        self._on_status = on_status
        self._controls: dict[str, Controls] = {}

    def running(self) -> list[Member]:
        return [member for member in self.members.values() if not member.gate.is_closed]

    def runs(self, name: str) -> bool:
        """Also while its runner is stopping."""
        return name in self.members

    def is_busy(self, name: str) -> bool:
        return (member := self.members.get(name)) is not None and not member.runner.job.idle.is_set()

    def stop_all_but(self, wanted: Mapping[str, AppSpec], held: Mapping[str, Tenure]) -> None:
        for member in self.running():
            if wanted.get(member.app.name) != member.app or held.get(member.app.name) is not member.tenure:
                member.gate.close(self._on_stopped)
                member.runner.stop()

    def serve(self, apps: Collection[AppSpec]) -> None:
        """Keeps a view for each account in use."""
        settings, by_account = self._family.settings, defaultdict(list)
        for app in apps:
            by_account[app.service_account].append(app)
        for account in self._views.keys() - by_account.keys():
            self._views.pop(account).stop()
        for account, its_apps in by_account.items():
            if account not in self._views:
                self._views[account] = InformerCache(
                    self._cluster.for_app(its_apps[0], settings), (), settings
                )
            self._views[account].serve(its_apps)

    def ended(self) -> dict[str, Member]:
        return {name: m for name, m in self.members.items() if m.gate.is_closed and m.gate.is_empty}

    def replace(
        self, ended: Mapping[str, Member], starting: list[tuple[AppSpec, Tenure, Repository]]
    ) -> None:
        """In one step, so that an app which has only changed is never missing."""
        for name, member in ended.items():
            if view := self._views.get(member.app.service_account):
                view.forget(name)
            self._family.signals.forget(name)
        new = {app.name: self._member(app, tenure, repository) for app, tenure, repository in starting}
        self.members = {name: m for name, m in self.members.items() if name not in ended} | new
        for name in new.keys() & self._controls.keys():
            new[name].runner.controls_changed(self._controls[name])

    def controls_changed(self, name: str, controls: Controls) -> None:
        self._controls[name] = controls
        if controls == Controls():
            del self._controls[name]
        if (member := self.members.get(name)) and not member.gate.is_closed:
            member.runner.controls_changed(controls)

    def stop(self) -> None:
        self.stop_all_but({}, {})
        self.serve(())
        self._workers.shutdown()
        self.publishers.shutdown()

    def _member(self, app: AppSpec, tenure: Tenure, repository: Repository) -> Member:
        gate, settings, view = Gate(), self._family.settings, self._views[app.service_account]
        managed = ManagedApp(app, self._family, self._cluster, tenure, repository, view)
        pools = gate.before(self._workers), gate.before(self.publishers)
        return Member(app, tenure, Runner(managed, settings, self._scheduler, *pools, self._on_status), gate)
