"""`gitsync suspend`, `resume`, `approve` and `rollback`. They work from the record, with no daemon's port."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from gitsync.cli.arguments import AppName, OptionalApp, Output
from gitsync.cli.options import BadUsage, ClusterFlags, option
from gitsync.cli.output import say, say_json
from gitsync.controller import commands
from gitsync.model.problems import Failure, Problem
from gitsync.store.store import Store

EveryApp = Annotated[bool, typer.Option("--all", help="Every app in the state namespace.")]


def suspend(
    cluster: ClusterFlags,
    app: OptionalApp = None,
    every_app: EveryApp = False,
    reason: Annotated[str, option("--reason", "Shown in the app's status.")] = "",
    output: Output = "text",
) -> None:
    """Stop syncing, repairing and deleting until `resume`.

    Examples:
      gitsync suspend shop --reason "database maintenance"
      gitsync suspend --all
    """
    _for_chosen(cluster, app, every_app, output, lambda store, name: commands.suspend(store, name, reason))


def resume(
    cluster: ClusterFlags, app: OptionalApp = None, every_app: EveryApp = False, output: Output = "text"
) -> None:
    """Follow Git again: ends a suspension or a rollback, and runs a release whose hook failed once more.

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
        raise no_apps(store)
    problems: list[Problem] = []

    def attempt(name: str) -> str | None:
        try:
            return act(store, name)
        except Failure as failure:  # one damaged record must not keep the other apps from stopping
            problems.extend(failure.problems)
            return None

    messages = zip(names, store.cluster.in_parallel(attempt, names), strict=True)
    if done := {name: message for name, message in messages if message}:
        say_done(list(done), "\n".join(done.values()), output)
    if problems:
        raise Failure(*dict.fromkeys(problems))


def approve(
    app: AppName,
    cluster: ClusterFlags,
    hold_id: Annotated[
        str | None, option("--id", "Approve only the list that was shown with this id.")
    ] = None,
    output: Output = "text",
) -> None:
    """Print the prune or the commit that is held, and let it go ahead.

    Examples:
      gitsync status shop                 # read what is held, and its id
      gitsync approve shop --id 3fa41c07
    """
    store, aside = cluster.store(), output == "json"
    held = commands.what_is_held(store, app)
    say(f"Held with id {held.id}, since {held.reason}:", stderr=aside)
    for item in held.items:
        say(f"  {item}", stderr=aside)
    message = commands.approve(store, app, held, hold_id, commands.kubernetes_user(store))
    say_done([app], message, output, held={"id": held.id, "reason": held.reason, "objects": held.items})


def rollback(
    app: AppName,
    cluster: ClusterFlags,
    to: Annotated[str | None, option("--to", "This commit, in place of the last healthy one.")] = None,
    output: Output = "text",
) -> None:
    """Bring back the last healthy commit, until `resume` or a commit that changes the app.

    Examples:
      gitsync rollback shop
      gitsync rollback shop --to 4be91c2
    """
    if to is not None and not commands.is_sha(to):
        raise BadUsage(Problem("--to takes a commit's SHA, or at least its first 7 digits"))
    store = cluster.store()
    say_done([app], commands.rollback(store, app, to, commands.kubernetes_user(store)), output)


def say_done(apps: list[str], message: str, output: str, **details: Any) -> None:
    if output == "json":
        say_json({"apps": apps, "message": message, **details})
    else:
        say(message, "bold")


def no_apps(store: Store) -> Failure:
    fix = "check --state-namespace and --context"
    return Failure(Problem(f"the namespace {store.namespace} has no apps", fix))
