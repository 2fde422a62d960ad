"""`gitsync sync`."""

import logging
from collections import Counter
from typing import Annotated

import typer

from gitsync.cli.arguments import Output
from gitsync.cli.lineup import every_app
from gitsync.cli.options import (
    ClusterFlags,
    GcGrace,
    LeaseDuration,
    ReadingFlags,
    SourceFlags,
    Timeout,
    option,
    seconds,
)
from gitsync.cli.output import say, say_change, say_failure, say_json
from gitsync.cli.progress import progress
from gitsync.cli.words import marked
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
    reading: ReadingFlags,
    wait: Annotated[bool, option("--wait", "Also wait until the app is healthy.")] = False,
    timeout: Timeout = "5m",
    gc_grace: GcGrace = "10m",
    lease_duration: LeaseDuration = "15s",
    output: Output = "text",
) -> None:
    """Sync once. Exits with 0 if synced, 1 if not, and 2 on bad usage.

    Examples:
      gitsync sync --repo . --path deploy --namespace shop --wait
      gitsync sync --config apps.yaml --app shop -o json
    """
    logging.getLogger("gitsync.signals").setLevel(logging.WARNING)  # nothing else tells of a lost message
    config, settings = source.load(), reading.settings(cluster, gc_grace, lease_duration)
    patience = seconds("--timeout", timeout)
    apps, is_whole = every_app(source, config, settings)
    chosen = in_dependency_order(source.chosen(apps))
    needed = {name for app in chosen for name in app.depends_on}
    installation = Installation(cluster.home(), AppDirectory(apps, settings), Signals(settings))
    statuses, errors, results = [], [], [is_whole]
    for app in chosen:
        waits, tally = wait or app.name in needed, _Tally(stderr=output == "json")
        try:
            with progress(f"syncing {app.name}") as on_wait:
                status = sync_once(
                    app, installation, wait=waits, timeout=patience, on_change=tally, on_wait=on_wait
                )
        except Failure as failure:
            say_failure(failure)
            errors += [ErrorStatus.of(problem).model_dump() for problem in failure.problems]
            continue
        results.append(status.sync == "Synced" and (not waits or status.health == "Healthy"))
        if output == "json":
            statuses.append(status.model_dump(mode="json"))
        else:
            _say_exceptions(status)
            _say_outcome(status, tally, waited=waits, went_well=results[-1])
    if output == "json":
        say_json({"apps": statuses, "errors": errors})
    if errors or not all(results):
        raise typer.Exit(1)


class _Tally:
    """Prints each write as it happens, on stderr where stdout is for JSON, and counts them."""

    def __init__(self, *, stderr: bool) -> None:
        self._stderr = stderr
        self._verbs: list[str] = []

    def __call__(self, change: Change) -> None:
        self._verbs.append(change.verb)
        say_change(change, stderr=self._stderr)

    def __str__(self) -> str:
        counts = (f"{count} {verb}" for verb, count in Counter(self._verbs).items())
        return ", ".join(counts) or "nothing changed"


def _say_outcome(status: AppStatus, tally: _Tally, *, waited: bool, went_well: bool) -> None:
    state = f"{status.sync} and {status.health}" if waited and status.sync == "Synced" else status.sync
    text = f"{status.name}: {state} at {(status.target or '')[:10]}: {tally}"
    say(*marked(text, "good" if went_well else "bad", "bold"))


def _say_exceptions(status: AppStatus) -> None:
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
        for name_held in status.held.objects:
            say(f"  {name_held}")
        say(f"To go ahead, run `{status.held.command}` and sync again.")
    for error in status.errors:
        say(f"error: {error}", "red", stderr=True)
