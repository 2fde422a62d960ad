"""Which apps there are: the config, and what Git last said about its globs and its list."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from gitsync.apps.lookups import Address, Found, Lookup
from gitsync.apps.validation import validate_apps
from gitsync.config import AppSpec, Settings
from gitsync.config.dependencies import dependency_mistakes
from gitsync.config.entry import Entry
from gitsync.config.listed import ListFile, listed_entries
from gitsync.config.loading import Config, name_taken
from gitsync.model.files import Tree
from gitsync.model.problems import Failure, Problem
from gitsync.sources.repository import Repository


class _Answer(NamedTuple):
    sha: str | None = None  # the commit that `found` is from
    found: Found | None = None  # the last that could be read
    faults: tuple[Problem, ...] = ()
    is_behind: bool = True  # apps may have been told of a commit at which it could not be read


@dataclass
class AppSet:
    apps: dict[str, AppSpec] = field(default_factory=dict)
    lookups: dict[Lookup, float] = field(default_factory=dict)  # each with its interval
    is_complete: bool = True  # an app that it lacks has left
    # Repositories and refs whose newest commit may hold an app that is not among these.
    unsettled: set[tuple[str, str | None]] = field(default_factory=set)
    faults: list[Problem] = field(default_factory=list)  # of Git
    mistakes: list[Problem] = field(default_factory=list)  # in the list, or in dependsOn
    left_out: list[Problem] = field(default_factory=list)  # folders that are no apps


class AppRegistry:
    """Does no I/O. One thread at a time."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.lineup = AppSet()
        self._answers: dict[Lookup, _Answer] = {}
        self._good_lists: dict[Lookup, tuple[ListFile, ...]] = {}
        self._expand()

    def reconfigure(self, config: Config) -> None:
        self.config = config
        self._expand()

    def unasked(self) -> list[Lookup]:
        return [lookup for lookup in self.lineup.lookups if lookup not in self._answers]

    def is_current(self, lookup: Lookup, sha: str) -> bool:
        answer = self._answers.get(lookup, _Answer())
        return answer.sha == sha and not answer.faults

    def commits(self) -> dict[Lookup, str]:
        return {lookup: answer.sha for lookup, answer in self._answers.items() if answer.sha}

    def note(self, lookup: Lookup, sha: str | None, result: Found | Failure) -> bool:
        """Says whether that was news. There is no `sha` where Git did not name a commit."""
        if lookup not in self.lineup.lookups:
            return False
        old = self._answers.get(lookup, _Answer())
        if isinstance(result, Failure):
            new = old._replace(faults=result.problems, is_behind=old.is_behind or sha is not None)
        else:
            new = _Answer(sha, result, (), is_behind=False)
        self._answers[lookup] = new
        is_news = new._replace(sha=old.sha) != old
        if is_news:
            self._expand()
        return is_news

    def _expand(self) -> None:
        config, lineup, before = self.config, AppSet(), self.lineup.apps
        entries = [*config.entries, *(self._listed(config.apps_from, lineup) if config.apps_from else ())]
        named = {entry.app.name: entry for entry in entries if not entry.is_glob}
        generated = [each for entry in entries if entry.is_glob for each in self._matches(entry, lineup)]
        # A new folder does not take the name of one that is already deployed.
        for entry in sorted(generated, key=lambda entry: not _is_among(entry.app, before)):
            if named.setdefault(entry.app.name, entry) is not entry:
                detail = f", so the folder {entry.app.path} is left out"
                lineup.left_out.append(name_taken(entry.blame, entry.app.name, detail))
        if config.needs_git:
            found = dependency_mistakes(named, all_known=lineup.is_complete)
            lineup.mistakes += [problem for _, problem in found]
        lineup.apps = ({} if lineup.is_complete else before) | {name: e.app for name, e in named.items()}
        self.lineup = lineup
        self._answers = {key: answer for key, answer in self._answers.items() if key in lineup.lookups}
        self._good_lists = {key: files for key, files in self._good_lists.items() if key in lineup.lookups}

    def _found(self, entry: Entry, lineup: AppSet) -> Found | None:
        app, lookup = entry.app, Lookup.of(entry.app)
        lineup.lookups[lookup] = min(app.interval, lineup.lookups.get(lookup, app.interval))
        answer = self._answers.get(lookup, _Answer())
        lineup.faults += [p if p.file else entry.blame((), p.message, p.fix) for p in answer.faults]
        lineup.is_complete &= answer.found is not None
        if answer.is_behind:
            lineup.unsettled.add((app.source.repo, app.ref))
        return answer.found

    def _listed(self, source: Entry, lineup: AppSet) -> tuple[Entry, ...]:
        if (found := self._found(source, lineup)) is None:
            return ()
        lookup = Lookup.of(source.app)
        try:
            entries = listed_entries(self.config, found.files)
            validate_apps(entries)
        except Failure as failure:
            lineup.mistakes += failure.problems
            lineup.unsettled.add((source.app.source.repo, source.app.ref))
        else:
            self._good_lists[lookup] = found.files
            return entries
        if lookup in self._good_lists:
            with suppress(Failure):  # the local file has changed under it
                entries = listed_entries(self.config, self._good_lists[lookup])
                validate_apps(entries)
                return entries
        lineup.is_complete = False
        return ()

    def _matches(self, glob: Entry, lineup: AppSet) -> list[Entry]:
        if (found := self._found(glob, lineup)) is None:
            return []
        if not found.folders:
            cause = f"no folder matches {glob.app.path}"
            lineup.left_out.append(glob.blame(("path",), cause, "commit one, or correct the path"))
        entries = []
        for path in found.folders:
            try:
                entries.append(glob.for_folder(path))
            except Failure as failure:
                lineup.left_out += failure.problems
        return entries


def load_apps(config: Config, settings: Settings, worktree: Tree | None = None) -> AppSet:
    """For commands that run once. A worktree stands in for every repository."""
    roster = AppRegistry(config)
    commits: dict[tuple[Address, str | None], str] = {}

    def read(lookup: Lookup) -> Found:
        if worktree:
            return lookup.in_tree(worktree, settings.limits)
        address, key = lookup.address, (lookup.address, lookup.ref)
        with closing(Repository(address.url, settings.cache_dir, auth=address.auth)) as repository:
            commits[key] = commits.get(key) or repository.resolve(lookup.ref)
            return lookup.at_commit(repository, commits[key], settings.limits)

    while lookups := roster.unasked():
        try:
            roster.note(lookups[0], None, read(lookups[0]))
        except Failure as failure:
            roster.note(lookups[0], None, failure)
    return roster.lineup


def _is_among(app: AppSpec, apps: Mapping[str, AppSpec]) -> bool:
    return app.name in apps and apps[app.name].source == app.source
