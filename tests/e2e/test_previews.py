"""A control's preview is the plan that then runs, and a control says what it did."""

import json

import pytest

from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import (
    annotated,
    config_map,
    container,
    deployment,
    encoded,
    job,
    namespace,
    pvc,
    secret,
    service,
    with_metadata,
)
from tests.support.previews import control, preview, short_names
from tests.support.waiting import eventually
from tests.support.world import NO_GRACE


def started(world, *objects, **keys):
    sha = world.commit(*objects)
    daemon = world.daemon(env=WITH_TOKEN, **keys)
    if keys.get("sync") == "manual":
        daemon.reaches(sync="Held")
        control(daemon, "approve")
    daemon.reaches(sync="Synced", revision=sha)
    return daemon


def release(world, daemon, *objects):
    sha = daemon.deploy(*objects, health="Healthy")["revision"]
    history = f"/api/v1/apps/{world.name}/history"
    eventually(lambda: daemon.http.get(history).json()["history"][0]["healthyAt"])
    return sha


def test_a_resume_is_refused_if_a_push_has_changed_its_plan(world):
    daemon = started(world, config_map(), service())
    control(daemon, "suspend")
    shown = preview(daemon, "resume")
    assert (shown["effect"]["counts"], shown["obstacles"]) == ({}, [])

    world.repo.commit({"README.md": "words"})
    assert preview(daemon, "resume")["plan"] == shown["plan"]
    world.commit(config_map())
    refused = control(daemon, "resume", plan=shown["plan"], status=409)
    assert "the plan has changed" in refused
    assert daemon.status()["suspended"]
    assert world.names("Service") == {"web"}

    shown = preview(daemon, "resume")
    assert short_names(shown["effect"]["pruned"]) == ["Service/web"]
    control(daemon, "resume", plan=shown["plan"])
    eventually(lambda: world.names("Service") == set())


def test_a_resume_never_applies_an_older_commit_than_the_one_that_was_shown(world):
    daemon = started(world, config_map(), service())
    control(daemon, "suspend")
    daemon.deploy(config_map(), sync="Suspended")
    revert, mark = world.commit(config_map(), service()), world.mark()
    control(daemon, "resume", plan=preview(daemon, "resume")["plan"])
    daemon.reaches(sync="Synced", revision=revert)
    assert world.writes(mark) == []


def test_a_resume_of_a_manual_app_repairs_hand_edits_and_holds_the_commit(world):
    daemon = started(world, config_map(), service(), sync="manual")
    control(daemon, "suspend")
    daemon.reaches(sync="Suspended")
    world.patch("ConfigMap", "settings", {"data": {"key": "by hand"}})
    world.commit(config_map())
    shown = preview(daemon, "resume")
    assert (shown["effect"]["counts"], shown["effect"]["pruned"]) == ({"change": 1}, [])
    assert short_names(shown["deferred"]["pruned"]) == ["Service/web"]
    assert "syncs manually" in shown["obstacles"][0]
    control(daemon, "resume", plan=shown["plan"])
    daemon.reaches(sync="Held")
    eventually(lambda: world.get("ConfigMap", "settings")["data"] == {"key": "value"})
    assert world.names("Service") == {"web"}


def test_a_preview_names_the_dependency_that_it_waits_for(world):
    world.repo.commit({"db/a.yaml": json.dumps(config_map("a")), "web/b.yaml": json.dumps(config_map("b"))})
    keys = {"interval": "1h"} | NO_GRACE
    daemon = world.daemon(
        world.app(name="db", path="db", **keys),
        world.app(path="web", dependsOn=["db"], **keys),
        env=WITH_TOKEN,
    )
    daemon.reaches(sync="Synced")
    world.cli("suspend", "db").check_returncode()
    daemon.reaches("db", sync="Suspended")
    world.repo.commit({"web/b.yaml": json.dumps(config_map("b", key="new"))})
    shown = preview(daemon, "sync")
    assert shown["obstacles"] == ["it is waiting for the app db, which is Suspended"]
    assert (shown["effect"]["counts"], shown["deferred"]["counts"]) == ({}, {"change": 1})


