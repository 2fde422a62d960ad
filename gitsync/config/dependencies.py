"""What `dependsOn` makes of a set of apps: an order, or mistakes."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from gitsync.config.app import AppSpec
from gitsync.config.entry import AppEntry
from gitsync.model.problems import Problem


def dependency_errors(entries: Mapping[str, AppEntry], *, all_known: bool) -> Iterator[tuple[str, Problem]]:
    """Each with the app that has it. A name is unknown only once Git has no more apps to add."""
    for name, entry in entries.items():
        for index, other in enumerate(entry.app.depends_on):
            if all_known and other not in entries:
                nearest = difflib.get_close_matches(other, entries.keys() - {name}, n=1)
                fix = f"write {nearest[0]}" if nearest else "add that app, or remove it from dependsOn"
                cause = f"{name} depends on {other}, and no app has that name"
                yield name, entry.problem(("dependsOn", index), cause, fix)
    graph = {name: entry.app.depends_on for name, entry in entries.items()}
    while cycle := _a_cycle(graph):
        # Blamed on the app that is declared last, so that a list in Git answers for a cycle that it closes.
        name = next(name for name in reversed(graph) if name in cycle)
        names = [*cycle[cycle.index(name) :], *cycle[: cycle.index(name) + 1]]
        cause = f"dependsOn makes a cycle: {' -> '.join(names)}"
        yield name, entries[name].problem(("dependsOn",), cause, "remove one of these dependencies")
        del graph[name]


def in_dependency_order(apps: Sequence[AppSpec]) -> list[AppSpec]:
    """Otherwise in the order given. There must be no cycle."""
    by_name = {app.name: app for app in apps}
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(by_name, ()))
    for app in apps:
        sorter.add(app.name, *(name for name in app.depends_on if name in by_name))
    return [by_name[name] for name in sorter.static_order()]


def _a_cycle(graph: Mapping[str, Sequence[str]]) -> list[str]:
    """Each app in it depends on the next, and the last on the first."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1][1:]))
    return []
