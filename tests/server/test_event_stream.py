"""How the stream of events is limited and how it ends. These tests change limits that have no flag."""

import time
from types import SimpleNamespace

import pytest

from gitsync.server import access, events, listener
from tests.controller.in_process import InProcessDaemon
from tests.server.test_api import AS_PAGE, following, stranger
from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import config_map
from tests.support.waiting import eventually


def test_a_stream_gets_pings_and_takes_one_of_a_limited_number_of_places(world, monkeypatch):
    monkeypatch.setattr(events, "_PING_SECONDS", 0.1)
    monkeypatch.setattr(events, "_MOST_CLIENTS", 1)
    world.commit(config_map())
    http = InProcessDaemon(world).http
    with following(http) as stream:
        assert http.get("/api/v1/events").status_code == 429
        assert ("ping", {}) in stream

    def has_room():
        with http.stream("GET", "/api/v1/events") as reply:
            return reply.status_code == 200

    eventually(has_room)


def test_a_stream_ends_cleanly_when_its_login_expires_or_the_daemon_stops(world, monkeypatch):
    monkeypatch.setattr(listener, "_SECONDS_TO_FINISH_REQUESTS", 60)  # so that no slow machine cuts a stream
    world.commit(config_map())
    daemon = InProcessDaemon(world, env=WITH_TOKEN)
    page = stranger(daemon, headers=AS_PAGE)
    page.post("/login", json={"token": WITH_TOKEN["GITSYNC_API_TOKEN"]})
    with following(page) as stream, pytest.MonkeyPatch.context() as patch:
        next(stream)
        tomorrow = time.time() + access.LOGIN_SECONDS
        patch.setattr(access, "time", SimpleNamespace(time=lambda: tomorrow))
        list(stream)
    with following(page) as stream:
        next(stream)
        daemon.close()
        list(stream)