def test_an_approval_that_cannot_act_yet_is_shown_as_pending_and_can_be_withdrawn(world):
    daemon = started(world, config_map(), pvc())
    assert not daemon.deploy(config_map(), sync="Held")["held"]["approved"]
    control(daemon, "suspend")
    shown = preview(daemon, "approve")
    assert (shown["effect"], len(shown["deferred"]["pruned"])) == (None, 1)
    assert "pending, and nothing happens yet, because" in world.cli("approve", world.name).stdout
    eventually(lambda: daemon.status()["held"]["approved"])
    assert "happens as soon as the app can sync" in world.cli("status", world.name).stdout
    assert len(preview(daemon, "resume")["effect"]["pruned"]) == 1

    world.cli("approve", world.name, "--withdraw").check_returncode()
    assert preview(daemon, "resume")["effect"]["counts"] == {"held": 1}
    control(daemon, "resume")
    daemon.reaches(sync="Held")

    daemon.follow(world.repo.commit({"broken.yaml": "kind: ["}), sync="Failed")
    assert preview(daemon, "approve")["errors"][0]["file"] == "broken.yaml"
    eventually(lambda: "Failed" in world.cli("status").stdout)
    assert "fails to sync: broken.yaml" in control(daemon, "approve")
    assert world.names("PersistentVolumeClaim") == {"data"}
    daemon.follow(world.repo.commit({"broken.yaml": None}), held=None)


def test_an_approval_is_refused_if_git_has_moved_past_what_is_held(world):
    daemon = started(world, config_map(), pvc())
    daemon.deploy(config_map(), sync="Held")
    shown = preview(daemon, "approve")
    world.commit(config_map(), pvc())
    assert "no longer what a sync would do" in control(daemon, "approve", plan=shown["plan"], status=409)
    assert not daemon.status()["held"]["approved"]


def test_all_that_a_namespace_takes_with_it_is_listed(world):
    other = f"{world.name}-other"
    daemon = started(world, config_map(), namespace(other), with_metadata(config_map("a"), namespace=other))
    for body in (pvc(), secret(), *(config_map(f"c{number}") for number in range(10))):
        world.create(body, namespace=other)
    first = daemon.deploy(config_map(), sync="Held")["held"]
    assert (len(first["objects"]), len(first["alsoDeleted"])) == (2, 12)
    assert preview(daemon, "approve")["effect"]["alsoDeleted"] == first["alsoDeleted"]
    for command in (("status", world.name), ("diff", *world.source_flags())):
        assert f"Secret/{other}/password" in world.cli(*command).stdout

    # It is past the ten that the reason names, and their number stays the same.
    world.delete("Secret", "password", namespace=other)
    world.create(secret("unseen"), namespace=other)
    assert "12 other objects with them" in control(daemon, "approve")
    second = eventually(lambda: (held := daemon.status()["held"])["id"] != first["id"] and held)
    assert f"Secret/{other}/unseen" in second["alsoDeleted"]


def test_rollbacks_go_only_back_and_hold_a_stateful_set(world):
    daemon = started(world, config_map(key="1"))
    first = release(world, daemon, config_map(key="1"))
    release(world, daemon, config_map(key="2"))
    release(world, daemon, config_map(key="3"), deployment("db", kind="StatefulSet", serviceName="db"))
    shown = preview(daemon, "rollback", to=first)
    assert (short_names(shown["effect"]["held"]), shown["effect"]["pruned"]) == (["StatefulSet/db"], [])
    control(daemon, "rollback", to=first, plan=shown["plan"])
    daemon.reaches(sync="RolledBack", revision=first)
    assert "no earlier release" in preview(daemon, "rollback")["refusal"]
    assert "no earlier release" in control(daemon, "rollback", status=409)


@pytest.mark.slow
def test_a_rollback_outlasts_a_commit_that_was_pushed_before_it_and_not_yet_polled(world):
    daemon = started(world, config_map(key="1"), service())
    first = release(world, daemon, config_map(key="1"), service())
    release(world, daemon, config_map(key="2"), service())
    unseen = world.commit(config_map(key="3"))
    control(daemon, "rollback", plan=preview(daemon, "rollback")["plan"])
    daemon.reaches(sync="RolledBack", revision=first)
    daemon.follow(unseen, "RolledBack", revision=first)
    assert world.names("Service") == {"web"}
    daemon.deploy(config_map(key="4"), pinned=None)


