"""The daemon: keeps runners and pollers in step with the config, and tells each app of its commits."""

from __future__ import annotations

import gc
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from gitsync.apps.config_watch import ConfigWatch
from gitsync.apps.lookups import Address, Found, Lookup
from gitsync.apps.registry import AppRegistry
from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.cluster.probe import Probe
from gitsync.config import AppSpec, Settings
from gitsync.config.loading import Config
from gitsync.controller.manager import WorkerManager
from gitsync.controller.orphans import Orphans
from gitsync.controller.polling import Poller, Pollers
from gitsync.controller.service import Bulletin, Subscribers
from gitsync.controller.sharding import Replica, Sharding
from gitsync.model.controls import Controls
from gitsync.model.diff import Diff
from gitsync.model.digests import digest
from gitsync.model.history import History
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR, without_credentials
from gitsync.model.status import AppStatus, AppSummary, ErrorStatus
from gitsync.runtime.pools import FairPool
from gitsync.runtime.queue import Job
from gitsync.store.controls import ControlsWatch
from gitsync.store.fence import Tenure
from gitsync.store.store import State
from gitsync.sync.siblings import AppDirectory

_POLLS_AT_ONCE = 16
_MISSED_BEATS = 6
_SECONDS_TO_RECORD_WRITES = 1.0
_SECONDS_FOR_NOTIFICATIONS = 2.0
log = logging.getLogger(__name__)


