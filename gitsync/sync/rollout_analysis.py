"""Decides whether the running release should be rolled back. Pure: the caller passes the time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime

from gitsync.model.health import Verdict
from gitsync.model.history import HistoryEntry, RolloutAnalysis
from gitsync.model.kinds import CONFIG
from gitsync.model.objects import Ref
from gitsync.sync.outcome import Outcome

_MOST_OBJECTS = 2000
_SLACK = 60.0  # for the watches to catch up


def is_open(analysis: RolloutAnalysis, entry: HistoryEntry, timeout: float, now: datetime) -> bool:
    """Whether the release can still be blamed. Trouble long after it is not its fault."""
    age = (now - (analysis.applied_at or now)).total_seconds()
    return age <= (timeout if entry.healthy_at else 2 * timeout + _SLACK)


def advanced(
    analysis: RolloutAnalysis, outcome: Outcome, changed: Collection[Ref], now: datetime
) -> RolloutAnalysis:
    is_failing = bool(outcome.problems) and not (outcome.applied or outcome.waiting or analysis.applied_at)
    with_health = sorted(ref for ref in {*analysis.changed, *changed} if ref.group_kind not in CONFIG)
    return analysis.model_copy(
        update={
            "applied_at": analysis.applied_at or (now if outcome.applied else None),
            "failing_since": (analysis.failing_since or now) if is_failing else None,
            "hook_failed": outcome.hook_failed,
            "changed": frozenset(with_health[:_MOST_OBJECTS]),
        }
    )


def why_undo(
    analysis: RolloutAnalysis,
    entry: HistoryEntry,
    unhealthy: Sequence[tuple[Ref, Verdict]],
    timeout: float,
    now: datetime,
) -> str | None:
    if entry.outcome == "Failed" and (
        analysis.hook_failed or (now - (analysis.failing_since or now)).total_seconds() > timeout
    ):
        return entry.message
    if not is_open(analysis, entry, timeout, now):
        return None
    # An object that the release did not touch counts only where nothing else can explain it.
    blames_all = analysis.was_healthy_before and not entry.healthy_at
    for ref, verdict in unhealthy:
        if verdict.health == "Degraded" and (blames_all or ref in analysis.changed):
            return f"{ref} turned Degraded: {verdict.reason}"
    return None
