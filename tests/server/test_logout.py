"""A logout ends that login everywhere, and no other."""

import hmac
import time

import pytest

from gitsync.server import access
from tests.server.test_api import AS_PAGE, following, stranger
from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import config_map
from tests.support.waiting import eventually

TOKEN = WITH_TOKEN["GITSYNC_API_TOKEN"]


def logged_in(daemon):
    browser = stranger(daemon, headers=AS_PAGE)
    browser.post("/login", json={"token": TOKEN}).raise_for_status()
    return browser


def status_for(browser):
    return browser.get("/api/v1/apps").status_code


def test_a_logout_ends_the_logins_streams_and_copies_on_every_replica(world):
    world.commit(config_map())
    first, second = world.daemon(env=WITH_TOKEN), world.daemon(env=WITH_TOKEN)
    browser, colleague = logged_in(first), logged_in(first)
    (cookie,) = browser.cookies.values()
    here, there = (stranger(each, cookies=dict(browser.cookies)) for each in (first, second))
    with following(here) as near, following(there) as far, following(colleague) as other:
        assert [next(stream)[0] for stream in (near, far, other)] == ["apps"] * 3
        browser.post("/logout").raise_for_status()
        list(near), list(far)
        world.cli("suspend", world.name).check_returncode()
        assert any(event == "app" and data["suspended"] for event, data in other)
    assert list(map(status_for, (here, there, colleague, logged_in(second)))) == [401, 401, 200, 200]
    assert cookie[-64:] not in world.state()

    later = stranger(world.daemon(env=WITH_TOKEN), cookies=dict(here.cookies))
    eventually(lambda: status_for(later) == 401)


@pytest.mark.slow
def test_a_logout_during_an_outage_holds_at_once_and_reaches_the_others_later(own_world):
    world = own_world
    world.commit(config_map())
    first, second = world.daemon(env=WITH_TOKEN), world.daemon(env=WITH_TOKEN)
    first.reaches(sync="Synced")
    browser = logged_in(first)
    here, there = (stranger(each, cookies=dict(browser.cookies)) for each in (first, second))
    world.plane.stop_api_server()
    browser.post("/logout").raise_for_status()
    assert [status_for(here), status_for(there)] == [401, 200]
    world.plane.start_api_server()
    eventually(lambda: status_for(there) == 401, timeout=90)


def test_a_login_from_the_previous_version_is_still_accepted():
    token, expiry = TOKEN.encode(), int(time.time()) + 60
    cookie = f"{expiry}.{hmac.digest(token, f'gitsync login until {expiry}'.encode(), 'sha256').hex()}"
    assert access.has_login({access.cookie_name(token): cookie}, token, time.time()).expiry == expiry