class Daemon:
    def __init__(
        self,
        apps: Sequence[AppSpec] | Config,
        settings: Settings,
        connect: Callable[[], Connection],
        *,
        only: str | None = None,
    ) -> None:
        """With `only`, the other apps are not run, but objects can still be handed over to them."""
        config = apps if isinstance(apps, Config) else Config.of(apps)
        cluster = Cluster(connect(), settings.scope)
        self.state = state = State(cluster, settings.state_namespace)
        self.settings = settings
        self.scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        self.config_errors: list[ErrorStatus] = []
        self._only = only
        self._lock = threading.RLock()  # for changes to the set of apps; never held over a request
        self._is_started = self._is_stopped = self._has_ended_runners = False
        self._roster = AppRegistry(config)
        self._file_problems: Sequence[Problem] = ()
        self._family = AppDirectory((), settings)
        self.signals = self._family.signals
        self._subscribers = subscribers = Subscribers()
        self._fleet = WorkerManager(cluster, self._family, self.scheduler, self._settle, subscribers.tell)
        self._polls = FairPool(_POLLS_AT_ONCE, "poll")
        self._pollers = Pollers(settings.cache_dir, self.scheduler, self._polls, self._poll)
        self._probe = Probe(cluster.connection)
        self._probing = Job(FairPool(1, "probe"), self._probe.run)
        self._beat_at = time.monotonic()
        self._config_watch = ConfigWatch(config, self._on_config)
        self._orphans: Orphans | None = None
        if config.names_every_app:
            self._orphans = Orphans(
                state, self._family, self._fleet.publishers, self._settle, subscribers.tell
            )
        replica = Replica(self._settle, self._fleet.runs, self._fleet.is_busy, self._answer, subscribers.tell)
        self._sharing = Sharding(state, settings, self.scheduler, replica)
        self._bulletin = Bulletin(state, settings, self._fleet, self._sharing, self._orphans)
        self._family.summary_of = self._bulletin.summary
        self._settle()
        self._controls = ControlsWatch(state, settings.watch_timeout, self._on_controls)

    def start(self) -> None:
        now = datetime.now(UTC)
        self.scheduler.add_job(
            self._beat, "interval", seconds=self.settings.probe_interval, next_run_time=now
        )
        self.scheduler.start()
        self._is_started = True
        self._settle()
        self._config_watch.start()

    def stop(self, timeout: float) -> None:
        """A worker that still waits for the server after `timeout` is left, as in a crash."""
        deadline = time.monotonic() + timeout
        with self._lock:
            self._is_stopped = True
            self._config_watch.stop()
            self._fleet.stop()
            self._pollers.keep({})
            if self.scheduler.running:
                self.scheduler.shutdown(wait=False)
        self._polls.shutdown()
        self._controls.stop()
        if self._orphans:
            self._orphans.stop()
        members, patience = self._fleet.members, min(deadline, time.monotonic() + _SECONDS_TO_RECORD_WRITES)
        for member in members.values():
            member.runner.job.idle.wait(max(0, patience - time.monotonic()))
        unrecorded = [name for name, member in members.items() if member.has_no_record()]
        self._sharing.stop(max(0, deadline - time.monotonic()), unrecorded)
        self.signals.close(max(0, min(_SECONDS_FOR_NOTIFICATIONS, deadline - time.monotonic())))

    def poll(self, matches: Callable[[str], bool]) -> int:
        """Polls the repositories whose URL matches, on every replica, and says how many they are."""
        chosen = [poller for address, poller in self._pollers.by_address.items() if matches(address.url)]
        for poller in chosen:
            poller.job.request()
        self._sharing.call_others([_topic_of(poller.address) for poller in chosen])
        return len(chosen)

    def sync_now(self, name: str) -> None:
        """Also ends the pause before a retry."""
        if name in self._sharing.held:
            self._answer(name)
        else:
            self._sharing.call_others([name])

    def knows(self, name: str) -> bool:
        return self.summary(name) is not None

    def subscribe(self, callback: Callable[[str | None], None]) -> Callable[[], None]:
        """It is called on any thread, and must only take a note. Returns the way to end that."""
        return self._subscribers.add(callback)

    def summaries(self) -> list[AppSummary]:
        return self._bulletin.summaries()

    def summary(self, name: str) -> AppSummary | None:
        return self._bulletin.summary(name)

    def status(self, name: str) -> AppStatus | None:
        return self._bulletin.status(name)

    def history(self, name: str) -> History | None:
        return self._bulletin.history(name)

    def diff(self, name: str, base: str | None = None, target: str | None = None) -> Diff:
        """With no `base`, against the cluster. Blocks, and raises Failure."""
        from gitsync.diff import diff_cluster, diff_commits  # most daemons are never asked

        app = self._bulletin.wanted.get(name)
        poller = self._pollers.by_address.get(Address.of(app)) if app else None
        if app is None or poller is None:
            raise Failure(Problem(f"the app {name} is not in the config, so there is nothing to compare"))
        sha = target or poller.repository.resolve(app.ref)
        # Forges give out an unmerged pull request's commit too, whose templates would get our keys.
        for commit in filter(None, {base, target} - self._bulletin.commits_of(name)):
            if commit != poller.repository.resolve(app.ref):
                fix = "compare other commits with `gitsync diff --ref`"
                raise Failure(Problem(f"{commit} is neither Git's head nor in the history of {name}", fix))
        if base:
            return diff_commits(app, self.settings, poller.repository, base, sha)
        return diff_cluster(app, self._family, self.state.cluster, poller.repository, sha)

    def metrics(self) -> bytes:
        return self.signals.metrics(self.summaries(), config_errors=len(self.config_errors))

    def why_unhealthy(self) -> list[str]:
        """Only what a restart would mend."""
        stuck = (name for name, member in self._fleet.members.items() if member.runner.is_stuck())
        causes = [f"the worker of {name} is past its deadline" for name in stuck]
        if time.monotonic() - self._beat_at > self.settings.probe_interval * _MISSED_BEATS:
            causes.append("the scheduler is dead")
        if self._probe.only_we_fail:
            causes.append("our connection to the cluster keeps failing while a fresh one works")
        return causes

    def why_unready(self) -> list[str]:
        if self._probe.fault:
            return [REDACTOR.text(self._probe.fault)]
        if problem := self._sharing.problems.get(None):
            return [REDACTOR.text(problem.message)]
        if not self._bulletin.wanted and self._roster.unread():
            return ["the apps have not been read from Git yet"]
        if not self._sharing.has_shared:
            return ["the apps are not shared out yet"]
        waiting = (member.app.name for member in self._fleet.running() if member.is_starting())
        return [f"the record of {name} is not loaded" for name in waiting]

    def _answer(self, topic: str) -> None:
        """The topic is an app to sync, or a repository to poll."""
        member = self._fleet.members.get(topic)
        for address, poller in self._pollers.by_address.items():
            if topic == _topic_of(address) or (member and Address.of(member.app) == address):
                poller.job.request()
        if member:
            member.runner.managed.doubt_published_status()
            member.runner.want("sync")

    def _settle(self) -> None:
        """Makes all else follow the roster."""
        with self._lock:
            if self._is_stopped:
                return
            lineup, fleet = self._roster.snapshot(), self._fleet
            wanted = {name: app for name, app in lineup.apps.items() if self._only in (None, name)}
            held = self._sharing.held
            self._bulletin.wanted = wanted
            fleet.stop_all_but(wanted, held)
            self._family.regroup(lineup.apps, lineup.unsettled, ran=fleet.members.keys())
            fleet.serve(wanted.values())
            self._pollers.keep(_intervals(wanted, lineup.lookups))
            self._replace_ended(wanted, held)
            if self._is_started:
                self._sharing.want(wanted)
            if self._orphans:
                self._orphans.configured(lineup.apps if lineup.complete else None)
            self._report()
            self._poll_for_newcomers()
        self._subscribers.tell(None)

    def _replace_ended(self, wanted: Mapping[str, AppSpec], held: Mapping[str, Tenure]) -> None:
        ended, orphans = self._fleet.ended(), self._orphans
        for name, member in ended.items():
            if orphans and name not in wanted:
                orphans.left(
                    name, member.runner.managed.reconciler.record.inventory, member.summary().replica
                )
        starting = [
            (app, held[name], self._pollers.by_address[Address.of(app)].repository)
            for name, app in wanted.items()
            if (name in ended or name not in self._fleet.members)
            and (not orphans or orphans.take_back(name))
            and name in held
        ]
        self._fleet.replace(ended, starting)
        self._has_ended_runners |= bool(ended)

    def _poll_for_newcomers(self) -> None:
        waiting = {Address.of(member.app) for member in self._fleet.running() if not member.is_polled}
        waiting |= {lookup.address for lookup in self._roster.unread()}
        for address, poller in self._pollers.by_address.items():
            # One that is under way looks for newcomers itself as it ends.
            if self._is_started and address in waiting and not poller.is_polling:
                poller.job.request()

    def _poll(self, poller: Poller) -> None:
        def its_lookups() -> list[Lookup]:
            return [lookup for lookup in self._roster.snapshot().lookups if lookup.address == poller.address]

        with self._lock:
            poller.is_polling = True
            # Only these get the answer: one that joins later may have had a newer commit elsewhere.
            members = [member for member in self._fleet.running() if Address.of(member.app) == poller.address]
            refs = {member.app.ref for member in members}
            refs |= {lookup.ref for lookup in its_lookups()}
        try:
            results = poller.repository.resolve_all(refs)
            # First, so that no app prunes what this commit moves to a new app. A list can add globs.
            done: set[Lookup] = set()
            while due := [each for each in its_lookups() if each.ref in results and each not in done]:
                self._look_up(poller, due[0], results[due[0].ref])
                done.add(due[0])
            with self._lock:
                for member in () if poller.is_closed else members:
                    if not member.gate.is_closed:
                        member.is_polled = True
                        member.runner.polled(results[member.app.ref])
        finally:
            poller.is_polling = False
        with self._lock:
            self._poll_for_newcomers()

    def _look_up(self, poller: Poller, lookup: Lookup, commit: str | Failure) -> None:
        result: Found | Failure
        if isinstance(commit, Failure):
            sha, result = None, commit
        elif self._roster.is_current(lookup, commit):
            return
        else:
            try:
                sha, result = commit, lookup.at_commit(poller.repository, commit, self.settings.limits)
            except Failure as failure:
                sha, result = commit, failure
        with self._lock:
            if not poller.is_closed and self._roster.record(lookup, sha, result):
                self._settle()
            self._family.listed_at = self._roster.commits()

    def _on_config(self, config: Config | Failure) -> None:
        with self._lock:
            if isinstance(config, Failure):
                self._file_problems = config.problems
            else:
                log.info("reloaded %s", config.file)
                self._file_problems = ()
                self._roster.reconfigure(config)
                self._family.listed_at = self._roster.commits()
            self._settle()

    def _report(self) -> None:
        lineup = self._roster.snapshot()
        problems = [*self._file_problems, *lineup.problems]
        if self._only and lineup.complete and self._only not in lineup.apps:
            problems.append(Problem(f"there is no app named {self._only}", "add it, or correct --app"))
        before, errors = set(self.config_errors), list(dict.fromkeys(map(ErrorStatus.of, problems)))
        for error in errors:
            if error not in before:
                log.error("%s", error)
        if before and not errors:
            log.info("the config's errors have cleared")
        self.config_errors = errors

    def _on_controls(self, name: str, controls: Controls) -> None:
        with self._lock:
            self._fleet.controls_changed(name, controls)

    def _beat(self) -> None:
        self._beat_at = time.monotonic()
        if self._has_ended_runners:  # each is a cycle, which Python might leave for hours
            self._has_ended_runners = False
            gc.collect()
        self._probing.request()
        self._sharing.job.request()
        if self._orphans:
            self._orphans.job.request()


def _topic_of(address: Address) -> str:
    return f"repository {digest(without_credentials(address.url), length=10)}"


def _intervals(apps: Mapping[str, AppSpec], lookups: Mapping[Lookup, float]) -> dict[Address, float]:
    """The shortest that any user of each repository asks for."""
    asked = [(Address.of(app), app.interval) for app in apps.values()]
    asked += [(lookup.address, interval) for lookup, interval in lookups.items()]
    return dict(sorted(asked, key=lambda pair: -pair[1]))
