"""The page in outages, and what it says about blame, pauses and releases."""

import json
import shutil

import pytest

from tests.e2e.test_blame import healthy, readme, web
from tests.e2e.test_many_apps import EACH_FOLDER, app, configure, folders, recorded, shows, start
from tests.support.charts import hook_template
from tests.support.manifests import config_map, deployment
from tests.support.proxy import DROP
from tests.support.waiting import eventually
from tests.support.world import NO_GRACE, as_yaml
from tests.web.reading import expect, open_tab, reading, region, rows


def headline(page):
    return page.get_by_role("heading", level=1)


def test_a_git_outage_is_one_notice_and_hides_no_crash(page, world):
    crash = {"apps/crash/web.yaml": as_yaml(deployment(image="web:missing"))}
    sha = world.repo.commit(folders("a", "b") | crash, "Add three apps")
    configure(world, EACH_FOLDER | NO_GRACE)
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced", crash="Synced")
    daemon.reaches("crash", health="Degraded")
    page.goto(daemon.url)
    expect(rows(page, "Apps").first).to_contain_text(f"Last changed in {sha[:7]}")
    away = world.repo.path.rename(world.folder / "away")
    daemon.poll()

    expect(region(page, "Outage")).to_have_text([reading("cannot be read", "It first failed", "3 apps")])
    expect(headline(page)).to_have_text("1 of 3 apps is failing")
    expect(region(page, "Config errors")).to_have_count(0)
    fine = reading("Healthy", "Was Synced")
    expect(rows(page, "Apps")).to_have_text([reading("web:missing", "Degraded"), fine, fine])
    eventually(lambda: "newer commits for 3 apps" in world.cli("status").stdout)
    printed = world.cli("status").stdout
    assert printed.startswith("1 of 3 apps is failing")
    assert (printed.count("cannot open the repository"), printed.count("Was Synced")) == (1, 3)
    page.get_by_role("link", name="a", exact=True).click()
    expect(region(page, "Sync")).to_contain_text("The last commit that was seen is applied")
    expect(region(page, "Errors")).to_have_count(0)

    away.rename(world.repo.path)
    daemon.poll()
    expect(region(page, "Sync")).to_contain_text("The cluster matches Git")
    expect(region(page, "Outage")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["file", "glob", "list"])
def test_a_restart_in_a_git_outage_shows_the_record(page, world, source):
    world.repo.commit(folders("a") | {"list.yaml": as_yaml({"apps": [app("a")]})}, "Add an app")
    apps = {"file": [app("a")], "glob": [EACH_FOLDER], "list": []}[source]
    configure(world, *apps, **({} if apps else {"appsFrom": {"path": "list.yaml"}}))
    with start(world):
        eventually(lambda: recorded(world, "a") == "Synced")
    world.repo.path.rename(world.folder / "away")
    shutil.rmtree(world.cache_dir)
    page.goto(f"{start(world).url}/#/apps/a")

    expect(region(page, "Outage")).to_contain_text("cannot open the repository")
    expect(region(page, "Situation")).to_contain_text(reading("Only the record", "drift is not repaired"))
    expect(region(page, "Applied commit")).to_contain_text("Add an app")
    expect(rows(page)).to_have_text([reading("of-a", "Unknown", "apps/a/own.yaml")])
    expect(
        page.locator(":is(.card.good, .card.bad)[aria-label=Sync], .card.good[aria-label=Health]")
    ).to_have_count(0)
    page.get_by_role("link", name="Apps").click()
    expect(headline(page)).to_have_text("1 app is in an unknown state")


@pytest.mark.slow
def test_nothing_is_claimed_while_the_cluster_cannot_be_read(page, world):
    proxy = world.behind_proxy()
    daemon = healthy(world)
    page.goto(f"{daemon.url}/#/apps/{world.name}/objects")
    expect(region(page, "Sync")).to_contain_text("The cluster matches Git")
    proxy.interfere = lambda request: DROP
    proxy.cut_connections()

    expect(region(page, "Outage")).to_have_text([reading("The cluster cannot be read", "It first failed")])
    expect(region(page, "Sync")).to_contain_text("Whether the cluster matches Git is not known")
    expect(rows(page)).to_have_text([reading("Unknown", "Unknown")] * 2)
    expect(region(page, "Errors")).to_have_count(0)
    (outage,) = daemon.reaches(sync="Unknown", health="Unknown")["outages"]
    assert outage["of"] == "cluster"
    metrics = daemon.http.get("/metrics").text
    assert f'gitsync_app_sync_state{{app="{world.name}",state="Unknown"}} 1.0' in metrics
    assert "gitsync_cluster_unreadable_since_timestamp_seconds 0.0" not in metrics
    page.get_by_role("link", name="Apps").click()
    expect(headline(page)).to_have_text("1 app is in an unknown state")

    proxy.interfere = lambda request: None
    expect(headline(page)).to_have_text("1 app is synced and healthy")
    assert "gitsync_cluster_unreadable_since_timestamp_seconds 0.0" in daemon.http.get("/metrics").text


def test_a_paused_object_shows_in_the_list_the_headline_and_the_metrics(page, world):
    daemon = world.daemon()
    daemon.deploy(config_map(), config_map("other"))
    page.goto(f"{daemon.url}/#/apps")
    world.patch("ConfigMap", "settings", {"metadata": {"annotations": {"gitsync.io/paused": "true"}}})
    expect(page.locator(".verdict")).to_contain_text(
        reading("1 app has paused objects", "1 object is paused")
    )
    assert f'gitsync_app_paused_objects{{app="{world.name}"}} 1.0' in daemon.http.get("/metrics").text
    eventually(lambda: world.cli("status").stdout.count("1 object is paused") == 2)
    rows(page, "Apps").get_by_role("link", name="1 object is paused").click()
    expect(rows(page)).to_have_text([reading("settings", "Paused")])
    expect(region(page, "Sync")).to_contain_text("1 paused object may differ from Git")


@pytest.mark.slow
def test_the_bad_commit_of_a_push_is_named_before_and_after_a_rollback(page, world):
    daemon = healthy(world)
    bad = web(world, "Bump the image", image="web:missing")
    daemon.follow(readme(world), health="Degraded")
    page.goto(daemon.url)
    named = f"{bad[:7]} Bump the image by Test Suite"
    expect(region(page, "Situation")).to_contain_text(f"{named}. It last changed an image of Deployment/")
    page.get_by_role("link", name="Apps").click()
    expect(rows(page, "Apps")).to_contain_text(f"Last changed in {named}")
    world.cli("rollback", world.name).check_returncode()
    expect(rows(page, "Apps")).to_contain_text(reading(f"It undid {named}", "RolledBack"))


@pytest.mark.slow
def test_a_release_whose_pre_hook_failed_is_not_marked_as_in_the_cluster(page, world):
    daemon = world.daemon()
    daemon.deploy(config_map(), health="Healthy")
    hook = json.loads(hook_template("migrate", "pre-upgrade", "run:crash"))
    daemon.deploy(config_map(key="new"), hook, sync="Failed")
    page.goto(daemon.url)
    expect(region(page, "Situation")).to_contain_text(reading("cannot be applied", "is still in place"))
    open_tab(page, "History")
    failed, applied = (region(page, "Releases").get_by_role("listitem").nth(n) for n in range(2))
    expect(applied).to_contain_text(reading("Synced", "In the cluster"))
    expect(failed).not_to_contain_text("In the cluster")
