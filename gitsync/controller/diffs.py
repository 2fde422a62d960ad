"""Makes the diffs of several apps, for the command line. One app's error does not stop the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import Unreachable
from gitsync.cluster.target import Target
from gitsync.config import AppSpec
from gitsync.config.addresses import is_same_repository
from gitsync.controller.locations import Location, Sources
from gitsync.diff.against_cluster import diff_cluster
from gitsync.diff.between_commits import APP_IS_GONE, Version, base_version, compare, version_at
from gitsync.diff.findings import Finding, Findings, OriginalNames
from gitsync.diff.report import report
from gitsync.model.diff import Diff
from gitsync.model.files import Snapshot
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure
from gitsync.model.redact import REDACTOR, Redactor
from gitsync.model.status import ErrorStatus
from gitsync.sources.refs import HEAD
from gitsync.store.record import Record
from gitsync.store.store import INVENTORY, Store
from gitsync.sync.siblings import AppDirectory, Siblings


class ClusterComparison:
    """Compares the apps with the cluster."""

    def __init__(self, apps: Sequence[AppSpec], home: Cluster, sources: Sources, *, can_leave: bool) -> None:
        """`can_leave` says that an app which a worktree does not list may have left a list or a glob."""
        self._home = home
        self._sources = sources
        self._store = Store(home, sources.settings.state_namespace)
        self._directory = directory = AppDirectory(apps, sources.settings)
        home.catalog()
        self.leaving = self._find_leaving() if can_leave and sources.worktree else {}
        directory.set_apps(directory.apps, (), ran=self.leaving)
        if sources.worktree:
            directory.uncommitted = {app.name for app in apps if sources.is_changed(app)}

    def diffs(self, chosen: Sequence[AppSpec]) -> Iterator[Diff]:
        for app in chosen:
            make = self._diff_leaving if app.name in self.leaving else self._diff
            yield _or_its_errors(app.name, partial(make, app))

    def _diff(self, app: AppSpec) -> Diff:
        target = Target.of(self._home, app, self._sources.settings)
        diff = diff_cluster(app, self._directory, self._store, target, *self._sources.after(app))
        return _with_notes(diff, *_missed_edits(app, self._sources))

    def _find_leaving(self) -> dict[str, AppSpec]:
        """Finds the deployed apps that Git used to list. Any other record may be another daemon's."""
        store, directory, apps_at = self._store, self._directory, cache(self._sources.apps_at)
        leaving = {}
        for name in sorted(set(store.apps()) - directory.apps.keys()):
            head = store.read(name, INVENTORY)
            if head is None or head.content.get("uninstalling") or directory.is_orphan(name, store):
                continue
            commits = HEAD, None, head.content.get("revision")
            if app := next(filter(None, (apps_at(commit).get(name) for commit in commits)), None):
                leaving[name] = app
        return leaving

    def _diff_leaving(self, app: AppSpec) -> Diff:
        siblings, found = self._siblings_of(app), Findings(OriginalNames(), [], ())
        for ref, entry in Record(self._store, app.name).load().entries.items():
            if entry.hashed_name or not entry.collected:
                reason = siblings and siblings.why_handed_over(ref, exists=True)
                found.objects.append(Finding(ref, "keep", reason or APP_IS_GONE))
        found.notes.append(_gone(app.name))
        return report(app.name, None, None, found).model_copy(update={"gone": True})

    def _siblings_of(self, app: AppSpec) -> Siblings | None:
        if not self._sources.is_changed(app):
            return None
        location = self._sources.after(app)
        snapshot = Snapshot.uncommitted(location.tree())
        return Siblings(
            self._directory, app, "", lambda: snapshot, location.repository, self._store, Redactor()
        )


