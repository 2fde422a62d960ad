"""Searches for the commit behind one fault, by rendering earlier commits with today's settings."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

from gitsync.cluster.client import Cluster
from gitsync.config import AppSpec, Settings
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR, Redactor, printable
from gitsync.model.status import BlameCause, CommitStatus
from gitsync.render.app import MissingPath
from gitsync.sources.repository import Repository
from gitsync.status.blame.comparisons import (
    Likeness,
    RenderedCommit,
    SameError,
    SameFile,
    SameObjects,
    gist,
)
from gitsync.status.blame.faults import Fault, SuspectRelease
from gitsync.status.blame.walk import CutShort, LastChange, last_change
from gitsync.status.rows import commit_status
from gitsync.sync.rendering import AppRenderer, fetch

_MOST_COMMITS = 64
_MOST_SECONDS = 60.0
_COMMITS_KEPT = 4
_OTHER_INPUTS = "the app's settings or what it reads from outside Git"


class SearchResult(NamedTuple):
    """The order of the fields is stored."""

    cause: BlameCause
    message: str
    release: str | None = None
    commit: CommitStatus | None = None
    is_final: bool = True  # otherwise Git or the cluster did not answer, and a later search may get further


class CommitSearch:
    """One search. It blocks, and reads a bounded number of commits."""

    def __init__(
        self, app: AppSpec, settings: Settings, cluster: Cluster, repository: Repository, fault: Fault
    ) -> None:
        self._redactor = Redactor()  # old secrets must not replace those that the daemon masks for the app
        self._app = app
        self._repository = repository
        self._renderer = AppRenderer(app, settings, cluster, self._redactor)
        self._fault = fault
        self._start = fault.releases[0].commit
        self._what = fault.object or fault.file or "the app"
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._seen: set[str] = set()
        self._recent: dict[str, RenderedCommit] = {}

    def run(self) -> SearchResult:
        try:
            return self._search()
        except CutShort as limit:
            return SearchResult("cutShort", f"the search was cut short, since {limit}")
        except Failure as failure:
            cause = self._masked(failure.problems[0]).message.partition("\n")[0]
            return SearchResult("cutShort", f"the search was cut short: {cause}", is_final=False)

    def close(self) -> None:
        """Ends a render that is under way. Thread-safe."""
        self._renderer.close()

    def _masked(self, problem: Problem) -> Problem:
        return REDACTOR.problem(self._redactor.problem(problem))

    def _search(self) -> SearchResult:
        fault, broken = self._fault, self._at(self._start)
        if self._is_untrusted(broken) and self._error_in(broken):
            return self._naming(self._start, "commit", "gitsync does not accept it", fault.releases[0])
        good = self._good()
        if (comparison := self._comparison(broken, good)) is None:
            return SearchResult("unknown", "the fault cannot be traced to an object or a file in Git")
        if good and comparison.is_same(good):
            return self._unchanged(comparison)
        later = takewhile(lambda release: comparison.is_same(self._at(release.commit)), fault.releases[1:])
        release = [fault.releases[0], *later][-1]
        change, narrowed = self._through_merges(release.commit, comparison)
        is_one_of_several = bool(good and change.before and self._has_changed(narrowed, good, change.before))
        return self._blaming(change, comparison, release, is_one_of_several=is_one_of_several)

    def _good(self) -> RenderedCommit | None:
        try:
            return self._at(self._fault.good) if self._fault.good else None
        except Failure as failure:
            if failure.is_transient:
                raise
            return None  # a force push has removed it

    def _comparison(self, broken: RenderedCommit, good: RenderedCommit | None) -> Likeness | None:
        fault = self._fault
        if problem := self._error_in(broken):
            return SameError(broken, problem)
        if fault.kind == "release" and not broken.problems:
            return SameObjects(broken, None)
        if fault.object and (ref := broken.find(fault.object)):
            needed = broken.needed_by(ref) if fault.with_config else ()
            whole = SameObjects(broken, frozenset((ref, *needed)))
            if fault.is_failed_pull and (good is None or whole.at_images().is_same(good) is False):
                return whole.at_images()
            field = None if fault.with_config else whole.at_field(ref, fault.error)
            # An error may name one field because another has changed. A schema error starts with a dot.
            is_the_cause = field and (field.is_same(good) is False if good else fault.error.startswith("."))
            return field if is_the_cause else whole
        if fault.object and good and not broken.problems and (ref := good.find(fault.object)):
            return SameObjects(broken, frozenset([ref]))  # it has left Git
        return SameFile(blob) if (blob := broken.blob(fault.file)) else None

    def _error_in(self, commit: RenderedCommit) -> Problem | None:
        """Finds the fault's error. Without the cluster, a chart's message may be worded differently."""
        fault = self._fault
        alike = [each for each in commit.problems if fault.kind == "error" and each.file == fault.file]
        wanted = gist(Problem(fault.error, file=fault.file))
        exact = (each for each in alike if gist(self._masked(each)).startswith(wanted))
        return next(exact, alike[0] if alike and fault.file else None)

    def _through_merges(self, start: str, comparison: Likeness) -> tuple[LastChange, Likeness]:
        """Finds the last change. Where a merge brought it, the search goes on in the merged branch."""
        change = last_change(start, self._repository, lambda sha: comparison.is_same(self._at(sha)))
        if change.before and len(change.commits) == 1:
            for parent in self._repository.parents(change.commits[0])[1:]:
                narrowed = comparison.narrowed(self._at(change.before))
                if narrowed.is_same(self._at(parent)):
                    return self._through_merges(parent, narrowed)
        return change, comparison

    def _unchanged(self, comparison: Likeness) -> SearchResult:
        fault, release = self._fault, self._fault.releases[0]
        if isinstance(comparison, SameError):
            message = f"the last good commit now fails in the same way, so look at {_OTHER_INPUTS}"
            return SearchResult("settings", message, release.id)
        if isinstance(comparison, SameFile) and fault.kind == "health":
            return SearchResult("unknown", "the app cannot be rendered without what its chart looks up")
        message = f"no commit has changed {self._what} since the last good release"
        if fault.has_new_settings:
            return SearchResult("settings", f"{message}, but {_OTHER_INPUTS} have changed", release.id)
        return SearchResult("unchanged", f"{message}, so the cause may lie outside Git")

    def _blaming(
        self, change: LastChange, comparison: Likeness, release: SuspectRelease, *, is_one_of_several: bool
    ) -> SearchResult:
        fault, sha, doubts = self._fault, change.commits[0], []
        if isinstance(comparison, SameError) and not change.before and not self._at(sha).blob(fault.file):
            return SearchResult("settings", f"every commit fails in the same way, so look at {_OTHER_INPUTS}")
        if untrusted := [each for each in change.commits if self._is_untrusted(self._at(each))]:
            message = f"gitsync does not accept it by itself, so it cannot tell what it did to {self._what}"
            return self._naming(untrusted[0], "suspect", message, release)
        if len(change.commits) > 1:
            editing = self._editing_the_file([*change.commits, *filter(None, [change.before])])
            sha = editing[0] if editing else sha
            if len(editing) != 1:
                doubts.append("earlier commits cannot be compared, and one of them may have done so")
        if is_one_of_several:
            doubts.append("an earlier commit since the last good release changed it too")
        if release.came_later:
            doubts.append("the object was Degraded before that")
        if release.was_healthy:
            doubts.append("its release was healthy at first, so the cause may lie outside Git")
        if fault.has_new_settings and not isinstance(comparison, SameError):
            doubts.append(f"{_OTHER_INPUTS} have changed too")
        if isinstance(comparison, SameFile) and fault.kind == "health":
            doubts.append("other files may have changed the object since")
        message = self._what_it_did(change, comparison) + (f", but {doubts[0]}" if doubts else "")
        return self._naming(sha, "suspect" if doubts else "commit", message, release)

    def _has_changed(self, comparison: Likeness, good: RenderedCommit, sha: str) -> bool:
        """Whether the commit differs from the good one. That is no doubt if one field is at fault."""
        if not isinstance(comparison, SameObjects) or comparison.field or self._at(sha).problems:
            return False
        return replace(comparison, broken=self._at(sha)).is_same(good) is False

    def _editing_the_file(self, chain: Sequence[str]) -> list[str]:
        blobs = [(sha, self._at(sha).blob(self._fault.file)) for sha in chain]
        return [sha for (sha, blob), (_, older) in pairwise(blobs) if blob != older]

    def _what_it_did(self, change: LastChange, comparison: Likeness) -> str:
        if isinstance(comparison, SameError):
            return "it brought in the error"
        if not isinstance(comparison, SameObjects):
            return f"it last changed {self._fault.file}"
        own = comparison.broken.find(self._fault.object) if self._fault.object else None
        if own and change.before and self._fault.with_config:
            differences = replace(comparison, broken=self._at(change.commits[0])).differences
            changed: set[Ref] = {key[0] for key in differences(self._at(change.before))}
            if changed and own not in changed:
                return f"it last changed {printable(str(min(changed)))}, which {self._what} uses"
        return f"it last changed {comparison.field + ' of ' if comparison.field else ''}{self._what}"

    def _naming(self, sha: str, cause: BlameCause, message: str, release: SuspectRelease) -> SearchResult:
        return SearchResult(cause, message, release.id, commit_status(self._repository.commit(sha)))

    @staticmethod
    def _is_untrusted(commit: RenderedCommit) -> bool:
        return bool(commit.problems) and not commit.files

    def _at(self, sha: str) -> RenderedCommit:
        if (found := self._recent.pop(sha, None)) is None:
            self._seen.add(sha)
            if len(self._seen) > _MOST_COMMITS or time.monotonic() > self._deadline:
                raise CutShort(f"it may read only {_MOST_COMMITS} commits, for {_MOST_SECONDS:g} seconds")
            found = self._render(sha)
        self._recent = dict([*self._recent.items(), (sha, found)][-_COMMITS_KEPT:])
        return found

    def _render(self, sha: str) -> RenderedCommit:
        """Raises Failure if the commit cannot be had, and for errors that are not the commit's."""
        self._repository.commit(sha)
        commit = RenderedCommit(self._app.namespace, {})
        try:
            tree = fetch(self._repository, self._app, sha).tree
            commit = replace(commit, files=tree.files)
            # Always the same SHA, or GITSYNC_COMMIT would make every commit a change.
            return replace(commit, manifests=self._renderer.render(tree, self._start).manifests)
        except Failure as failure:
            if failure.is_transient:
                raise
            return replace(commit, problems=failure.problems, lacks_path=isinstance(failure, MissingPath))
