"""`gitsync status`, and its list of all apps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

from gitsync.cli.app_status import commit_of, lacks_daemon, show_app
from gitsync.cli.arguments import OptionalApp, Output, to_paste
from gitsync.cli.layout import Row, Span, line, suggest, table
from gitsync.cli.options import ClusterFlags
from gitsync.cli.output import say, say_json
from gitsync.cli.words import (
    WORST_FIRST,
    Tone,
    counted,
    no_daemon_holds,
    sentence,
    short,
    standing,
    state,
    tone_of_app,
    verdict,
    when,
)
from gitsync.model.problems import Failure
from gitsync.model.status import AppList, AppSummary, ErrorStatus
from gitsync.status.reader import recorded_status, recorded_summaries
from gitsync.store.controls import read_controls
from gitsync.store.history import read_history
from gitsync.store.store import Store

Summary = TypeVar("Summary", bound=AppSummary)


def status(cluster: ClusterFlags, app: OptionalApp = None, output: Output = "text") -> None:
    """Show every app, worst first, or one app with its errors, what is held and its objects.

    Examples:
      gitsync status
      gitsync status shop
      gitsync status shop -o json | jq -r .revision
    """
    store = cluster.store(home := cluster.home())
    if app is not None:
        found = _with_controls(store, recorded_status(store, home, app))
        if output == "json":
            say_json(found.model_dump(mode="json") | {"configErrors": []})  # only a daemon knows of any
        else:
            show_app(found, read_history(store, app).history, cluster)
        return
    apps = store.cluster.in_parallel(partial(_with_controls, store), recorded_summaries(store))
    if output == "json":
        say_json(AppList(apps=apps).model_dump(mode="json"))
    elif apps:
        _show_apps(apps, cluster)
    else:
        say(f"The namespace {store.namespace} has no apps.")
        say("Check --state-namespace and --context, or deploy one with `gitsync run`.", "dim")


def _with_controls(store: Store, app: Summary) -> Summary:
    """A control that was set while no daemon ran is not yet in the recorded status."""
    if app.replica is not None:
        return app
    try:
        controls = read_controls(store, app.name)
    except Failure as failure:
        return app.model_copy(update={"errors": [*map(ErrorStatus.of, failure.problems), *app.errors]})
    fields = {"suspended": controls.suspended, "pinned": controls.rollback.to if controls.rollback else None}
    return app.model_copy(update=fields)


def _show_apps(apps: Sequence[AppSummary], cluster: ClusterFlags) -> None:
    ordered = sorted(apps, key=lambda app: (WORST_FIRST.index(tone_of_app(app)), app.name))
    unheld = list(filter(lacks_daemon, apps))
    _show_verdict(Counter(map(tone_of_app, ordered)), unheld)
    say()
    are_alike = len({(lacks_daemon(app), bool(app.replica_unknown)) for app in apps}) == 1
    rows = (_row(app, names_daemon=not are_alike) for app in ordered)
    table(("APP", "SYNC", "HEALTH", "COMMIT", "COMMITTED", "SUBJECT"), rows)
    if tone_of_app(ordered[0]) in ("bad", "warn"):
        suggest("For more on the worst:", to_paste(cluster, "status", ordered[0].name))


def _show_verdict(counts: Counter[Tone], unheld: Sequence[AppSummary]) -> None:
    (worst, count), *others = counts.items()
    total = counts.total()
    subject = f"{count:,} of {total:,} apps" if others else counted(total, "app")
    rest = [f"{number:,} {standing(tone, number)}" for tone, number in others if tone != "good"]
    text = ", ".join([f"{subject} {standing(worst, count)}", *rest])
    line(verdict(text, worst, is_old=bool(unheld)))
    for is_unknown, number in Counter(bool(app.replica_unknown) for app in unheld).items():
        holding = no_daemon_holds(counted(number, "app"), is_unknown=is_unknown)
        whose = "its" if number == 1 else "their"
        line(Span(sentence(f"{holding}, so {whose} state is the last one recorded"), "yellow"))
    if cause := next(filter(None, (app.replica_unknown for app in unheld)), None):
        line(Span(f"A Lease cannot be read: {cause}", "yellow"))


def _row(app: AppSummary, *, names_daemon: bool) -> Row:
    sha = app.target or app.revision
    commit = commit_of(app, sha)
    cells = (
        Span(app.name, "bold"),
        state(app.sync),
        state(app.health),
        short(sha),
        when(commit.time, exact=False) if commit else "-",
        commit.subject if commit else "-",
    )
    notes = list(_causes(app))
    if names_daemon and lacks_daemon(app):
        notes.append(Span(no_daemon_holds("it", is_unknown=bool(app.replica_unknown)), "yellow"))
    return Row(cells, notes)


def _causes(app: AppSummary) -> Iterator[Span]:
    if app.errors:
        yield Span(str(app.errors[0]), "red")
    if more := len(app.errors[1:]):
        yield Span(f"and {counted(more, 'more error')}", "red")
    if app.suspended and app.sync != "Suspended":
        yield Span("suspended since this state was recorded")
    if app.held:
        yield Span(f"held, since {app.held.reason}", "yellow")
    for message in dict.fromkeys(filter(None, (app.message, app.health_message))):
        yield Span(message)
    if app.target and app.revision != app.target:
        yield Span(f"the applied commit is {short(app.revision) if app.revision else 'none yet'}", "dim")