class CommitComparison:
    """Compares the apps at the base with those after the change. Each side has its own repository and ref."""

    def __init__(self, apps: Sequence[AppSpec], sources: Sources) -> None:
        self._sources = sources
        self._old = _unverified(sources.apps_at_base())
        self._new = _unverified({app.name: app for app in apps})
        self._now = cache(lambda name: self._version(self._new[name], sources.after(self._new[name])))
        self.apps = list((self._old | self._new).values())

    def diffs(self, chosen: Sequence[AppSpec]) -> Iterator[Diff]:
        return (_or_its_errors(app.name, partial(self._diff, app.name)) for app in chosen)

    def _diff(self, name: str) -> Diff:
        old, new, sources = self._old.get(name), self._new.get(name), self._sources
        if old is None:
            app = self._new[name]
            base = sources.before(app).sha if sources.is_changed(app) else sources.base_of_list()
            return compare(Version(app, base, note="The app is new."), self._now(name))
        if new is None:
            before = self._before(old)
            target = sources.after(old).sha if sources.is_changed(old) else before.sha
            after = Version(old, target, note=_gone(name), is_gone=True)
            return compare(before, after, partial(self._why_handed_over, old))
        if old == new and not sources.is_changed(new):
            return _with_notes(self._unaffected(new), *_missed_edits(new, sources))
        notes = []
        if (old.source.repo, old.ref) != (new.source.repo, new.ref):
            sources.require_own_ref(new)
            notes.append(f"The app moves from {_followed(old, new)} to {_followed(new, old)}.")
        diff = compare(self._before(old), self._now(name), partial(self._why_handed_over, new))
        return _with_notes(diff, *notes)

    def _unaffected(self, app: AppSpec) -> Diff:
        """A CI job need not be able to read a repository that its pull request has nothing to do with."""
        try:
            return compare(self._now(app.name), self._now(app.name))
        except Failure as failure:
            cause = failure.problems[0].message
            note = f"The change does not affect the app, which cannot be rendered here: {cause}"
            return _with_notes(Diff(app=app.name, base=None, target=None), note)

    def _before(self, app: AppSpec) -> Version:
        try:
            location = self._sources.before(app)
        except Failure as failure:
            if self._sources.is_changed(app) or failure.problems[0].transient:
                raise
            # The change may be the one that corrects the ref.
            cause = REDACTOR.text(failure.problems[0].message)
            return Version(
                app,
                self._sources.base_of_list(),
                note=f"The base cannot be read, so everything is shown as new: {cause}",
            )
        assert location.sha is not None
        return base_version(app, self._sources.settings, location.repository, location.sha)

    def _version(self, app: AppSpec, location: Location) -> Version:
        return version_at(app, self._sources.settings, *location)

    def _why_handed_over(self, app: AppSpec, ref: Ref) -> str | None:
        for other in self._new.values():
            if other.name != app.name and self._have_same_files(app, other):
                try:
                    if ref in self._now(other.name).declared:
                        return f"it is handed over to the app {other.name}"
                except Failure:
                    return f"the app {other.name} may declare it, and does not render"
        return None

    def _have_same_files(self, first: AppSpec, second: AppSpec) -> bool:
        with suppress(Failure):  # that app's own diff reports it
            is_related = is_same_repository(first.source.repo, second.source.repo)
            return is_related and self._sources.after(first).sha == self._sources.after(second).sha
        return False


def _unverified(apps: Mapping[str, AppSpec]) -> dict[str, AppSpec]:
    # Nothing is applied or decrypted, and the commit that a forge makes of a pull request is not signed.
    return {name: app.model_copy(update={"verify": None}) for name, app in apps.items()}


def _followed(app: AppSpec, other: AppSpec | None = None) -> str:
    ref = app.ref or "the default branch"
    return f"{ref} of {app.source.repo}" if other and other.source.repo != app.source.repo else ref


def _gone(name: str) -> str:
    return f"The app is gone. Its objects stay until `gitsync uninstall {name}`."


def _missed_edits(app: AppSpec, sources: Sources) -> Iterator[str]:
    if sources.misses_edits(app):
        yield f"The app follows {_followed(app)}, so it does not get the edits in {app.path}."


def _with_notes(diff: Diff, *notes: str) -> Diff:
    return diff.model_copy(update={"notes": [*map(REDACTOR.text, notes), *diff.notes]})


def _or_its_errors(name: str, make: Callable[[], Diff]) -> Diff:
    try:
        return make()
    except Unreachable:
        raise
    except Failure as failure:
        return Diff(app=name, base=None, target=None, errors=list(map(ErrorStatus.of, failure.problems)))
