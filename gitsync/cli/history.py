"""`gitsync history`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gitsync.cli.formatting import COLOURS, severity_of, short, state, when
from gitsync.cli.options import AppName, ClusterFlags, Output
from gitsync.cli.output import Row, Span, say, say_json, suggest, table, terminal
from gitsync.model.history import HistoryEntry, HistoryReply, default_rollback
from gitsync.model.status import Blame
from gitsync.status.reader import recorded_summary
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
        summary, in_cluster = recorded_summary(store, app), HistoryReply.of(stored).in_cluster
        blames = list(summary.blames.values()) if summary else []
        runs = (list(run) for _, run in groupby(stored.history, _row_key))
        table(
            ("COMMIT", "STARTED", "OUTCOME", "HEALTHY", "RELEASE", "SUBJECT"),
            (_row(run, in_cluster, blames) for run in runs),
        )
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
    stands_out = entry.change_count or entry.healthy_at or entry.took_effect
    return id(entry) if stands_out else (entry.outcome, entry.message)


def _row(run: list[HistoryEntry], in_cluster: str | None, blames: Sequence[Blame]) -> Row:
    entry, notes = run[0], list(_notes(run[0], run[1:]))
    if entry.id == in_cluster:
        notes.append(
            Span("in the cluster" + ("" if entry.outcome in ("Synced", "Held") else ", unfinished"), "cyan")
        )
    notes += (Span(str(blame), "yellow") for blame in blames if blame.release in {each.id for each in run})
    commit, started = Span(short(entry.commit), "bold"), when(entry.started_at, exact=False)
    healthy = "yes" if entry.healthy_at else Span("no", "dim")
    return Row(
        (commit, started, state(entry.outcome), healthy, entry.id, entry.subject),
        notes,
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
