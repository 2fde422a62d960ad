"""A suspended app shows what was changed by hand, and leaves it alone."""

import pytest

from tests.support.manifests import (
    annotated,
    config_map,
    container,
    deployment,
    encoded,
    job,
    secret,
    service,
)
from tests.support.waiting import eventually


def rows_read(daemon, **wanted):
    def probe():
        rows = {row["name"]: row for row in daemon.status()["objects"]}
        assert {name: rows[name]["sync"] for name in wanted} == wanted, rows
        return {name: row["message"] or "" for name, row in rows.items()}

    return eventually(probe)


def test_edits_and_deletes_show_across_a_restart_and_nothing_is_written(world):
    daemon = world.daemon()
    daemon.deploy(secret(), deployment(secret="password"), service("api"), config_map(), health="Healthy")
    daemon.masked("hotfix")
    mark = world.mark()
    world.patch("Secret", "password", {"stringData": {"key": "battery staple"}})
    world.delete("Service", "api")
    world.patch("ConfigMap", "settings", {"data": {"key": "edited"}})
    for is_restarted in (False, True):
        if is_restarted:
            daemon.close()
            daemon = world.daemon()
            eventually(lambda daemon=daemon: daemon.status()["objects"])
        messages = rows_read(
            daemon, password="OutOfSync", api="OutOfSync", settings="OutOfSync", web="Synced"
        )
        assert "someone changed data.key, and the app is suspended" in messages["password"]
        assert "the Pods of Deployment/web do not read this edit" in messages["password"]
        assert (messages["api"].startswith("it was deleted"), "Pods" in messages["settings"]) == (True, False)
    world.patch("ConfigMap", "settings", {"data": {"key": "value"}})
    rows_read(daemon, settings="Synced")
    eventually(lambda: "do not read this edit" in world.cli("status", world.name).stdout)
    assert not any(text in world.state() for text in ("battery staple", encoded("battery staple")))
    assert world.writes(mark) == []


@pytest.mark.slow
def test_an_added_key_and_a_deleted_copy_show_and_resuming_repairs_even_if_git_is_broken(world):
    daemon = world.daemon()
    ignored = annotated(config_map("theirs"), "mode", "ignore")
    daemon.deploy(secret(), deployment(secret="password"), ignored, health="Healthy")
    copy = daemon.object("Secret", "password")["hashedName"]
    daemon.masked("hotfix")
    world.patch("Secret", "password", {"stringData": {"extra": "battery staple"}})
    assert "do not read this edit" in rows_read(daemon, password="OutOfSync")["password"]
    world.delete("Secret", copy)
    world.kubectl("set", "image", "deployment/web", "app=web:hotfix")
    eventually(lambda: copy in {row["name"] for row in daemon.status()["objects"]})
    rows_read(daemon, web="OutOfSync", theirs="Ignored", **{copy: "OutOfSync"})
    assert not world.get("Secret", copy)
    daemon.close()
    daemon = world.daemon()
    daemon.follow(world.repo.commit({"broken.yaml": "kind: ["}), sync="Suspended")
    eventually(lambda: daemon.status()["objects"])
    rows_read(daemon, web="OutOfSync")
    world.cli("resume", world.name)
    rows_read(daemon, web="Synced")
    assert container(world.get("Deployment", "web"))["image"] == "web:1"
    assert world.get("Secret", copy)


@pytest.mark.slow
def test_resuming_does_not_undo_a_hotfix_that_the_release_under_way_also_makes(world):
    daemon = world.daemon()
    daemon.deploy(deployment(), service("api"))
    daemon.masked("hotfix")
    world.kubectl("set", "image", "deployment/web", "app=web:2")
    world.delete("Service", "api")
    rows_read(daemon, web="OutOfSync", api="OutOfSync")
    slow_hook = annotated(job(image="migrate:forever"), "hook", "pre")
    daemon.deploy(deployment(image="web:2"), service("api"), slow_hook, sync="Suspended")
    world.cli("resume", world.name)
    eventually(lambda: world.get("Service", "api"))
    assert container(world.get("Deployment", "web"))["image"] == "web:2"
