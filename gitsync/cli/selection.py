"""Chooses apps by name, by glob or with --all, for the commands that take several."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from gitsync.cli.options import BadUsage, app_name, app_names
from gitsync.model.problems import Problem
from gitsync.store.snapshot import StoreSnapshot
from gitsync.store.store import STATUS, Store

AppPatterns = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="APP",
        help="One or more apps, by name or by a glob such as 'shop-*'.",
        show_default=False,
        autocompletion=app_names,
    ),
]
AllApps = Annotated[bool, typer.Option("--all", help="Choose every app in the state namespace.")]


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...]
    globs: tuple[str, ...]

    @classmethod
    def of(cls, patterns: list[str] | None, all_apps: bool) -> "Selection":
        if all_apps == bool(patterns):
            raise BadUsage(Problem("name one or more apps, or pass --all"))
        given = dict.fromkeys(patterns or ["*"])
        globs = tuple(each for each in given if {*each} & {*"*?["})
        names = tuple(each for each in given if each not in globs)
        for name in names:
            app_name(name)
        return cls(names, globs)

    def __str__(self) -> str:
        return "every app" if self.globs == ("*",) else ", ".join((*self.names, *self.globs))

    @property
    def is_one_app(self) -> bool:
        return len(self.names) == 1 and not self.globs

    def look(self, store: Store) -> StoreSnapshot:
        return StoreSnapshot(store, None if self.globs else self.names)

    def apps(self, snapshot: StoreSnapshot) -> list[str]:
        """Returns the chosen apps. A glob skips an orphaned app, since no daemon will sync it again."""
        matching = (name for glob in self.globs for name in _matching(glob, snapshot))
        return sorted({*self.names, *matching})

    def unmatched(self, snapshot: StoreSnapshot) -> dict[str, str]:
        """Returns each glob that matches no app, with a sentence that says so."""
        cause = f"the namespace {snapshot.namespace} has no app that matches"
        return {glob: f"{cause} {glob}" for glob in self.globs if not _matching(glob, snapshot)}


def _matching(glob: str, snapshot: StoreSnapshot) -> list[str]:
    statuses = (
        (name, snapshot.read(name, STATUS)) for name in snapshot.reported_apps() if fnmatchcase(name, glob)
    )
    return [name for name, status in statuses if status and status.content.get("sync") != "Orphaned"]
