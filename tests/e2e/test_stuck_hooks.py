"""A hook that cannot run says why, and the app does not read Healthy meanwhile."""

import pytest

from tests.e2e.test_releases import hook, image, let_finish, says
from tests.support.manifests import annotated, deployment, job, obj, pod_spec
from tests.support.waiting import eventually


def history(daemon):
    return daemon.http.get(f"/api/v1/apps/{daemon.world.name}/history").json()["history"]


def test_a_pre_hook_without_its_image_is_explained_until_the_image_arrives(world):
    daemon = world.daemon(imagePullGracePeriod="4m", rollback="auto")
    daemon.deploy(deployment(), health="Healthy")
    daemon.deploy(deployment(image="web:2"), hook("pre", image="migrate:missing"), sync="Syncing")
    cause = "container app cannot pull migrate:missing"
    status = says(daemon, cause)
    assert status["message"].startswith(f"waiting for the pre hook Job/{world.namespace}/pre: Pod pre-")
    assert (status["health"], bool(status["graceUntil"])) == ("Progressing", True)
    row = daemon.object("Job", "pre")
    assert (row["health"], cause in row["message"]) == ("Progressing", True)
    eventually(lambda: cause in world.cli("status", world.name).stdout)
    assert [bool(entry["healthyAt"]) for entry in history(daemon)] == [False, True]

    let_finish(world, "pre")
    daemon.reaches(sync="Synced", health="Healthy", message=None, pinned=None)
    assert (image(world), daemon.object("Job", "pre")["health"]) == ("web:2", None)


def with_spec(**spec):
    body = hook("pre")
    body["spec"]["template"]["spec"] |= spec
    return body


QUOTA = obj("v1", "ResourceQuota", "no-pods", spec={"hard": {"pods": "0"}})


@pytest.mark.slow
def test_each_cause_is_named_and_follows_the_newest_commit(world):
    daemon = world.daemon()
    crashing = job("pre", backoffLimit=20)
    crashing["spec"]["template"]["spec"] = pod_spec("migrate:crash", restartPolicy="OnFailure")
    bare_pod = obj("v1", "Pod", "pre", spec=pod_spec("migrate:missing", restartPolicy="Never"))
    for stuck, cause, health in [
        (hook("pre", config="absent"), "ConfigMap absent not found", "Progressing"),
        (with_spec(**pod_spec(secret="absent")), 'secret "absent" not found', "Progressing"),
        (with_spec(nodeSelector={"disk": "none"}), "Unschedulable", "Progressing"),
        (annotated(crashing, "hook", "pre"), "CrashLoopBackOff: container app exited", "Degraded"),
        (annotated(bare_pod, "hook", "pre"), "cannot pull migrate:missing", "Degraded"),
    ]:
        daemon.deploy(stuck, sync="Syncing")
        assert says(daemon, cause)["health"] == health
        assert cause in daemon.object(stuck["kind"], "pre")["message"]
    world.create(QUOTA)
    eventually(lambda: world.get("ResourceQuota", "no-pods").get("status"))
    daemon.deploy(hook("pre"), sync="Syncing")
    assert says(daemon, "it cannot create a Pod: exceeded quota: no-pods")["health"] == "Progressing"


@pytest.mark.slow
def test_a_stuck_post_hook_rolls_back_only_when_its_time_is_up(world):
    daemon = world.daemon(rollback="auto", healthTimeout="6s")
    good = daemon.deploy(deployment(), health="Healthy")["revision"]
    daemon.deploy(deployment(image="web:2"), hook("post", image="smoke:missing"), sync="Syncing")
    daemon.reaches(sync="Syncing", health="Degraded", pinned=None)
    message = daemon.reaches(sync="RolledBack", pinned=good, health="Healthy")["message"]
    assert "it did not end within 6s: Pod post-" in message
    assert "cannot pull smoke:missing" in message
    assert history(daemon)[1]["healthyAt"] is None


@pytest.mark.slow
def test_a_hook_that_timed_out_counts_until_it_is_gone_and_undoes_no_running_release(world):
    daemon = world.daemon(rollback="auto", healthTimeout="4s")
    for tag in "12":
        daemon.deploy(deployment(image=f"web:{tag}"), health="Healthy")
    daemon.deploy(deployment(image="web:3"), hook("pre", image="migrate:missing"), sync="Failed")
    daemon.reaches(sync="Failed", health="Degraded", pinned=None)
    row = daemon.object("Job", "pre")
    assert (row["sync"], "the pre hook failed: it did not end" in row["message"]) == ("Failed", True)
    world.delete("Job", "pre")
    daemon.reaches(sync="Failed", health="Healthy", pinned=None)
    assert image(world) == "web:2"
