"""Every app's status, whether this replica runs it, another does, or none."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress

from gitsync.config import AppSpec, Settings
from gitsync.controller.manager import WorkerManager
from gitsync.controller.orphans import Orphans
from gitsync.controller.sharding import Sharding
from gitsync.model.history import History
from gitsync.model.problems import Failure
from gitsync.model.status import AppStatus, AppSummary, ErrorStatus
from gitsync.status.reader import recorded_status
from gitsync.store.history import read_history
from gitsync.store.store import State


class Bulletin:
    """For any thread. Only `status` and `history` of an app that is run elsewhere make requests."""

    def __init__(
        self,
        state: State,
        settings: Settings,
        fleet: WorkerManager,
        sharing: Sharding,
        orphans: Orphans | None,
    ) -> None:
        self.wanted: Mapping[str, AppSpec] = {}
        self._state = state
        self._settings = settings
        self._fleet = fleet
        self._sharing = sharing
        self._orphans = orphans

    def summaries(self) -> list[AppSummary]:
        names = {*self.wanted, *self._fleet.members, *self._orphaned()}
        return [summary for name in sorted(names) if (summary := self.summary(name))]

    def summary(self, name: str) -> AppSummary | None:
        if member := self._fleet.members.get(name):
            return member.summary()
        app, orphan = self.wanted.get(name), self._orphaned().get(name)
        is_cut_off = None in self._sharing.problems
        holder = None if is_cut_off else self._sharing.holder_of(name)
        posted = self._sharing.postings.of(name).summary
        if (
            (app or orphan)
            and posted
            and holder == posted.replica
            and holder
            and name not in self._sharing.held
        ):
            return posted
        if app:
            return self._between_holders(app, holder, posted)
        return orphan and AppSummary(**{key: getattr(orphan, key) for key in AppSummary.model_fields})

    def status(self, name: str) -> AppStatus | None:
        if member := self._fleet.members.get(name):
            return member.status()
        summary = self.summary(name)
        if summary is None or summary.sync == "Orphaned":
            return self._orphaned().get(name)
        empty = AppStatus(**dict(summary), objects=[], kept=[], old_copies=[], skipped=[])
        if summary is not self._sharing.postings.of(name).summary:
            return empty
        cluster = self._state.cluster
        if app := self.wanted.get(name):
            cluster = cluster.for_app(app, self._settings)
        try:
            return recorded_status(
                State(cluster, self._state.namespace), name, lambda holder: holder == summary.replica
            )
        except Failure as failure:
            return empty.model_copy(
                update={"errors": [*empty.errors, *map(ErrorStatus.of, failure.problems)]}
            )

    def history(self, name: str) -> History | None:
        if member := self._fleet.members.get(name):
            return member.runner.managed.history()
        if self.summary(name) is None:
            return None
        return History(history=read_history(self._state, name).history)

    def commits_of(self, name: str) -> set[str | None]:
        """Those that the app has followed."""
        summary, history = self.summary(name), None
        with suppress(Failure):  # fewer commits can be compared then
            history = self.history(name)
        released = {commit for entry in history.history for commit in entry.commits} if history else set()
        return {*released, *((summary.target, summary.revision, summary.pinned) if summary else ())}

    def _orphaned(self) -> Mapping[str, AppStatus]:
        return self._orphans.statuses if self._orphans else {}

    def _between_holders(self, app: AppSpec, holder: str | None, last: AppSummary | None) -> AppSummary:
        """What an earlier holder reported must not pass for current."""
        problems = self._sharing.problems
        problem = problems.get(app.name) or problems.get(None)
        return AppSummary(
            **app.source._asdict(),
            name=app.name,
            ref=app.ref,
            sync="Failed" if problem else "Syncing",
            health="Unknown",
            message=None
            if problem
            else f"starting on {holder}"
            if holder
            else "waiting for a replica to take it",
            suspended=bool(last and last.suspended),
            target=None,
            revision=last.revision if last else None,
            revision_commit=last.revision_commit if last else None,
            object_count=last.object_count if last else 0,
            errors=[ErrorStatus.of(problem)] if problem else [],
            replica=holder,
        )


class Subscribers:
    """Each is told an app's name, or None where any app or the config's errors may have changed."""

    def __init__(self) -> None:
        self._callbacks: set[Callable[[str | None], None]] = set()

    def add(self, callback: Callable[[str | None], None]) -> Callable[[], None]:
        self._callbacks.add(callback)
        return lambda: self._callbacks.discard(callback)

    def tell(self, app: str | None) -> None:
        for callback in self._callbacks.copy():
            callback(app)
