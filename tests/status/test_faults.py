"""In which releases the cause of a Degraded object is looked for."""

from datetime import UTC, datetime, timedelta

import pytest

from gitsync.model.history import HistoryEntry
from gitsync.model.objects import Ref
from gitsync.status.blame.faults import health_fault
from gitsync.sync.state import AppState

NOW = datetime(2026, 1, 5, tzinfo=UTC)
WEB = Ref("apps", "Deployment", "shop", "web")


def release(commit, minutes_ago, *, healthy=True, **fields):
    time = NOW - timedelta(minutes=minutes_ago)
    usual = {"outcome": "Synced", "took_effect": True, "healthy_at": time if healthy else None}
    return HistoryEntry(id=commit, commit=commit, started_at=time, finished_at=time, **usual | fields)


@pytest.mark.parametrize(
    ("history", "suspects", "good", "cause"),
    [
        ([release("b", 1, healthy=False), release("a", 99, latest_commit="a2")], ["b"], "a2", None),
        (
            [release("c", 1, healthy=False, took_effect=False), release("b", 2, healthy=False)],
            ["b"],
            None,
            None,
        ),
        ([release("b", 1), release("a", 99)], ["b"], "a", None),
        ([release("c", 1, healthy=False), release("b", 2), release("a", 99)], ["c", "b"], "a", None),
        ([release("b", 60), release("a", 99)], [], None, "wasHealthy"),
        ([release("a", 1)], [], None, "wasHealthy"),
        ([release("a", 1, healthy=False, rollback=True), release("b", 2)], [], None, "outside"),
    ],
)
def test_only_releases_since_the_last_lasting_health_are_suspects(history, suspects, good, cause):
    fault = health_fault(AppState(history=tuple(history)), WEB, NOW, 300, is_edited=False)
    found = [each.commit for each in fault.releases], fault.good, fault.answer and fault.answer[0]
    assert found == (suspects, good, cause)


def test_a_release_that_began_after_the_fault_is_marked():
    history = release("c", -1, healthy=False), release("b", 1, healthy=False), release("a", 99)
    fault = health_fault(AppState(history=history), WEB, NOW, 300, is_edited=False)
    assert [(each.commit, each.came_later) for each in fault.releases] == [("c", True), ("b", False)]
