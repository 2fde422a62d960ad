"""The server's rules, with plain values."""

import asyncio
import itertools
import json
import threading
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from gitsync.model.status import AppList, AppSummary
from gitsync.server import access
from gitsync.server.access import SharedSecret
from gitsync.server.handling import RequestQueue, as_json

TOKEN = b"3c59dc048e8850243be8079a5c74d079"


def test_a_login_holds_until_it_expires_and_cannot_be_altered():
    def holds(value, token=TOKEN, now=1000):
        return access.has_login({access.cookie_name(token): value}, token, now)

    login = access.new_login(TOKEN, 1000)
    expiry, signature = login.split(".")
    assert holds(login, now=int(expiry) - 1)
    assert not holds(login, now=int(expiry))
    assert not holds(login, token=b"another")
    assert not any(map(holds, (f"9{expiry}.{signature}", expiry, "", "é.é", f"{'9' * 5000}.{signature}")))


def test_an_empty_token_lets_nobody_in(monkeypatch, caplog):
    monkeypatch.setenv("SOME_TOKEN", " ")
    token = SharedSecret("SOME_TOKEN", "requests").read()
    assert (token, "SOME_TOKEN is empty" in caplog.text) == (b"", True)
    assert not access.has_bearer({"authorization": "Bearer "}, token)
    assert not access.has_login({access.cookie_name(b""): access.new_login(b"", 0)}, token, 0)


def test_only_addresses_and_known_names_are_our_hosts():
    ours = ["127.0.0.1:8080", "10.1.2.3", "[::1]:8080", "LOCALHOST.", "a.localhost", "Ops.example:443", None]
    others = ["localhost.example", "127.0.0.1.example", "a.ops.example", "notlocalhost", "[", ""]
    assert [host for host in ours + others if access.is_our_host(host, {"ops.example"})] == ours


@pytest.mark.parametrize(
    ("peer", "headers", "is_local"),
    [
        ("127.0.0.1", {}, True),
        ("::1", {"host": "[::1]:8080"}, True),
        ("::ffff:127.0.0.1", {}, True),
        ("10.1.2.3", {}, False),
        ("10.1.2.3", {"x-forwarded-for": "127.0.0.1"}, False),
        ("127.0.0.1", {"host": "10.1.2.3"}, False),
        ("127.0.0.6", {"x-forwarded-proto": "http"}, False),
        ("127.0.0.1", {"forwarded": "for=10.1.2.3"}, False),
    ],
)
def test_a_caller_is_local_only_with_no_sign_of_a_proxy(peer, headers, is_local):
    assert access.is_local(peer, {"host": "localhost:8080"} | headers) == is_local


def test_another_site_may_link_to_us_and_no_more():
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert not access.is_from_another_site("GET", link)
    assert access.is_from_another_site("POST", link)
    assert access.is_from_another_site("GET", link | {"sec-fetch-dest": "image"})


def test_the_browser_knows_best_whether_it_uses_https():
    assert access.is_https({"origin": "https://ops.example", "x-forwarded-proto": "http"})
    assert access.is_https({"forwarded": 'for=10.1.2.3;proto="https", for=10.1.2.4;proto=http'})
    assert not access.is_https({"origin": "http://localhost:8080", "x-forwarded-proto": "https"})


@pytest.mark.parametrize("count", [0, 1, 200, 401])
def test_json_written_in_slices_equals_json_written_whole(count):
    fields = {"repo": "é\n", "ref": None, "path": ".", "namespace": "a", "target": None, "revision": None}
    fields |= {"sync": "Synced", "health": "Healthy", "object_count": 0, "errors": []}
    listed = AppList(apps=[AppSummary(name=f"app-{number}", **fields) for number in range(count)])
    assert json.loads(as_json(listed, "apps", more=[1])) == listed.model_dump(mode="json") | {"more": [1]}


def test_a_lane_shares_fresh_replies_skips_callers_who_left_and_refuses_what_does_not_fit():
    go, numbers = threading.Event(), itertools.count(1)
    lane = RequestQueue("diffs", at_once=1, most_waiting=5)

    def make():
        go.wait()
        return b"%d" % next(numbers)

    async def ask(method="GET", has_left=False):
        scope = {"path": "/diff", "query_string": b""}
        request = SimpleNamespace(
            method=method, scope=scope, is_disconnected=lambda: asyncio.sleep(0, has_left)
        )
        try:
            return int((await lane.reply(request, make)).body)
        except HTTPException as refusal:
            return refusal.status_code

    async def open_up():
        go.set()

    async def crowd():
        asked = ask(), ask("POST"), ask("POST"), ask(has_left=True), ask(), ask(), ask()
        return [*(await asyncio.gather(*asked, open_up()))[:-1], await ask()]

    assert asyncio.run(crowd()) == [1, 2, 3, 408, 4, 4, 429, 5]
