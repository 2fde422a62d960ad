"""`gitsync uninstall`."""

import sys
from collections.abc import Collection, Iterator
from typing import Annotated

import typer

from gitsync.cli.arguments import AppName, Output
from gitsync.cli.controls import say_done
from gitsync.cli.options import BadUsage, ClusterFlags, Timeout, option, seconds
from gitsync.cli.output import say, say_change
from gitsync.cli.words import counted
from gitsync.cluster.target import Target
from gitsync.config import Settings
from gitsync.gc.uninstall import plan_uninstall
from gitsync.gc.uninstall import uninstall as remove_app
from gitsync.model.problems import Failure, Problem
from gitsync.model.report import Change
from gitsync.store.fence import holding
from gitsync.store.record import Record, load_existing


def uninstall(
    app: AppName,
    cluster: ClusterFlags,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    keep_objects: Annotated[bool, option("--keep-objects", "Remove only the record and our marks.")] = False,
    timeout: Timeout = "30s",
    output: Output = "text",
) -> None:
    """Remove an app's objects, its hashed copies and its record. Take it out of its daemon's config first.

    Examples:
      gitsync uninstall shop
      gitsync uninstall shop --keep-objects --yes
    """
    patience, aside = seconds("--timeout", timeout), output == "json"
    store, settings = cluster.store(home := cluster.home()), Settings(cluster.state_namespace)
    record, target = load_existing(store, app), Target(home, settings.owner(app), store.namespace)
    for line in _what_happens(record, target, keep_objects=keep_objects, briefly=yes):
        say(line, stderr=aside)
    if not yes:
        if not sys.stdin.isatty():
            raise BadUsage(Problem("nothing is removed: there is no terminal to ask on", "pass --yes"))
        typer.confirm(f"Uninstall {app}?", abort=True, err=aside)
    changes: list[str] = []

    def on_change(change: Change) -> None:
        changes.append(str(change))
        say_change(change, stderr=aside)

    with holding(store, app, settings.lease_duration, patience, lambda text: None) as fence:
        record, target = load_existing(store.guarded_by(fence.writing), app), target.guarded_by(fence.writing)
        remaining = remove_app(record, target, on_change, keep_objects=keep_objects, timeout=patience)
    if remaining:
        unfinished = Problem(f"{app} is not yet gone", f"run `gitsync uninstall {app}` again to finish")
        raise Failure(*(Problem(reason, ref=ref) for ref, reason in sorted(remaining.items())), unfinished)
    say_done([app], f"{app} is uninstalled", output, changes=changes)


def _what_happens(record: Record, target: Target, *, keep_objects: bool, briefly: bool) -> Iterator[str]:
    """`briefly` leaves out the app's own objects, which are each reported as they go."""
    entries = record.inventory.entries
    lists: dict[str, Collection[object]] = {"This lets go of {}:": () if briefly else sorted(entries)}
    if not keep_objects:
        plan = plan_uninstall(record, target)
        notes = sorted(plan.notes.items())
        kept = [f"{ref}: {note.message}" for ref, note in notes if note.sync == "Kept"]
        kept += [f"{ref}: it opted out of pruning" for ref in sorted(it.ref for it in plan.release)]
        deleted = [*(it.ref for it in plan.delete), *(ref for ref, note in notes if note.sync != "Kept")]
        deleted += [ref for ref, entry in entries.items() if entry.collected]
        lists = {
            "This deletes {}:": () if briefly else sorted(deleted),
            "Kubernetes also deletes {} that the app's objects own:": plan.dependents,
            "This keeps {}:": () if briefly else kept,
        }
    for heading, items in lists.items():
        if items:
            yield heading.format(counted(len(items), "object"))
            yield from (f"  {item}" for item in items)
