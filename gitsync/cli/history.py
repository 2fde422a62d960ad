"""`gitsync history`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gitsync.cli.formatting import COLOURS, severity_of, short, state, when
from gitsync.cli.options import AppName, ClusterFlags, Output
from gitsync.cli.output import Row, Span, say, say_json, suggest, table, terminal
from gitsync.model.history import HistoryEntry, HistoryReply, default_rollback
from gitsync.store.history import read_history
from gitsync.store.record import load_existing

_MOST_CHANGES_ON_A_TERMINAL = 5


def history(app: AppName, cluster: ClusterFlags, output: Output = "text") -> None:
    """List an app's releases, newest first, with what each one changed.

    Examples:
      gitsync history shop
      gitsync history shop -o json | jq -r .rollbackTo
    """
    store = cluster.store()
    load_existing(store, app)
    stored = read_history(store, app)
    if output == "json":
        say_json(HistoryReply.of(stored).model_dump(mode="json"))
    elif stored.history:
        runs = (list(run) for _, run in groupby(stored.history, _row_key))
        table(("COMMIT", "STARTED", "OUTCOME", "HEALTHY", "RELEASE", "SUBJECT"), map(_row, runs))
        suggest_rollback(app, stored.history, cluster)
    else:
        say(f"{app} has had no release yet")


def suggest_rollback(app: str, releases: Sequence[HistoryEntry], cluster: ClusterFlags) -> None:
    if good := default_rollback(releases):
        command = cluster.command("rollback", app)
        is_shared = any(each.output != good.output and good.commits[0] in each.commits for each in releases)
        name = f"release {good.id}" if is_shared else short(good.commits[0])
        suggest(f"To bring back {name}, which was healthy:", command)


def _row_key(entry: HistoryEntry) -> object:
    """Groups releases that changed nothing and ended the same way, so that the others stand out."""
    return id(entry) if entry.change_count or entry.healthy_at else (entry.outcome, entry.message)


def _row(run: list[HistoryEntry]) -> Row:
    entry = run[0]
    commit, started = Span(short(entry.commit), "bold"), when(entry.started_at, exact=False)
    healthy = "yes" if entry.healthy_at else Span("no", "dim")
    return Row(
        (commit, started, state(entry.outcome), healthy, entry.id, entry.subject),
        list(_notes(entry, run[1:])),
    )


def _notes(entry: HistoryEntry, alike: list[HistoryEntry]) -> Iterator[Span]:
    facts = [f"by {entry.author}"] if entry.author else []
    if entry.rollback:
        facts.append(
            "brought back by a rollback" + (f" to release {entry.restores}" if entry.restores else "")
        )
    if terminal():
        facts.append(f"started {entry.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}")
    if facts:
        yield Span(", ".join(facts), "dim")
    if entry.message:
        yield Span(entry.message, COLOURS[severity_of(entry.outcome)])
    changes = entry.changes[: _MOST_CHANGES_ON_A_TERMINAL if terminal() else None]
    yield from map(Span, changes)
    if more := entry.change_count - len(changes):
        yield Span(f"and {more:,} more", "dim")
    if alike:
        yield Span(f"{len(alike) + 1} times, also for {', '.join(short(e.commit) for e in alike)}", "dim")