@pytest.mark.slow
def test_a_preview_says_that_a_failed_pre_hook_would_undo_a_hotfix(world):
    daemon = started(world, deployment())
    control(daemon, "suspend")
    daemon.reaches(sync="Suspended")
    world.kubectl("set", "image", "deployment/web", "app=web:hot")
    hook = annotated(job(image="migrate:crash", backoffLimit=0), "argocd.argoproj.io/hook", "PreSync")
    world.commit(deployment(image="web:hot"), hook)
    shown = preview(daemon, "resume")
    assert (shown["effect"]["restarts"], short_names(shown["fallback"]["restarts"])) == (
        [],
        ["Deployment/web"],
    )
    control(daemon, "resume", plan=shown["plan"])
    eventually(lambda: container(world.get("Deployment", "web"))["image"] == "web:1")


def test_a_rollback_skips_a_held_commit(world):
    daemon = started(world, config_map(key="1"), sync="manual")
    first = release(world, daemon, config_map(key="1"))
    daemon.deploy(config_map(key="2"), sync="Held")
    control(daemon, "approve")
    daemon.reaches(sync="Synced")
    daemon.deploy(config_map(key="3"), sync="Held")
    world.cli("rollback", world.name).check_returncode()
    daemon.reaches(sync="RolledBack", revision=first, held=None)


@pytest.mark.parametrize("has_daemon", [True, False])
def test_a_rollback_to_a_commit_that_git_no_longer_has_is_refused(world, has_daemon):
    world.deploy(config_map(key="1"), wait=True)
    world.repo.git("checkout", "--quiet", "--orphan", "rewritten")
    world.commit(config_map(key="2"))
    world.repo.git("branch", "--move", "--force", "main")
    world.repo.git("reflog", "expire", "--expire=now", "--all")
    world.repo.git("gc", "--quiet", "--prune=now")
    world.cache_dir = world.folder / "new-cache"
    assert world.sync(wait=True, timeout=30).sync == "Synced"
    if has_daemon:
        daemon = world.daemon()
        daemon.reaches(sync="Synced")
    done = world.cli("rollback", world.name)
    assert (done.returncode, "has no commit" in done.stderr) == (1, True)
    if has_daemon:
        daemon.reaches(sync="Synced", pinned=None)
        assert [entry for entry in daemon.log() if entry["level"].lower() == "error"] == []
    else:
        assert world.sync().sync == "Synced"


def test_a_second_suspension_keeps_the_reason_of_the_first(world):
    daemon = started(world, config_map())
    control(daemon, "suspend", reason="moving the database")
    assert "moving the database" in control(daemon, "suspend")
    for _ in range(2):
        control(daemon, "suspend", reason="load test")
    daemon.reaches(message="moving the database; load test")
    control(daemon, "resume")
    control(daemon, "suspend", reason="audit")
    daemon.reaches(message="audit")


def test_a_diff_shows_the_fields_of_a_paused_object(world):
    world.deploy(deployment(), secret(key="correct horse"))
    pause = annotated({"metadata": {}}, "paused", "true")
    hotfix = {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "web:hotfix"}]}}}}
    world.patch("Deployment", "web", pause | hotfix)
    world.patch("Secret", "password", pause | {"stringData": {"key": "battery staple"}})
    done = world.cli("diff", *world.source_flags(), "-o", "json")
    web, password = sorted(json.loads(done.stdout)["apps"][0]["objects"], key=lambda item: item["kind"])
    assert (web["action"], web["restarts"], password["action"]) == ("keep", False, "keep")
    assert [(field["before"], field["after"]) for field in web["fields"]] == [("web:hotfix", "web:1")]
    assert len(password["fields"]) == 1
    assert not any(word in done.stdout for word in ("staple", "horse", encoded("battery staple")))
    assert container(world.get("Deployment", "web"))["image"] == "web:hotfix"
