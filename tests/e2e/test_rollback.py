"""Undoing a release, history, and the controls."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.manifests import annotated, config_map, container, deployment, job, mounted, pvc, service
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def release(tag, value="one"):
    return deployment(image=f"web:{tag}", config="settings"), config_map(key=value)


def running(world):
    web = world.get("Deployment", "web")
    return container(web)["image"], world.get("ConfigMap", mounted(web))["data"]["key"]


def history(daemon):
    return daemon.http.get(f"/api/v1/apps/{daemon.world.name}/history").json()["history"]


def test_a_broken_release_is_rolled_back_with_its_config_and_the_next_good_one_deploys(world):
    daemon = world.daemon(rollback="auto")
    good = daemon.deploy(*release(1), health="Healthy")["revision"]
    status = daemon.deploy(*release("missing", "two"), service(), sync="RolledBack", health="Healthy")
    assert (status["pinned"], status["revision"], "ImagePullBackOff" in status["message"]) == (
        good,
        good,
        True,
    )
    assert (running(world), world.get("ConfigMap", "settings")["data"], world.names("Service")) == (
        ("web:1", "one"),
        {"key": "one"},
        set(),
    )
    eventually(lambda: world.events("RolledBack"))

    daemon.close()
    mark, daemon = world.mark(), world.daemon(rollback="auto")
    daemon.follow(world.repo.commit({"README.md": "no change"}), "RolledBack", pinned=good)
    daemon.follow(world.repo.commit({"broken.yaml": "kind: ["}), "Failed", pinned=good)
    assert world.writes(mark) == []
    fixed = daemon.deploy(*release(2, "two"), health="Healthy", pinned=None)["revision"]
    assert running(world) == ("web:2", "two")
    assert [(entry["commit"], entry["outcome"], entry["rollback"]) for entry in history(daemon)] == [
        (fixed, "Synced", False),
        (good, "Synced", True),
        (status["target"], "RolledBack", False),
        (good, "Synced", False),
    ]


BAD_RELEASES = {
    "not healthy within": release("unready"),
    "post hook failed": (*release(2), annotated(job(image="smoke:crash", backoffLimit=0), "hook", "post")),
    "Service/": (service(type="LoadBalancer"), *(annotated(body, "wave", "1") for body in release(2))),
}


@pytest.mark.parametrize(("reason", "objects"), BAD_RELEASES.items(), ids=BAD_RELEASES)
def test_a_release_that_never_gets_there_is_rolled_back(world, reason, objects):
    daemon = world.daemon(rollback="auto", healthTimeout="4s")
    daemon.deploy(*release(1), health="Healthy")
    message = daemon.deploy(*objects, sync="RolledBack")["message"]
    assert reason in message
    assert running(world) == ("web:1", "one")


def test_a_rollback_runs_no_hooks_and_holds_the_prune_of_data(world):
    migrate = annotated(job(), "hook", "pre")
    daemon = world.daemon(rollback="auto")
    daemon.deploy(*release(1), migrate, health="Healthy")
    mark = world.mark()
    status = daemon.deploy(*release("crash"), migrate, pvc(), sync="RolledBack")
    assert status["held"]["objects"] == [f"PersistentVolumeClaim/{world.namespace}/data"]
    assert world.writes(mark).count(("patch", "jobs", "migrate")) == 1
    assert "deletionTimestamp" not in world.get("PersistentVolumeClaim", "data")["metadata"]


def test_trouble_that_was_there_before_a_release_does_not_undo_it(world):
    daemon = world.daemon(rollback="auto")
    daemon.deploy(*release(1), deployment("other"), health="Healthy")
    world.kubectl("set", "image", f"pod/{min(world.names('Pod'))}", "app=web:crash")
    daemon.reaches(health="Degraded")
    sha = daemon.deploy(*release(2), deployment("other"))["revision"]
    eventually(lambda: daemon.object("Deployment", "web")["running"] == {"web:2": 1})
    # The status is recorded right after each look at whether to roll back.
    eventually(
        lambda: sha in str(world.get("ConfigMap", f"gitsync.{world.name}.status", world.state_namespace))
    )
    assert daemon.status()["pinned"] is None


def test_rollback_by_hand_goes_back_step_by_step_and_resume_follows_git_again(world):
    daemon = world.daemon()
    shas = [daemon.deploy(*release(tag), health="Healthy")["revision"] for tag in (1, 2, 3)]
    for expected in (1, 0):
        assert world.cli("rollback", world.name).returncode == 0
        daemon.reaches(sync="RolledBack", revision=shas[expected], target=shas[2])
    assert "pass it with --to" in world.cli("rollback", world.name).stderr
    world.cli("rollback", world.name, "--to", shas[1][:8])
    daemon.reaches(sync="RolledBack", revision=shas[1])
    world.cli("resume", world.name)
    daemon.reaches(sync="Synced", revision=shas[2], pinned=None)
    assert running(world) == ("web:3", "one")


def test_history_tells_what_each_commit_did_and_is_bounded(world):
    world.deploy(config_map(), service())
    world.commit(config_map(), service(port=0))
    world.sync()
    world.repo.commit({"service-web.yaml": None}, "Drop the \x1b[2JService")
    world.sync()
    world.repo.commit({"README.md": "no change"})
    world.sync()
    newest, failed, _ = json.loads(world.cli("history", world.name, "-o", "json").stdout)["history"]
    assert (newest["subject"], newest["author"]) == ("Drop the \\x1b[2JService", "Test Suite")
    assert (newest["changes"], newest["startedAt"] < newest["finishedAt"]) == (
        [f"pruned Service/{world.namespace}/web"],
        True,
    )
    assert (failed["outcome"], "service-web.yaml:10" in failed["message"]) == ("Failed", True)
    assert f"  pruned Service/{world.namespace}/web\n" in world.cli("history", world.name).stdout
    daemon = world.daemon()
    for number in range(30):
        daemon.deploy(config_map(key=str(number)))
    assert len(history(daemon)) == 30


def test_a_suspended_app_is_left_alone_across_a_restart_until_it_resumes(world):
    daemon = world.daemon()
    first = daemon.deploy(*release(1), service(), health="Healthy")["revision"]
    world.cli("suspend", world.name, "--reason", "maintenance")
    daemon.reaches(sync="Suspended", suspended=True, message="maintenance")
    mark = world.mark()
    world.delete("Service", "web")
    sha = daemon.deploy(*release(2), service(), sync="Suspended")["target"]
    daemon.close()
    assert world.cli("sync", *world.source_flags()).returncode == 1
    daemon = world.daemon()
    daemon.reaches(sync="Suspended", target=sha, revision=first, health="Progressing")
    assert world.writes(mark) == []
    world.cli("resume", "--all")
    daemon.reaches(sync="Synced", revision=sha, suspended=False)
    assert (running(world), world.names("Service")) == (("web:2", "one"), {"web"})


def test_manual_sync_holds_each_commit_that_changes_something_and_still_repairs(world):
    daemon = world.daemon(sync="manual")
    held = daemon.deploy(config_map(key="one"), service(), sync="Held")["held"]
    assert (held["objects"][0], world.get("Namespace", world.namespace)) == (
        f"create ConfigMap/{world.namespace}/settings",
        None,
    )
    world.cli("approve", world.name, "--id", held["id"])
    daemon.reaches(sync="Synced", held=None)
    daemon.follow(world.repo.commit({"README.md": "no change"}))

    second = daemon.deploy(config_map(key="two"), sync="Held")["held"]
    assert second["objects"] == [
        f"update ConfigMap/{world.namespace}/settings",
        f"prune Service/{world.namespace}/web",
    ]
    daemon.close()
    daemon = world.daemon(sync="manual")
    daemon.reaches(sync="Held", held=second)
    world.delete("ConfigMap", "settings")
    assert eventually(lambda: world.get("ConfigMap", "settings"))["data"] == {"key": "one"}
    daemon.deploy(config_map(key="three"), sync="Held")
    assert world.cli("approve", world.name, "--id", second["id"]).returncode == 1
    world.cli("approve", world.name)
    daemon.reaches(sync="Synced")
    assert (world.get("ConfigMap", "settings")["data"], world.names("Service")) == ({"key": "three"}, set())


def test_a_rollback_of_a_suspended_app_does_not_deploy_what_was_pushed_meanwhile(world):
    daemon = world.daemon()
    for tag in (1, 2):
        daemon.deploy(*release(tag), health="Healthy")
    world.cli("suspend", world.name)
    daemon.deploy(*release(3), sync="Suspended")
    world.cli("rollback", world.name)
    daemon.reaches(sync="RolledBack")
    assert running(world) == ("web:1", "one")


@pytest.mark.parametrize("following", ["kind: [", as_yaml(service())], ids=["broken", "unrelated"])
def test_a_commit_that_follows_a_bad_release_does_not_save_it_even_across_a_restart(world, following):
    daemon = world.daemon()
    daemon.deploy(*release(1), health="Healthy")
    daemon.deploy(*release("crash"))
    daemon.close()
    world.repo.commit({"following.yaml": following})
    world.daemon(rollback="auto").reaches(sync="RolledBack")
    assert running(world) == ("web:1", "one")


def test_a_rollback_takes_back_nothing_that_has_moved_to_another_app(world):
    files = {f"{app}/own.yaml": as_yaml(service(app)) for app in "ab"}
    first = world.repo.commit(files | {"a/web.yaml": as_yaml(deployment())})
    daemon = world.daemon(*(world.app(name=app, path=app, interval="1h") for app in "ab"))
    daemon.reaches("a", sync="Synced")
    sha = world.repo.replace(files | {"b/web.yaml": as_yaml(deployment(image="web:2"))})
    for app in "ab":
        daemon.follow(sha, app=app)
    world.cli("rollback", "a", "--to", first)
    daemon.reaches("a", sync="RolledBack", errors=[])
    assert container(world.get("Deployment", "web"))["image"] == "web:2"


def test_commits_of_equal_output_share_an_entry_and_new_variables_get_their_own(world):
    world.deploy(config_map(key="${VALUE}"), vars={"VALUE": "1"})
    keys = {"vars": {"VALUE": "2"}, "sync": "manual"}
    for number in range(3):
        assert world.sync(**keys).sync == "Held"
        world.repo.commit({"README.md": str(number)})
    daemon = world.daemon(**keys)
    daemon.reaches(sync="Held")
    assert [entry["outcome"] for entry in history(daemon)] == ["Held", "Synced"]


def test_a_late_image_is_waited_for_with_a_countdown(world):
    daemon = world.daemon(world.app(rollback="auto", interval="1h"))
    daemon.deploy(*release(1), health="Healthy")
    daemon.deploy(*release("missing"))
    status = eventually(lambda: (found := daemon.status())["graceUntil"] and found)
    left = datetime.fromisoformat(status["graceUntil"]) - datetime.now(UTC)
    assert (status["sync"], status["health"]) == ("Synced", "Progressing")
    assert timedelta(minutes=2) < left <= timedelta(minutes=4, seconds=1)
    assert "cannot pull web:missing" in status["healthMessage"]
    eventually(lambda: "counts as Degraded at" in world.cli("status", world.name).stdout)
    # The simulated node has no registry, so the Pod is given an image that it can pull.
    (waiting,) = (pod for pod in daemon.object("Deployment", "web")["pods"] if pod["health"] != "Healthy")
    assert waiting["health"] == "Progressing"
    world.kubectl("set", "image", f"pod/{waiting['name']}", "app=web:arrived")
    status = daemon.reaches(health="Healthy")
    assert (status["sync"], status["graceUntil"]) == ("Synced", None)


def test_a_release_is_rolled_back_when_its_grace_period_ends_with_no_event(world):
    daemon = world.daemon(rollback="auto", imagePullGracePeriod="4s")
    daemon.deploy(*release(1), health="Healthy")
    pushed = datetime.now(UTC)
    assert "cannot pull" in daemon.deploy(*release("missing"), sync="RolledBack")["message"]
    assert datetime.now(UTC) - pushed > timedelta(seconds=3)
