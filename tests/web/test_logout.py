"""What the page does when its login ends."""

import pytest

from tests.support.manifests import config_map
from tests.web.reading import expect, press, reading
from tests.web.test_controls import TOKEN, log_in


@pytest.fixture
def daemon(page, world):
    world.commit(config_map())
    daemon = world.daemon(env={"GITSYNC_API_TOKEN": TOKEN})
    daemon.reaches(sync="Synced")
    page.goto(daemon.url)
    log_in(page)
    expect(page.get_by_role("heading", level=1)).to_have_text(world.name)
    return daemon


def expect_login_form(page, world):
    expect(page.get_by_role("heading", level=1)).to_have_text("Log in to gitsync")
    expect(page.locator("main")).not_to_contain_text(world.name)


def test_other_windows_follow_a_logout_and_a_login(page, world, daemon):
    other = page.context.new_page()
    other.goto(f"{daemon.url}/#/apps")
    expect(other.locator("main")).to_contain_text(world.name)
    press(page, "Suspend")
    press(other, "Log out")
    for window in (page, other):
        expect_login_form(window, world)
    expect(page.get_by_role("status")).to_contain_text("was not done, because the login has ended")
    log_in(page)
    expect(other.locator("main")).to_contain_text(world.name)


def test_an_action_that_meets_an_ended_login_says_so_beside_the_login_form(page, world, daemon):
    press(page, "Suspend")
    page.context.clear_cookies()
    press(page.get_by_role("dialog"), "Suspend")
    expect_login_form(page, world)
    expect(page.get_by_role("status")).to_contain_text(reading("suspension", "was not done"))
    expect(page.locator(".toast")).to_be_in_viewport()
    assert not daemon.status()["suspended"]


@pytest.mark.slow
def test_a_window_that_is_told_nothing_notices_that_its_stream_has_ended(page, world, daemon):
    page.goto(f"{daemon.url}/#/apps")
    page.context.request.post(f"{daemon.url}/logout", headers={"X-Requested-With": "gitsync"})
    expect_login_form(page, world)
