"""The commit that the status, the commands, the Events and the notifications blame."""

import json

import pytest

from tests.signals.receiver import Receiver
from tests.support.charts import hook_template
from tests.support.manifests import config_map, deployment, service
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def web(world, subject, port=80, comment="", **options):
    return world.repo.commit(
        {"web.yaml": comment + as_yaml(deployment(**options), service(port=port))}, subject
    )


def readme(world):
    return world.repo.commit({"README.md": world.repo.git("rev-parse", "HEAD")}, "Edit the README")


def blame_of(daemon, field="blame"):
    def probe():
        blame = daemon.status()[field]
        return blame and blame["cause"] != "searching" and blame

    blame = eventually(probe)
    return blame["about"], blame["cause"], blame["commit"] and blame["commit"]["sha"]


def healthy(world, **keys):
    web(world, "Open the shop")
    daemon = world.daemon(**keys)
    daemon.reaches(sync="Synced", health="Healthy", blame=None)
    history = f"/api/v1/apps/{world.name}/history"
    eventually(lambda: daemon.http.get(history).json()["history"][0]["healthyAt"])
    return daemon


@pytest.fixture
def receiver(world):
    with Receiver(world.folder) as receiver:
        yield receiver


def test_everything_names_the_commit_that_broke_the_object_even_after_a_restart(world, receiver):
    notify = [receiver.config(events=["degraded"])]
    daemon = healthy(world, notify=notify)
    bad = web(world, "Bump the image", image="web:missing")
    daemon.follow(readme(world), health="Degraded")
    (body,) = receiver.bodies(1)
    assert (body["commit"]["sha"], body["blame"]["object"]) == (bad, f"Deployment/{world.namespace}/web")

    daemon.follow(web(world, "Change the port", image="web:missing", port=81), health="Degraded")
    assert blame_of(daemon) == ("health", "commit", bad)
    told = f"commit {bad[:10]} Bump the image by Test Suite"
    eventually(lambda: told in "".join(world.events("Degraded")))
    for command in (["status"], ["status", world.name], ["history", world.name]):
        eventually(lambda command=command: told in world.cli(*command).stdout)

    daemon.close()
    world.repo.path.rename(world.folder / "away")
    daemon = world.daemon(notify=notify)
    daemon.reaches(health="Degraded")
    assert blame_of(daemon) == ("health", "commit", bad)


@pytest.mark.slow
def test_an_error_and_a_crash_each_have_their_own_commit(world, receiver):
    daemon = healthy(world, notify=[receiver.config(events=["failed"])])
    crash = web(world, "Bump the image", image="web:missing")
    daemon.follow(crash, health="Degraded")
    typo = web(world, "Scale up", image="web:missing", replcas=2)
    daemon.follow(readme(world), "Failed")
    assert receiver.bodies(1)[0]["commit"]["sha"] == typo
    daemon.follow(web(world, "Explain", comment="# why\n", image="web:missing", replcas=2), "Failed")
    assert blame_of(daemon) == ("error", "commit", typo)
    assert blame_of(daemon, "healthBlame") == ("health", "commit", crash)


@pytest.mark.slow
def test_an_automatic_rollback_names_the_bad_commit(world, receiver):
    daemon = healthy(world, rollback="auto", notify=[receiver.config(events=["degraded", "rolledBack"])])
    bad = web(world, "Bump the image", image="web:missing")
    daemon.follow(web(world, "Change the port", image="web:missing", port=81), "RolledBack", health="Healthy")
    assert blame_of(daemon) == ("rollback", "commit", bad)
    told = [(body["event"], body["commit"]["sha"]) for body in receiver.bodies(2)]
    assert told == [("degraded", bad), ("rolledBack", bad)]
    eventually(lambda: "Bump the image" in world.cli("status").stdout)
    daemon.close()
    daemon = world.daemon(rollback="auto")
    daemon.reaches(sync="RolledBack")
    assert blame_of(daemon) == ("rollback", "commit", bad)


@pytest.mark.slow
def test_an_edit_in_the_cluster_and_new_settings_are_no_commits(world, receiver):
    web(world, "Open the shop", image="web:${TAG}")
    daemon = world.daemon(vars={"TAG": "1"}, selfHeal=False, notify=[receiver.config(events=["degraded"])])
    daemon.reaches(sync="Synced", health="Healthy")
    world.kubectl("set", "image", "deployment/web", "app=web:missing")
    daemon.reaches(sync="OutOfSync", health="Degraded")
    assert blame_of(daemon) == ("health", "drift", None)
    assert receiver.bodies(1)[0]["commit"] is None
    daemon.close()

    readme(world)
    daemon = world.daemon(vars={"TAG": "crash"})
    daemon.reaches(sync="Synced", health="Degraded")
    assert blame_of(daemon) == ("health", "settings", None)


def test_a_release_whose_pre_hook_failed_is_not_in_the_cluster(world):
    first = world.deploy(config_map()).revision
    world.commit(config_map(key="new"), json.loads(hook_template("migrate", "pre-upgrade", "run:crash")))
    readme(world)
    status = world.sync(timeout=30)
    assert (status.sync, status.blame.cause, status.blame.commit.subject) == ("Failed", "commit", "change")
    reply = json.loads(world.cli("history", world.name, "-o", "json").stdout)
    failed, applied = reply["history"]
    assert (failed["changeCount"], failed["tookEffect"], failed["base"]) == (1, False, first)
    assert (reply["inCluster"], applied["tookEffect"]) == (applied["id"], True)


@pytest.mark.slow
def test_another_replica_shows_the_same_blame(world):
    daemon = healthy(world)
    other = world.daemon()
    bad = web(world, "Bump the image", image="web:missing")
    daemon.follow(readme(world), health="Degraded")
    assert blame_of(other) == blame_of(daemon) == ("health", "commit", bad)
    assert other.held() == set()


@pytest.mark.slow
def test_a_stuck_pre_hook_is_blamed_on_its_own_release_and_ends_a_wait(world):
    daemon = healthy(world)

    def hook(image):
        return world.repo.commit({"hook.yaml": hook_template("migrate", "pre-upgrade", image)})

    daemon.follow(hook("run:1"), health="Healthy")
    bad = hook("run:missing")
    daemon.follow(bad, "Syncing", health="Degraded")
    assert blame_of(daemon) == ("health", "commit", bad)
    done = world.cli("wait", world.name, "--revision", bad, "--exact", "--fail-fast", "--timeout", "40s")
    assert (done.returncode, "after 40s" in done.stderr, "run:missing" in done.stderr) == (1, False, True)
