"""What an app's status says while messages wait in its inbox, with no worker to take them."""

from dataclasses import replace

import pytest

from gitsync.config import AppSpec
from gitsync.model.controls import Controls, Rollback
from gitsync.model.problems import Failure, Problem
from gitsync.status.builder import StatusBuilder
from gitsync.sync.inbox import Inbox
from gitsync.sync.state import Attempt, Fetch, as_errors

OUTAGE = Problem("the server does not answer", transient=True)


@pytest.fixture
def inbox():
    """The inbox of an app that has synced commit a."""
    inbox = Inbox(lambda seconds: None)
    inbox.polled("a")
    inbox.fetched(Fetch("a"))
    state, _ = inbox.take()
    inbox.publish(replace(state, attempt=Attempt(state.head.number)))
    return inbox


@pytest.mark.parametrize(
    ("messages", "sync", "target", "errors"),
    [
        ([], "Synced", "a", 0),
        ([("polled", "a")], "Synced", "a", 0),
        ([("polled", "b")], "Syncing", "b", 0),
        ([("polled", "b"), ("polled", "a")], "Syncing", "a", 0),  # b may be half applied
        ([("polled", Failure(OUTAGE))], "Synced", "a", 1),
        ([("polled", "b"), ("polled", Failure(OUTAGE))], "Syncing", "b", 1),
        ([("polled", "b"), ("fetched", Fetch("b", errors=as_errors([OUTAGE])))], "Failed", "b", 1),
        ([("fetched", Fetch("b", errors=as_errors([OUTAGE]))), ("polled", "c")], "Syncing", "c", 0),
        ([("controls_changed", Controls(suspended=True))], "Suspended", "a", 0),
        ([("controls_changed", Controls(rollback=Rollback(to="z", reason="why")))], "Syncing", "a", 0),
    ],
)
def test_the_status_shows_a_message_before_the_worker_takes_it(inbox, messages, sync, target, errors):
    for method, message in messages:
        getattr(inbox, method)(message)
    builder = StatusBuilder(AppSpec(repo="https://example.com/shop.git"), "system", "", inbox, None)
    waiting = builder.summary()
    assert (waiting.sync, waiting.target, len(waiting.errors), waiting.health) == (
        sync,
        target,
        errors,
        "Unknown",
    )
    inbox.take()
    assert builder.summary() == waiting
