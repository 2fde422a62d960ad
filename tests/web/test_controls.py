"""Someone on call logs in and fixes an app from the page, in real Chromium against a real daemon."""

import pytest

from tests.support.manifests import config_map, deployment, pvc, service
from tests.support.world import as_yaml
from tests.web.reading import MARKUP, expect, expect_no_markup, open_tab, press, reading, region, rows

TOKEN = "a token for the page"


@pytest.fixture
def start(world):
    return lambda: world.daemon(env={"GITSYNC_API_TOKEN": TOKEN})


def log_in(page, token=TOKEN):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Token").press("Enter")


def shop(text, image):
    web = as_yaml(deployment(image=image, config="settings", replicas=2), service())
    return {"web.yaml": web, "settings.yaml": as_yaml(config_map(text=text))}


def test_a_bad_release_is_traced_to_its_commit_and_rolled_back(page, world, start):
    good = world.repo.commit(shop("old", "web:1"), "Open the shop")
    daemon = start()
    daemon.reaches(sync="Synced", health="Healthy")
    old_copy = daemon.object("ConfigMap", "settings")["hashedName"]
    page.goto(daemon.url)
    log_in(page)
    open_tab(page, "History")
    expect(region(page, "Releases")).to_contain_text("Became healthy")
    expect(region(page, "Situation")).to_have_count(0)
    open_tab(page, "Graph")

    bad = world.repo.commit(shop(MARKUP, "web:missing"), f"Start the sale {MARKUP}")
    dialog, situation = page.get_by_role("dialog"), region(page, "Situation")
    press(page, "Sync")
    press(dialog, "Sync now")
    expect(situation).to_contain_text(
        reading("Deployment web is Degraded", "web:missing", "Not healthy since", bad[:7], MARKUP)
    )
    new_copy = daemon.object("ConfigMap", "settings")["hashedName"]
    expect(page.locator("svg .pods")).to_have_text(
        [reading("web:missing", "1 Pod", "Degraded"), reading("web:1", "2 Pods", "Healthy", "Healthy")]
    )
    expect(page.locator("svg .config")).to_have_text(
        [reading("settings", "Current", new_copy[-10:]), reading("settings", "Old copy", old_copy[-10:])]
    )
    expect(page.locator(".edges path")).to_have_count(4)
    expect(region(page, "Rollouts")).to_contain_text(
        reading("web:1", "2 running", "web:missing", "1 not running")
    )
    expect(region(page, "Old config copies")).to_contain_text(reading(old_copy, "kept by", "ReplicaSet/"))

    situation.get_by_role("link", name="See what it changed").click()
    expect(page).to_have_url(reading(f"/diff?base={good}&target={bad}"))
    page.reload()
    expect(region(page, "Diff")).to_contain_text(reading(good[:7], bad[:7], "Restarted", "/web"))
    settings, web = (
        page.get_by_role("article", name="ConfigMap/"),
        page.get_by_role("article", name="Deployment/"),
    )
    expect(settings.locator("del")).to_contain_text(["text: old"])
    expect(settings.locator("ins")).to_contain_text([MARKUP])
    expect(web.locator("ins mark")).to_contain_text(["missing"])
    expect_no_markup(page)

    press(situation, f"Roll back to {good[:7]}")
    expect(dialog).to_contain_text(reading(good[:7], "Open the shop", "became healthy", "Restarted", "/web"))
    page.keyboard.press("Enter")  # the focus is on Cancel
    expect(dialog).to_be_hidden()
    assert daemon.status()["pinned"] is None

    open_tab(page, "History")
    press(region(page, "Releases"), "Roll back to this")
    press(dialog, f"Roll back to {good[:7]}")
    expect(situation).to_contain_text(reading(f"Rolled back to {good[:7]}", "It undid", bad[:7]))
    daemon.reaches(pinned=good, revision=good, health="Healthy")
    expect(region(page, "Releases").get_by_role("listitem")).to_have_text(
        [reading(good[:7], "A rollback", "In the cluster"), reading(bad[:7], "RolledBack"), reading(good[:7])]
    )
    press(situation, "Resume")
    expect(dialog).to_contain_text("If Git still has the fault, it comes back")
    expect_no_markup(page)


def test_login_suspend_resume_and_an_approval_of_only_the_list_that_was_shown(page, world, start):
    world.commit(config_map(), pvc("a"), pvc("b"))
    daemon = start()
    daemon.reaches(sync="Synced")
    page.goto(f"{daemon.url}/#/apps/{world.name}/objects?filter=settings")
    log_in(page, "a wrong one")
    expect(page.locator("main").get_by_role("alert")).to_have_text("That is not the token.")
    log_in(page)
    expect(rows(page)).to_have_count(1)
    assert page.evaluate("[document.cookie, localStorage.length]") == ["", 0]

    dialog, situation = page.get_by_role("dialog"), region(page, "Situation")
    press(page, "Suspend")
    dialog.get_by_label("Reason").fill(f"moving {MARKUP}")
    press(dialog, "Suspend")
    expect(page.get_by_role("status")).to_contain_text("suspended")
    expect(situation).to_contain_text(reading("Suspended", f"moving {MARKUP}"))
    expect_no_markup(page)
    press(situation, "Resume")
    press(dialog, "Resume")
    daemon.reaches(suspended=False)

    first = daemon.deploy(config_map(), pvc("b"), sync="Held")["held"]
    press(region(page, "Held for approval"), "Approve")
    expect(dialog).to_contain_text(reading("are deleted", f"{world.namespace}/a", first["id"]))
    second = daemon.deploy(config_map(), sync="Held")["held"]
    expect(page.locator("[aria-label='Held for approval'] li")).to_have_count(2)
    press(dialog, "Delete 1 object")
    expect(dialog.get_by_role("alert")).to_contain_text("the plan has changed")
    expect(dialog).to_contain_text(reading(second["id"], "Delete 2 objects"))
    assert world.names("PersistentVolumeClaim") == {"a", "b"}
    press(dialog, "Cancel")

    page.get_by_role("link", name="Apps", exact=True).click()
    expect(rows(page, "Apps")).to_contain_text("Approval is needed for 2 changes")
    press(rows(page, "Apps"), "Approve")
    expect(dialog).to_contain_text(second["id"])
    press(dialog, "Delete 2 objects")
    daemon.reaches(held=None)

    press(page, "Log out")
    expect(page.get_by_role("heading", level=1)).to_have_text("Log in to gitsync")
    expect(page.locator("main")).not_to_contain_text(world.name)
    assert page.context.cookies() == []


def test_a_release_of_the_same_commit_is_brought_back_by_its_id(page, world):
    world.deploy(config_map(key="${V}"), vars={"V": "old"}, wait=True)
    daemon = world.daemon(vars={"V": "new"}, env={"GITSYNC_API_TOKEN": TOKEN})
    daemon.reaches(sync="Synced", health="Healthy")
    old = daemon.http.get(f"/api/v1/apps/{world.name}/history").json()["rollbackToRelease"]
    page.goto(daemon.url)
    log_in(page)
    open_tab(page, "History")
    expect(region(page, "Releases")).to_contain_text(f"release {old}")
    press(page, "Roll back to this")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(reading(f"release {old}", "Effect on the cluster", "1 changed"))
    press(dialog, f"Roll back to release {old}")
    expect(region(page, "Situation")).to_contain_text(f"It brought back release {old}")
    assert world.get("ConfigMap", "settings")["data"] == {"key": "old"}
