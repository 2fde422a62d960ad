"""`gitsync history`."""

from collections.abc import Iterator
from itertools import groupby

from gitsync.cli.app_status import suggest_rollback
from gitsync.cli.arguments import AppName, Output
from gitsync.cli.layout import Row, Span, table
from gitsync.cli.options import ClusterFlags
from gitsync.cli.output import say, say_json, terminal
from gitsync.cli.words import COLOURS, short, state, tone_of, when
from gitsync.model.history import HistoryEntry, last_healthy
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
    entries = read_history(store, app).history
    if output == "json":
        good = last_healthy(entries)
        listed = [entry.model_dump(mode="json") for entry in entries]
        say_json({"history": listed, "rollbackTo": good.commits[0] if good else None})
        return
    if not entries:
        say(f"{app} has had no release yet")
        return
    runs = (list(run) for _, run in groupby(entries, _what_it_did))
    table(("COMMIT", "STARTED", "OUTCOME", "HEALTHY", "SUBJECT"), map(_row, runs))
    suggest_rollback(app, entries, cluster)


def _what_it_did(entry: HistoryEntry) -> object:
    """Releases that changed nothing and ended alike share a row, so that the others stand out."""
    return id(entry) if entry.change_count or entry.healthy_at else (entry.outcome, entry.message)


def _row(run: list[HistoryEntry]) -> Row:
    entry = run[0]
    cells = (
        Span(short(entry.commit), "bold"),
        when(entry.started_at, exact=False),
        state(entry.outcome),
        "yes" if entry.healthy_at else Span("no", "dim"),
        entry.subject,
    )
    return Row(cells, list(_notes(entry, run[1:])))


def _notes(entry: HistoryEntry, alike: list[HistoryEntry]) -> Iterator[Span]:
    facts = [f"by {entry.author}"] if entry.author else []
    if entry.rollback:
        facts.append("brought back by a rollback")
    if terminal():
        facts.append(f"started {entry.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}")
    if facts:
        yield Span(", ".join(facts), "dim")
    if entry.message:
        yield Span(entry.message, COLOURS[tone_of(entry.outcome)])
    changes = entry.changes[: _MOST_CHANGES_ON_A_TERMINAL if terminal() else None]
    yield from map(Span, changes)
    if more := entry.change_count - len(changes):
        yield Span(f"and {more:,} more", "dim")
    if alike:
        yield Span(f"{len(alike) + 1} times, also for {', '.join(short(e.commit) for e in alike)}", "dim")
