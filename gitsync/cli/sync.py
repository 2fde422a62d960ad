"""`gitsync sync`."""

import logging
from collections import Counter
from typing import Annotated

import typer

from gitsync.cli.formatting import with_icon
from gitsync.cli.holds import held_lines
from gitsync.cli.options import ClusterFlags, Output, SourceFlags, SyncFlags, Timeout, option, seconds
from gitsync.cli.output import progress, say, say_change, say_failure, say_json
from gitsync.config.entry import in_dependency_order
from gitsync.controller.managed_app import Installation
from gitsync.controller.once import sync_once
from gitsync.model.objects import Ref
from gitsync.model.problems import Failure
from gitsync.model.report import Change
from gitsync.model.status import AppStatus, ErrorStatus
from gitsync.signals.dispatcher import Signals
from gitsync.sync.siblings import AppDirectory


def sync(
    source: SourceFlags,
    cluster: ClusterFlags,
    syncing: SyncFlags,
    wait: Annotated[bool, option("--wait", "Also wait until the app is healthy.")] = False,
    timeout: Timeout = "5m",
    output: Output = "text",
) -> None:
    """Sync the apps once, and exit.

    Exits with 0 if they are synced, 1 if they are not, and 2 if a flag or the config file is wrong.

    Examples:
      gitsync sync --repo . --path deploy --namespace shop --wait
      gitsync sync --config apps.yaml --app shop -o json
    """
    logging.getLogger("gitsync.signals").setLevel(
        logging.WARNING
    )  # shows notifications that were not delivered
    config, settings = source.load(), syncing.settings(cluster)
    time_limit = seconds("--timeout", timeout)
    apps, is_complete = source.read_apps(config, settings)
    chosen = in_dependency_order(source.chosen(apps))
    needed = {name for app in chosen for name in app.depends_on}
    installation = Installation(cluster.home(), AppDirectory(apps, settings), Signals(settings))
    statuses, errors, results = [], [], [is_complete]
    verbs: Counter[str] = Counter()

    def on_change(change: Change) -> None:
        verbs[change.verb] += 1
        say_change(change, stderr=output == "json")

    for app in chosen:
        waits = wait or app.name in needed
        verbs.clear()
        try:
            with progress(f"syncing {app.name}") as on_wait:
                status = sync_once(
                    app, installation, wait=waits, timeout=time_limit, on_change=on_change, on_wait=on_wait
                )
        except Failure as failure:
            say_failure(failure)
            errors += [ErrorStatus.of(problem).model_dump() for problem in failure.problems]
            continue
        results.append(status.sync == "Synced" and (not waits or status.health == "Healthy"))
        if output == "json":
            statuses.append(status.model_dump(mode="json"))
        else:
            _say_warnings(status)
            _say_outcome(status, verbs, waited=waits, went_well=results[-1])
    if output == "json":
        say_json({"apps": statuses, "errors": errors})
    if errors or not all(results):
        raise typer.Exit(1)


def _say_outcome(status: AppStatus, verbs: Counter[str], *, waited: bool, went_well: bool) -> None:
    state = f"{status.sync} and {status.health}" if waited and status.sync == "Synced" else status.sync
    tally = ", ".join(f"{count} {verb}" for verb, count in verbs.items()) or "nothing changed"
    text = f"{status.name}: {state} at {(status.target or '')[:10]}: {tally}"
    say(*with_icon(text, "good" if went_well else "bad", "bold"))


def _say_warnings(status: AppStatus) -> None:
    for skipped in status.skipped:
        say(f"skipped {skipped.file}: {skipped.reason}", "dim")
    for kept in status.kept:
        say(f"kept {kept.object}: {kept.reason}", "yellow")
    if status.sync in ("Syncing", "Suspended", "RolledBack") and status.message:
        say(status.message, "yellow")
    is_applied = status.revision == status.target
    for item in status.objects:
        unusual = item.sync in ("Paused", "Unknown", "Deleting", "OutOfSync") and is_applied
        if unusual or item.health not in (None, "Healthy"):
            name = Ref(item.group, item.kind, item.namespace, item.name)
            say(f"{item.sync if unusual else item.health} {name}: {item.message}", "yellow")
    if status.held:
        say(f"Held for approval, since {status.held.reason}:", "yellow")
        for name_held in held_lines(status.held):
            say(f"  {name_held}")
        say(f"To approve it, run `{status.held.command}` and sync again.")
    for warning in status.warnings:
        say(f"warning: {warning}", "yellow")
    for error in status.errors:
        say(f"error: {error}", "red", stderr=True)
    for blame in status.blames.values():
        if blame.commit:
            say(f"blame: {blame}", "yellow", stderr=True)
