"""Renders what the rules of rollback compare: Git's head, the releases undone and the one brought back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from gitsync.config import AppSpec
from gitsync.model.controls import Rollback
from gitsync.model.files import Snapshot
from gitsync.model.history import Definition, HistoryEntry
from gitsync.model.problems import Failure, Problem
from gitsync.sources.repository import Repository
from gitsync.sync.builders import ReleaseBuilders
from gitsync.sync.cluster_inputs import ClusterInputs
from gitsync.sync.definitions import Definitions
from gitsync.sync.outcome import Outcome, reporting_to
from gitsync.sync.rendering import fetch
from gitsync.sync.rollback import CommitUnavailable, checked_pin, updated_pin

_MOST_SUBSTITUTE_COMMITS = 20


class PinCheck:
    """Checks a rollback once, in one sync. It renders each commit with each definition at most once."""

    def __init__(
        self,
        app: AppSpec,
        repository: Repository,
        builders: ReleaseBuilders,
        definitions: Definitions,
        history: Sequence[HistoryEntry],
    ) -> None:
        self._app = app
        self._repository = repository
        self._builders = builders
        self._definitions = definitions
        self._history = history
        self._outputs: dict[tuple[str, str | None], str | Failure] = {}

    def run(
        self,
        old: Rollback,
        sha: str,
        outcome: Outcome,
        keep_definition: Callable[[Definition, Rollback], None] = lambda definition, pin: None,
    ) -> Rollback | None:
        """Returns None if Git's head ends the rollback, and otherwise the checked rollback."""
        with suppress(Failure):  # `updated_pin` meets it again
            self._output(old, sha, None)
        today = self._builders.today.definition()
        if old.head_definition is None:
            old = old.model_copy(update={"head_definition": today.digest})
            keep_definition(today, old)
        pin: Rollback | None = old
        with reporting_to(outcome):  # a head that does not render leaves the pin where it is
            pin = self._updated(old, sha, today)
        if pin:
            with suppress(Failure):  # it is transient, and the sync meets and reports it too
                pin = self._checked(pin, sha)
        return pin

    def _updated(self, pin: Rollback, sha: str, today: Definition) -> Rollback | None:
        def output_with(commit: str, digest: str | None) -> str:
            return self._output(pin, commit, None if digest == today.digest else digest)

        return updated_pin(pin, sha, lambda commit: output_with(commit, None), self._history, output_with)

    def _checked(self, pin: Rollback, sha: str) -> Rollback:
        history = self._history
        target = self._definitions.of_target(pin, history)
        builder = self._builders.for_applying(target)

        def substitutes() -> Iterator[str]:
            for entry in history:
                yield from entry.commits if entry.output == pin.output else ()
            with suppress(Failure):
                yield from self._repository.lineage(sha, [], _MOST_SUBSTITUTE_COMMITS)

        return checked_pin(
            pin,
            lambda commit: builder.declare(self._fetch(commit))[1].output,
            substitutes,
            lambda commit, digest: self._output(pin, commit, digest),
            has_definition=target.restored is not None,
        )

    def _output(self, pin: Rollback, commit: str, digest: str | None) -> str:
        """The output of a commit with a definition that the rollback undoes, or else with today's."""
        if (commit, digest) not in self._outputs:
            try:
                self._outputs[commit, digest] = self._render(pin, commit, digest)
            except Failure as failure:
                self._outputs[commit, digest] = failure
        if isinstance(output := self._outputs[commit, digest], Failure):
            raise output
        return output

    def _render(self, pin: Rollback, commit: str, digest: str | None) -> str:
        if digest is None:
            return self._builders.today.declare(self._fetch(commit))[1].output
        restoration = self._definitions.of_undone(pin, digest, self._history)
        if restoration.restored is None:
            return self._output(pin, commit, None)
        if restoration.app.has_cluster_inputs and restoration.restored.inputs == ClusterInputs():
            raise Failure(Problem("a Secret or ConfigMap that it reads was missing"))
        with self._builders.for_comparing(restoration) as builder:
            return builder.declare(self._fetch(commit))[1].output

    def _fetch(self, commit: str) -> Snapshot:
        try:
            return fetch(self._repository, self._app, commit)
        except Failure as failure:
            raise CommitUnavailable(*failure.problems) from None
