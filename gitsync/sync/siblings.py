"""Other apps that read the same commit, so that an object which moves between two is not deleted."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property

from gitsync.apply.declare import Scopes
from gitsync.apps.lookups import Address, Lookup
from gitsync.config import AppSpec, Settings
from gitsync.model.files import Snapshot
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure
from gitsync.model.record import Inventory
from gitsync.model.redact import REDACTOR, Redactor, printable
from gitsync.model.status import AppSummary, ErrorStatus
from gitsync.render.app import MissingPath
from gitsync.signals.dispatcher import Signals
from gitsync.sources.lineage import LINEAGE_LENGTH
from gitsync.sources.repository import Repository
from gitsync.store.record import Record
from gitsync.store.record_format import decode_head
from gitsync.store.status_part import ReportedStatus
from gitsync.store.store import INVENTORY, STATUS, State
from gitsync.sync.rendering import AppRenderer
from gitsync.sync.same_commit import CommitMatcher, Reader


class AppDirectory:
    """Knows every app of this process, and remembers what each declares at the commit last asked about."""

    def __init__(self, apps: Iterable[AppSpec], settings: Settings) -> None:
        self.apps = {app.name: app for app in apps}
        self.settings = settings
        self.signals = Signals(settings)
        # None for an app that is none of this process's business.
        self.summary_of: Callable[[str], AppSummary | None] = lambda name: None
        # Repositories and refs whose newest commit may hold an app that is not known.
        self.unsettled: Collection[tuple[str, str | None]] = ()
        self.listed_at: Mapping[Lookup, str] = {}  # the commit at which each glob and list was last read
        self._leaving: set[str] = set()
        self._declared: dict[str, tuple[str, AppSpec, frozenset[Ref]]] = {}
        self._lock = threading.Lock()

    def regroup(
        self,
        apps: Mapping[str, AppSpec],
        unsettled: Collection[tuple[str, str | None]],
        *,
        ran: Iterable[str],
    ) -> None:
        """`ran` are the apps that this process has been running."""
        with self._lock:
            self._leaving = {*self._leaving, *ran} - apps.keys()
            self.apps, self.unsettled = dict(apps), unsettled
            self._declared = {name: known for name, known in self._declared.items() if name in apps}

    def recorded_as_orphan(self, name: str) -> None:
        """From now on the record speaks for it, and so shows if another gitsync takes the app on."""
        with self._lock:
            self._leaving.discard(name)

    def is_orphan(self, name: str, state: State) -> bool:
        """Only an app that was seen to leave. Any other that we lack may be run elsewhere."""
        if name in self.apps:
            return False
        if name in self._leaving:
            return True
        status = state.read(name, STATUS)
        return status is not None and status.content.get("sync") == "Orphaned"

    def declared(self, app: AppSpec, snapshot: Snapshot, state: State, redactor: Redactor) -> frozenset[Ref]:
        with self._lock:
            sha, known, refs = self._declared.get(app.name, ("", app, frozenset()))
        if (sha, known) != (snapshot.commit.sha, app):
            try:
                builder = AppRenderer(app, self.settings, state.cluster.for_app(app, self.settings), redactor)
                manifests = builder.render(snapshot.tree, snapshot.commit.sha).manifests
            except MissingPath:
                manifests = ()
            scopes = Scopes(manifests, state.cluster.catalog())
            refs = frozenset(scopes.ref(manifest.body, app.namespace) for manifest in manifests)
            with self._lock:
                self._declared[app.name] = snapshot.commit.sha, app, refs
        return refs


class Siblings:
    """One app's siblings at one commit. Does nothing until it is asked."""

    def __init__(
        self,
        family: AppDirectory,
        app: AppSpec,
        sha: str,
        snapshot: Callable[[], Snapshot],
        repository: Repository,
        state: State,
        redactor: Redactor = REDACTOR,
    ) -> None:
        self.matcher = CommitMatcher(app, sha, repository, family.settings.cache_dir, self._lineage)
        self.is_orphan = cache(lambda name: family.is_orphan(name, state))
        self._redactor = redactor
        self._family = family
        self._app = app
        self._sha = sha
        self._repository = repository
        self._snapshot = cache(snapshot)
        self._state = state
        self._listed_at = family.listed_at  # read before the apps, which are then at least as new

    def heir(self, ref: Ref) -> str | None:
        for name, declared in self._declared.items():
            if declared is not None and ref in declared:
                return f"it is handed over to the app {name}"
        if claimant := self._claimants.get(printable(str(ref))):
            return f"it is handed over to the app {claimant}"
        if self._may_have_new_apps:
            return "the list of apps cannot be read at this commit, and a new app may declare it"
        unknown = next((name for name, declared in self._declared.items() if declared is None), None)
        return unknown and f"the app {unknown} may declare it, and does not render here at this commit"

    def heir_of_entry(self, ref: Ref) -> str | None:
        """Like `heir`, for an object that is gone. None once the heir's record has it."""
        heirs = (name for name, declared in self._declared.items() if declared and ref in declared)
        return (
            None if any(Record(self._state, name).load().declares(ref) for name in heirs) else self.heir(ref)
        )

    def apps_near(self, namespaces: Collection[str]) -> set[str]:
        """The other apps that may have had objects in those namespaces."""
        near, apps = {*namespaces, self._app.namespace}, self._family.apps
        recorded = set(self._recorded_apps) - {self._app.name}
        return {name for name in recorded if name not in apps or apps[name].namespace in near}

    def hands_over(self, owner: str, ref: Ref) -> bool:
        namespace, _, name = owner.partition("/")
        if namespace != self._state.namespace:
            return False
        if self.is_orphan(name):
            return True
        declared = self._declared.get(name)
        return declared is not None and ref not in declared

    @cached_property
    def _claimants(self) -> dict[str, str]:
        """By object: an app that declares it and cannot take it yet, whichever repository that reads."""

        def errors_of(name: str) -> Sequence[ErrorStatus]:
            if summary := self._family.summary_of(name):
                return summary.errors
            part = self._state.read(name, STATUS)
            posted = ReportedStatus.of(self._state, name, part.content).summary if part else None
            return posted.errors if posted else ()

        others = sorted({*self._family.apps, *self._recorded_apps} - {self._app.name})
        errors = zip(others, self._state.store.in_parallel(errors_of, others), strict=True)
        return {
            error.object: name for name, found in errors for error in found if error.object and error.file
        }

    @cached_property
    def _recorded_apps(self) -> list[str]:
        return self._state.apps()

    @cached_property
    def _may_have_new_apps(self) -> bool:
        own = Address.of(self._app), self._app.ref
        lists = [Reader(Address(repo, None), ref) for repo, ref in self._family.unsettled]
        # One that shares the app's poll is always read first.
        lists += [
            Reader(lookup.address, lookup.ref, sha)
            for lookup, sha in self._listed_at.items()
            if sha != self._sha and (lookup.address, lookup.ref) != own
        ]
        return any(self.matcher.match(lists).values())

    @cached_property
    def _declared(self) -> dict[str, frozenset[Ref] | None]:
        """None for a sibling of which that cannot be known."""
        apps = {name: app for name, app in self._family.apps.items() if name != self._app.name}
        readers = {name: self._reader(app) for name, app in apps.items()}
        elsewhere = dict(self._run_elsewhere())
        for name, inventory in elsewhere.items():
            if inventory.source:
                keys = {**inventory.source._asdict(), "name": name, "ref": inventory.ref}
                apps[name] = AppSpec.model_validate(keys)
                readers[name] = Reader(Address.of(apps[name]), inventory.ref, inventory.revision)
        matches = self.matcher.match(readers.values())
        return {
            name: self._declared_by(apps[name], elsewhere.get(name)) if matches[reader] is True else None
            for name, reader in readers.items()
            if matches[reader]
        }

    def _declared_by(self, app: AppSpec, recorded: Inventory | None) -> frozenset[Ref] | None:
        if recorded and recorded.customised:
            if recorded.revision != self._sha:
                return None
            whole = Record(self._state, app.name).load()
            return frozenset(filter(whole.declares, whole.entries))
        try:
            return self._family.declared(app, self._snapshot(), self._state, self._redactor)
        except Failure:
            return None

    def _reader(self, app: AppSpec) -> Reader:
        reader = Reader(Address.of(app), app.ref)
        if self.matcher.is_spelt_alike(reader):
            return reader
        summary = self._family.summary_of(app.name)
        if revision := summary and (summary.revision or summary.target):
            return reader._replace(revision=revision)
        # An app that is passing to another replica may show no commit.
        head = self._state.read(app.name, INVENTORY)
        return reader._replace(revision=head.content.get("revision") if head else None)

    def _lineage(self) -> Collection[str] | None:
        """None where Git cannot tell just now."""
        status = self._state.read(self._app.name, STATUS)
        recorded = list(status.content.get("lineage", ())) if status else []
        try:  # the recorded ones may lag, or be from before a force-push
            return {*recorded, *self._repository.lineage(self._sha, recorded, LINEAGE_LENGTH)}
        except Failure as failure:
            return None if failure.problems[0].transient else recorded

    def _run_elsewhere(self) -> Iterable[tuple[str, Inventory]]:
        """Apps that have a record here but are not in our config, and are not known to have left it."""
        for name in set(self._recorded_apps) - self._family.apps.keys() - {self._app.name}:
            if head := self._state.read(name, INVENTORY):
                inventory = decode_head(head.content, {})
                if not inventory.uninstalling and not self.is_orphan(name):
                    yield name, inventory
