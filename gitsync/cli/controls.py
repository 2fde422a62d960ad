"""`gitsync suspend`, `resume`, `approve` and `rollback`. They write to the record, and need no daemon."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from gitsync.cli.holds import held_lines
from gitsync.cli.options import AppName, BadUsage, ClusterFlags, OptionalApp, Output, option
from gitsync.cli.output import say, say_result
from gitsync.config import Settings
from gitsync.controller import commands
from gitsync.model.problems import Failure, Problem
from gitsync.model.text import RELEASE_FORMAT, is_release_id, is_sha
from gitsync.store.store import Store

CacheFolder = Annotated[Path | None, option("--cache-dir", "The folder for Git objects and charts.")]
EveryApp = Annotated[bool, typer.Option("--all", help="Do this for every app in the state namespace.")]


def suspend(
    cluster: ClusterFlags,
    app: OptionalApp = None,
    every_app: EveryApp = False,
    reason: Annotated[str, option("--reason", "The reason to show in the app's status.")] = "",
    output: Output = "text",
) -> None:
    """Stop applying, repairing and deleting an app's objects until you run `gitsync resume`.

    Examples:
      gitsync suspend shop --reason "database maintenance"
      gitsync suspend --all
    """
    _for_chosen(cluster, app, every_app, output, lambda store, name: commands.suspend(store, name, reason))


def resume(
    cluster: ClusterFlags, app: OptionalApp = None, every_app: EveryApp = False, output: Output = "text"
) -> None:
    """Make an app follow Git again. This ends a suspension or a rollback, and retries a failed hook.

    Examples:
      gitsync resume shop
      gitsync resume --all
    """
    _for_chosen(cluster, app, every_app, output, commands.resume)


def _for_chosen(
    cluster: ClusterFlags, app: str | None, every_app: bool, output: str, act: Callable[[Store, str], str]
) -> None:
    if every_app == (app is not None):
        raise BadUsage(Problem("name one app, or pass --all"))
    store = cluster.store()
    if not (names := sorted(store.apps()) if app is None else [app]):
        fix = "check --state-namespace and --context"
        raise Failure(Problem(f"the namespace {store.namespace} has no apps", fix))
    problems: list[Problem] = []

    def attempt(name: str) -> str | None:
        try:
            return act(store, name)
        except Failure as failure:  # one damaged record must not keep the other apps from stopping
            problems.extend(failure.problems)
            return None

    messages = zip(names, store.cluster.in_parallel(attempt, names), strict=True)
    if done := {name: message for name, message in messages if message}:
        say_result(output, list(done), "\n".join(done.values()))
    if problems:
        raise Failure(*dict.fromkeys(problems))


def approve(
    app: AppName,
    cluster: ClusterFlags,
    hold_id: Annotated[str | None, option("--id", "Approve only if the held list has this id.")] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back a pending approval.")] = False,
    output: Output = "text",
) -> None:
    """Approve the deletion or the commit that is held, and print what it includes.

    If the app cannot sync now, the approval stays pending, and the status says so.

    Examples:
      gitsync status shop                 # read what is held, and its id
      gitsync approve shop --id 3fa41c07
    """
    store, is_json = cluster.store(), output == "json"
    if withdraw:
        say_result(output, [app], commands.withdraw_approval(store, app))
        return
    held = commands.what_is_held(store, app)
    say(f"Held with id {held.id}, since {held.reason}:", stderr=is_json)
    for item in held_lines(held):
        say(f"  {item}", stderr=is_json)
    message = commands.approve(store, app, held, hold_id, commands.kubernetes_user(store))
    message += "\nIf no daemon is running, this happens at the next `gitsync sync`."
    shown = held.model_dump(include={"id", "reason", "objects", "also_deleted"})
    say_result(output, [app], message, held=shown)


def rollback(
    app: AppName,
    cluster: ClusterFlags,
    to: Annotated[
        str | None, option("--to", "Roll back to this release's ID, or to this commit, instead.")
    ] = None,
    cache_dir: CacheFolder = None,
    output: Output = "text",
) -> None:
    """Roll an app back to its last healthy release, with the values and variables that it had.

    The rollback lasts until you run `gitsync resume`, or until a commit or a setting changes the app.

    Examples:
      gitsync rollback shop
      gitsync rollback shop --to 4be91c2
    """
    if to is not None and not (is_sha(to) or is_release_id(to)):
        raise BadUsage(Problem(f"--to takes {RELEASE_FORMAT}"))
    store, cache_dir = cluster.store(), cache_dir or Settings().cache_dir
    say_result(output, [app], commands.rollback(store, app, to, commands.kubernetes_user(store), cache_dir))
