"""Objects that move between apps, however the apps spell their repository and ref."""

import json

import pytest

from tests.e2e.test_many_apps import EACH_FOLDER, app, configure, folders, owner, recorded, shows, start
from tests.support.daemons import WITH_TOKEN
from tests.support.git_servers import http_server
from tests.support.manifests import config_map, deployment, job, secret, service
from tests.support.proxy import Refusal
from tests.support.repo import GitRepo
from tests.support.waiting import eventually
from tests.support.world import as_yaml

SPELLINGS = {
    "branch": lambda world: {"ref": "main"},
    "full ref and URL": lambda world: {"ref": "refs/heads/main", "repo": f"file://{world.repo.url}/.git/"},
    "another server": lambda world: {"repo": world.enter_context(http_server(world.folder)).url("repo")},
}


def two_apps(world, **keys):
    world.repo.commit(folders("a", "b") | {"apps/a/web.yaml": as_yaml(service())})
    a, b = (world.app(name=name, path=f"apps/{name}", interval="1h") for name in "ab")
    daemon = world.daemon(a, b | keys, env=WITH_TOKEN)
    shows(daemon, a="Synced", b="Synced")
    return daemon


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_an_object_moves_with_its_uid_between_apps_that_read_the_same_commit(world, spelling):
    daemon = two_apps(world, dependsOn=["a"], **spelling(world))
    uid = world.uid("Service", "web")
    sha = world.repo.commit({"apps/a/web.yaml": None, "apps/b/web.yaml": as_yaml(service())})
    for name in "ab":
        daemon.follow(sha, app=name)
    assert (world.uid("Service", "web"), owner(world, "Service", "web")) == (uid, "b")


def test_an_object_moves_with_its_uid_to_a_mirrors_app_though_git_cannot_give_the_history(world):
    server = world.enter_context(http_server(world.folder))
    server.protocol = "v0"  # in which only a fetch is a POST
    keys = {"name": "a", "path": "apps/a", "repo": server.url("repo")}

    def refuse_fetches():
        server.status = 429 if server.requests[-1].startswith("POST") else None

    def sync_with_no_history(files):
        world.repo.commit({"README.md": str(files)})
        world.repo.commit(files)
        server.on_request, server.status = lambda: None, None
        assert world.cli("render", "--repo", keys["repo"], "--path", "apps/a").returncode == 0  # caches it
        server.on_request = refuse_fetches
        assert world.sync(**keys).sync == "Synced"

    sync_with_no_history(folders("a", "b") | {"apps/a/web.yaml": as_yaml(service())})
    world.sync(name="b", path="apps/b")
    uid = world.uid("Service", "web")
    world.repo.commit({"README.md": "a commit that only b reads"})
    world.sync(name="b", path="apps/b")
    sync_with_no_history({"apps/a/web.yaml": None, "apps/b/web.yaml": as_yaml(service())})
    world.sync(name="b", path="apps/b")
    assert (world.uid("Service", "web"), owner(world, "Service", "web")) == (uid, "b")


def test_an_object_moves_with_its_uid_to_an_app_of_another_repository_that_asked_for_it_first(world):
    world.deploy(config_map(), service())
    uid, other = world.uid("Service", "web"), GitRepo(world.folder / "other")
    other.commit({"own.yaml": as_yaml(config_map("own"))})
    keys = {"name": "other", "repo": other.url}
    world.sync(**keys)
    other.commit({"web.yaml": as_yaml(service())})
    assert "both declare it" in world.sync(**keys).errors[0].message
    assert [kept.reason for kept in world.deploy(config_map()).kept] == ["it is handed over to the app other"]
    assert (world.sync(**keys).sync, world.sync().kept, world.uid("Service", "web")) == ("Synced", [], uid)


def test_objects_move_back_though_the_first_write_failed_and_their_holder_has_not_synced(world):
    def move_to(app):
        own = {f"{each}/own.yaml": as_yaml(config_map(each)) for each in "ab"}
        world.repo.replace(own | {f"{app}/web.yaml": as_yaml(deployment(config="settings"), config_map())})

    for holder in "ab":
        move_to(holder)
        assert [world.sync(name=app, path=app).sync for app in "ab"] == ["Synced"] * 2
    move_to("a")
    proxy = world.behind_proxy()
    proxy.interfere = lambda request: (
        Refusal(403) if request.is_write and world.namespace in request.path else None
    )
    assert world.sync(name="a", path="a").sync == "Failed"
    proxy.interfere = lambda request: None
    status = world.sync(name="a", path="a")
    assert (status.sync, status.errors) == ("Synced", [])


def test_an_app_waits_for_a_dependency_that_spells_the_same_branch_otherwise(world):
    daemon = two_apps(world, dependsOn=["a"], repo=f"file://{world.repo.url}", ref="main")
    world.repo.commit({"apps/b/web.yaml": as_yaml(service("new"))})
    daemon.sync_now("b")
    daemon.reaches("b", message="waiting for the app a to reach this commit")
    daemon.follow(world.repo.git("rev-parse", "HEAD"), app="b")


def test_an_app_on_a_branch_that_has_stayed_behind_is_no_sibling(world):
    world.repo.commit(folders("a", "b"))
    world.repo.git("branch", "stable")
    daemon = two_apps(world, ref="stable")
    daemon.follow(
        world.repo.commit({"apps/a/web.yaml": None, "apps/b/web.yaml": as_yaml(service())}), app="a"
    )
    assert world.names("Service") == set()


