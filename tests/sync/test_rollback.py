"""When a release is undone, and which one comes back."""

from datetime import UTC, datetime, timedelta

import pytest

from gitsync.model.controls import Rollback
from gitsync.model.health import Grace, Verdict
from gitsync.model.history import HistoryEntry, RolloutAnalysis, default_rollback, last_healthy
from gitsync.model.kinds import DEPLOYMENT
from gitsync.model.problems import Problem
from gitsync.sync.outcome import Outcome
from gitsync.sync.rollback import CommitUnavailable, updated_analysis, updated_pin, why_roll_back

START = datetime(2026, 1, 1, tzinfo=UTC)
WEB, OTHER = DEPLOYMENT.ref("shop", "web"), DEPLOYMENT.ref("shop", "other")


def after(seconds):
    return START + timedelta(seconds=seconds)


def entry(commit="b", healthy=False, outcome="Synced", output=None):
    healthy_at = START if healthy else None
    return HistoryEntry(
        commit=commit,
        output=output or commit.upper(),
        started_at=START,
        healthy_at=healthy_at,
        outcome=outcome,
    )


@pytest.mark.parametrize(
    ("degraded", "was_healthy_before", "became_healthy", "seconds", "is_undone"),
    [
        (WEB, False, False, 301, True),
        (WEB, False, False, 661, False),
        (WEB, True, True, 299, True),
        (WEB, True, True, 301, False),
        (OTHER, True, False, 10, True),
        (OTHER, False, False, 10, False),
        (OTHER, True, True, 10, False),
    ],
)
def test_a_release_is_blamed_for_what_it_changed_and_only_for_a_while(
    degraded, was_healthy_before, became_healthy, seconds, is_undone
):
    trial = RolloutAnalysis(
        started_at=START, applied_at=START, was_healthy_before=was_healthy_before, changed={WEB}
    )
    unhealthy = [(degraded, Verdict("Degraded", "it crashes"))]
    assert (
        bool(why_roll_back(trial, entry(healthy=became_healthy), unhealthy, 300, after(seconds))) is is_undone
    )


@pytest.mark.parametrize(("seconds", "is_undone"), [(420, True), (421, False)])
def test_trouble_that_begins_in_time_counts_when_its_grace_period_ends(seconds, is_undone):
    trial = RolloutAnalysis(started_at=START, applied_at=START, changed={WEB})
    unhealthy = [(WEB, Verdict("Degraded", "it crashes", Grace(120, after(seconds).timestamp())))]
    assert bool(why_roll_back(trial, entry(healthy=True), unhealthy, 300, after(seconds))) is is_undone


def test_a_later_sync_such_as_an_approved_prune_does_not_restart_the_clock():
    trial = updated_analysis(RolloutAnalysis(started_at=START), Outcome(applied=True), [WEB], START)
    assert updated_analysis(trial, Outcome(applied=True), [], after(900)) == trial


def test_the_last_healthy_release_is_neither_the_present_one_again_nor_one_that_was_undone():
    entries = [
        entry("e"),
        entry("d", healthy=True, output="E"),
        entry("c", healthy=True, outcome="RolledBack"),
        entry("b"),
        entry("c", healthy=True),
        entry("a", healthy=True),
    ]
    assert (last_healthy(entries).commit, last_healthy(entries[:-1])) == ("a", None)


@pytest.mark.parametrize(
    ("sha", "holds"), [("head", True), ("head-again", True), ("bad-again", True), ("fix", False)]
)
def test_a_pin_holds_while_git_renders_to_what_was_rolled_back(sha, holds):
    def output_of(commit):
        return commit.removesuffix("-again")

    pin = updated_pin(Rollback(to="good", undone=("bad",), reason="why"), "head", output_of)
    assert updated_pin(pin, sha, output_of) == (pin if holds else None)


@pytest.mark.parametrize(
    ("outputs", "holds"), [({}, True), ({"bad": "salt-bad"}, False), ({"bad": "other-bad"}, True)]
)
def test_a_pin_holds_while_what_it_undid_is_not_known(outputs, holds):
    def output_of(commit):
        if commit == "bad":
            raise CommitUnavailable(Problem("Git has no such commit"))
        return f"salt-{commit}"

    pin = Rollback(to="good", away_from="bad", outputs=outputs, reason="why")
    pin = updated_pin(pin, "next", output_of)
    assert (pin is not None) is holds
    assert pin is None or ("cannot tell" in pin.reason and updated_pin(pin, "fix", output_of) is None)


def history(*specs):
    """Reads "a" as a healthy release, "a<" as a rollback to it, and "a:Held" as one with that outcome."""
    entries = []
    for index, spec in enumerate(specs):
        name, _, outcome = spec.partition(":")
        made = entry(name[0], healthy=outcome in ("", "RolledBack"), outcome=outcome or "Synced")
        origin = {"rollback": True, "restores": name[0]} if "<" in name else {}
        fields = {"id": f"{name}{index}" if origin else name, "started_at": after(-index)} | origin
        entries.append(made.model_copy(update=fields))
    return entries


@pytest.mark.parametrize(
    ("specs", "commit"),
    [
        ("c b a", "b"),
        ("b< c:RolledBack b a", "a"),
        ("a< c:RolledBack b a", None),
        ("b< d:RolledBack c b a", "a"),
        ("d a< c:RolledBack b a", "a"),
        ("z< c:RolledBack b a", "b"),
        ("c:Held b a", "a"),
        ("e:Held d:Superseded c:Failed b a", "a"),
        ("b:Held a", None),
        ("b:Held", None),
        ("e:Held b< d:RolledBack c b a", "a"),
        ("c:Failed b a", "b"),
    ],
)
def test_a_rollback_by_hand_only_ever_goes_back(specs, commit):
    entries = history(*specs.split())
    without_origins = [each.model_copy(update={"restores": None}) for each in entries]  # as in format 1
    for each in (entries, without_origins):
        assert getattr(default_rollback(each), "commit", None) == commit
