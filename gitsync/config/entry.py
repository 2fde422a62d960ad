"""The items of `apps:`, each an app or a glob over folders, and the `dependsOn` links between them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gitsync.config.app import AppSpec
from gitsync.config.document import ProblemAt, as_failure, validation_errors
from gitsync.model.files import File
from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem

DIR = "{dir}"
_KEYS_WITH_DIR = ("name", "namespace", "dependsOn")
_ANY_FOLDER = "x"


@dataclass(frozen=True)
class AppEntry:
    """One item of `apps:`. It is an app or, with a `*` in its path, an app for each folder."""

    app: AppSpec  # for a glob, what its apps have in common
    problem: ProblemAt = lambda place, message, fix: Problem(message, fix)
    is_glob: bool = False
    values: Json = field(default_factory=dict, repr=False)
    base: Path = Path()
    is_generated: bool = False  # made from another entry, such as a glob

    @classmethod
    def parse(cls, values: Json, base: Path, problem: ProblemAt) -> AppEntry:
        is_glob = isinstance(values.get("path"), str) and "*" in values["path"]
        try:
            filled = _filled(values, _ANY_FOLDER) if is_glob else values
            app = AppSpec.model_validate(filled, context={"base": base})
        except ValidationError as error:
            raise as_failure(error, problem) from None
        if is_glob and app.path.count("*") != 1:
            raise Failure(problem(("path",), "path takes one *", "write one such as apps/* or apps/*/prod"))
        if is_glob and app.chosen_name and DIR not in values["name"]:
            cause = "name would be the same for every folder"
            raise Failure(problem(("name",), cause, f'put {DIR} in it, such as "{DIR}-prod"'))
        return cls(app, problem, is_glob, values, base)

    def for_folder(self, path: str) -> AppEntry:
        """Makes the app for one folder that the glob matches."""
        folder = path.split("/")[self.app.path.partition("*")[0].count("/")]
        try:
            values = _filled(self.values, folder) | {"path": path}
            app = AppSpec.model_validate(values, context={"base": self.base})
        except ValidationError as error:
            at, why, _ = next(validation_errors(error))
            cause = f"the folder {path} cannot be an app: its {at[0]} {why}"
            raise Failure(self.problem(at, cause, "rename it, or start its name with a dot")) from None
        # Drop the app's dependency on itself, so that all folders can depend on one of them.
        others = tuple(name for name in app.depends_on if name != app.name)
        app = app.model_copy(update={"depends_on": others})
        return replace(self, app=app, is_glob=False, is_generated=True)


def folders_matching(pattern: str, files: Iterable[File]) -> tuple[str, ...]:
    before, _, after = map(re.escape, pattern.partition("*"))
    parent, slash, start = before.rpartition("/")
    matcher = re.compile(rf"({parent}{slash}(?!\.)(?=[^/]){start}[^/]*{after})/")
    # A submodule that could not be fetched is still a folder, whose app will say what is wrong.
    paths = (f"{file.path}/" if file.kind == "submodule" else file.path for file in files)
    return tuple(sorted({match[1] for path in paths if (match := matcher.match(path))}))


def _filled(values: Json, folder: str) -> Json:
    def fill(value: Any) -> Any:
        if isinstance(value, list):
            return [fill(item) for item in value]
        return value.replace(DIR, folder) if isinstance(value, str) else value

    return values | {key: fill(values[key]) for key in _KEYS_WITH_DIR if key in values}


def dependency_errors(entries: Mapping[str, AppEntry], *, all_known: bool) -> Iterator[tuple[str, Problem]]:
    """Yields each unknown name and cycle, with its app. Names are checked only if `all_known`."""
    for name, entry in entries.items():
        for index, other in enumerate(entry.app.depends_on):
            if all_known and other not in entries:
                nearest = difflib.get_close_matches(other, entries.keys() - {name}, n=1)
                fix = f"write {nearest[0]}" if nearest else "add that app, or remove it from dependsOn"
                cause = f"{name} depends on {other}, and no app has that name"
                yield name, entry.problem(("dependsOn", index), cause, fix)
    graph = {name: entry.app.depends_on for name, entry in entries.items()}
    while cycle := _a_cycle(graph):
        # Report it for the app that is declared last, so that a list in Git that closes a cycle is rejected.
        name = next(name for name in reversed(graph) if name in cycle)
        names = [*cycle[cycle.index(name) :], *cycle[: cycle.index(name) + 1]]
        cause = f"dependsOn makes a cycle: {' -> '.join(names)}"
        yield name, entries[name].problem(("dependsOn",), cause, "remove one of these dependencies")
        del graph[name]


def in_dependency_order(apps: Sequence[AppSpec]) -> list[AppSpec]:
    """Sorts the apps so that each follows its dependencies. There must be no cycle."""
    by_name = {app.name: app for app in apps}
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(by_name, ()))
    for app in apps:
        sorter.add(app.name, *(name for name in app.depends_on if name in by_name))
    return [by_name[name] for name in sorter.static_order()]


def _a_cycle(graph: Mapping[str, Sequence[str]]) -> list[str]:
    """Finds a cycle, in which each app depends on the next and the last on the first."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1][1:]))
    return []