def test_nothing_is_pruned_before_a_list_of_apps_with_another_url_has_been_read(world):
    world.repo.commit({"a/own.yaml": as_yaml(config_map()), "a/web.yaml": as_yaml(service()), **folders("c")})
    configure(world, {"name": "a", "path": "a"}, EACH_FOLDER | {"repo": f"file://{world.repo.url}"})
    daemon = start(world, env=WITH_TOKEN)
    shows(daemon, a="Synced", c="Synced")
    uid = world.uid("Service", "web")
    sha = world.repo.commit({"a/web.yaml": None, "apps/b/web.yaml": as_yaml(service())})
    daemon.sync_now("a")
    assert "a new app may declare it" in daemon.reaches("a", revision=sha)["kept"][0]["reason"]
    daemon.poll()
    eventually(lambda: owner(world, "Service", "web") == "b")
    assert world.uid("Service", "web") == uid


def test_rolling_back_an_app_that_another_was_merged_into_deletes_nothing_of_the_others(world):
    moved = as_yaml(deployment(config="settings"), config_map())
    world.repo.commit(folders("b") | {"apps/a/web.yaml": moved})
    configure(world, EACH_FOLDER)
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced")
    daemon.reaches("b", health="Healthy")
    eventually(lambda: daemon.http.get("/api/v1/apps/b/history").json()["history"][0]["healthyAt"])
    daemon.follow(world.repo.commit({"apps/a/web.yaml": None, "apps/b/web.yaml": moved}), app="b")
    mark = world.mark()
    assert world.cli("rollback", "b").returncode == 0
    status = daemon.reaches("b", sync="RolledBack")
    assert [kept["object"].partition("/")[0] for kept in status["kept"]] == ["ConfigMap", "Deployment"]
    assert eventually(lambda: daemon.status("b")["oldCopies"])[0]["keptBy"]
    assert world.writes(mark) == []


def test_a_rollback_leaves_what_another_app_declares_at_gits_head(world):
    daemon = two_apps(world, sync="auto")
    first = daemon.status("a")["revision"]
    daemon.follow(world.repo.commit({"apps/a/new.yaml": as_yaml(service("new"))}), app="a")
    uid = world.uid("Service", "new")
    world.cli("suspend", "b")
    daemon.follow(
        world.repo.commit({"apps/a/new.yaml": None, "apps/b/new.yaml": as_yaml(service("new"))}), app="a"
    )
    world.cli("rollback", "a", "--to", first)
    daemon.reaches("a", sync="RolledBack")
    assert world.uid("Service", "new") == uid


def test_a_renamed_app_collects_the_old_copies_that_it_made_under_its_last_name(world):
    def release(value):
        return world.repo.commit({"app/all.yaml": as_yaml(deployment(secret="password"), secret(key=value))})

    release("first")
    configure(world, {"name": "one", "path": "app"})
    daemon = start(world)
    shows(daemon, one="Synced")
    (old,) = world.names("Secret") - {"password"}
    daemon.follow(release("second"), app="one", health="Healthy")
    configure(world, {"name": "two", "path": "app"})
    shows(daemon, one="Orphaned", two="Synced")
    assert world.cli("uninstall", "one", "--yes").returncode == 0
    assert owner(world, "Secret", old) == "two"
    daemon.close()
    for replica_set in world.items("ReplicaSet"):
        if not replica_set["spec"]["replicas"]:
            world.delete("ReplicaSet", replica_set["metadata"]["name"])
    eventually(lambda: world.sync(name="two", path="app", grace=0) and old not in world.names("Secret"))
    assert len(world.names("Secret")) == 2


@pytest.mark.parametrize(("image", "health"), [("migrate:1", "Healthy"), ("migrate:crash", "Degraded")])
def test_a_job_that_its_ttl_removed_does_not_run_again_for_a_move_or_a_rename(world, image, health):
    def wait_until_recorded(name):
        def failed_jobs():
            part = world.get("ConfigMap", f"gitsync.{name}.status", world.state_namespace)
            return json.loads(part["data"]["content"]).get("failedJobs")

        eventually(lambda: recorded(world, name) and bool(failed_jobs()) == (health == "Degraded"))

    migrate = as_yaml(job(image=image, ttlSecondsAfterFinished=0, backoffLimit=0))
    world.repo.commit(folders("a", "b") | {"apps/a/job.yaml": migrate})
    configure(world, app("a"), app("b", sync="manual"))
    daemon = start(world)
    daemon.reaches("a", sync="Synced", health=health)
    eventually(lambda: not world.get("Job", "migrate"))
    wait_until_recorded("a")
    mark = world.mark()
    sha = world.repo.commit({"apps/a/job.yaml": None, "apps/b/job.yaml": migrate})
    daemon.follow(sha, app="a")
    daemon.reaches("b", sync="Held", target=sha)
    wait_until_recorded("b")
    configure(world, app("a"), app("b"))
    daemon.reaches("b", sync="Synced", revision=sha, health=health)
    daemon.reaches("a", kept=[])
    configure(world, app("a"), app("b") | {"name": "c"})
    shows(daemon, a="Synced", b="Orphaned", c="Synced")
    daemon.reaches("c", health=health)
    assert [write for write in world.writes(mark) if write[1] == "jobs"] == []
