"""Removes an app: its objects, its copies and, last, its record. Each step can be done again."""

from __future__ import annotations

from gitsync.cluster.dependents import Dependents
from gitsync.cluster.observer import Observer
from gitsync.gc import removal
from gitsync.gc.collector import Collector
from gitsync.gc.prune import Forecast, Pruner
from gitsync.gc.rules import Terms
from gitsync.gc.usage import stays_while_used
from gitsync.model.objects import Ref
from gitsync.model.report import Change, OnChange
from gitsync.store.record import Record


def uninstall(
    record: Record, owner: str, on_change: OnChange, *, keep_objects: bool, timeout: float
) -> dict[Ref, str]:
    """Returns what remains when the time is up, each with the reason. The record then remains too."""
    record.update(uninstalling=True)
    remaining: dict[Ref, str] = {}
    for _ in record.state.cluster.interrupt.attempts(timeout):
        if keep_objects:
            remaining = _let_go(record, owner, dict.fromkeys(record.inventory.entries, ""), on_change)
        else:
            remaining = _remove(record, owner, on_change)
        if not record.inventory.entries:
            record.delete()
            return {}
    return remaining


def forecast_uninstall(record: Record, owner: str) -> Forecast:
    """What an uninstall would do to each object but the hashed copies. Writes nothing."""
    return _pruner(record, owner, lambda change: None).forecast()


def _pruner(record: Record, owner: str, on_change: OnChange) -> Pruner:
    observed = Observer(record.state.cluster, record.app).look(record.inventory.entries)
    return Pruner(
        record, {}, observed, Terms(owner, uninstall=True), on_change, source=record.inventory.source
    )


def _remove(record: Record, owner: str, on_change: OnChange) -> dict[Ref, str]:
    cluster, terms, pruner = record.state.cluster, Terms(owner), _pruner(record, owner, on_change)
    report = pruner.run()
    remaining = {ref: note.message or note.sync for ref, note in report.notes.items()}
    staying = {ref: remaining.pop(ref) for ref, note in report.notes.items() if note.sync == "Kept"}

    users = {ref: pruner.users.of(ref) for ref in remaining if stays_while_used(ref)}
    for ref, copy in Collector(record, terms, 0, on_change).run({}).items():
        users[ref] = list(copy.kept_by)
        remaining[ref] = (
            copy.obstacle or f"waiting for {', '.join(map(str, copy.kept_by))}, which still uses it"
        )
    dependents = Dependents(cluster, owner)
    for ref, its_users in users.items():
        # A user that is still in the inventory has yet to be deleted, so it proves nothing.
        if report.problems or any(note.sync == "Unknown" for note in report.notes.values()):
            break
        if user := next((user for user in its_users if not dependents.is_going(user)), None):
            staying[ref] = f"{user} needs it"
            del remaining[ref]
    return remaining | _let_go(record, owner, staying, on_change)


def _let_go(record: Record, owner: str, reasons: dict[Ref, str], on_change: OnChange) -> dict[Ref, str]:
    cluster = record.state.cluster
    observed = Observer(cluster, record.app).look(reasons)

    def release(ref: Ref) -> None:
        if (live := observed.live.get(ref)) and live.owner == owner:
            removal.release(cluster, ref, live, protect=False)
            on_change(Change("released", ref, reasons[ref]))

    known = [ref for ref in reasons if ref not in observed.unknown]
    cluster.in_parallel(release, known)
    record.update(dict.fromkeys(known))
    return {ref: problem.message for ref, problem in observed.unknown.items()}
