"""Repair follows watches: every daemon here polls Git once an hour."""

import shutil
import threading

import pytest

from tests.support.git_servers import http_server
from tests.support.manifests import (
    annotated,
    config_map,
    container,
    deployment,
    encoded,
    mounted,
    obj,
    secret,
    service,
)
from tests.support.waiting import eventually
from tests.support.world import as_yaml

DENY_ALL = obj(
    "networking.k8s.io/v1", "NetworkPolicy", "web", spec={"podSelector": {}, "policyTypes": ["Ingress"]}
)
ALLOW_ALL = DENY_ALL | {"spec": DENY_ALL["spec"] | {"ingress": [{}]}}
SHOP = [deployment(config="settings"), config_map(), service(), DENY_ALL]
PAUSED = "gitsync.io/paused"


def image(world):
    return container(world.get("Deployment", "web"))["image"]


def essence(body):
    return body and (body["spec"] | {"clusterIP": None, "clusterIPs": None}, body["metadata"].get("labels"))


DRIFTS = {
    "an edit": (
        "Deployment",
        "set image deployment/web app=evil:1",
        "kubectl-set changed spec.template.spec.containers[name=app].image",
    ),
    "an added field": (
        "Deployment",
        'patch deployment/web -p {"spec":{"minReadySeconds":9}}',
        "kubectl-patch changed spec.minReadySeconds",
    ),
    "a deletion": ("Service", "delete service/web", "it was deleted"),
    "a removed label": ("Service", "label service/web gitsync.io/app-", "someone changed metadata.labels"),
    "an added variable": (
        "Deployment",
        "set env deployment/web DEBUG=1",
        "kubectl-set changed spec.template.spec.containers[name=app].env",
    ),
    "an added rule": ("NetworkPolicy", "apply -f -", "kubectl-client-side-apply changed spec.ingress"),
    "an edited port": (
        "Service",
        'patch service/web --type=json -p [{"op":"replace","path":"/spec/ports/0/port","value":81}]',
        "kubectl-patch changed spec.ports",
    ),
}


@pytest.mark.parametrize(("kind", "command", "told"), DRIFTS.values(), ids=DRIFTS)
def test_drift_is_repaired_by_touching_that_object_alone(world, kind, command, told):
    daemon = world.daemon()
    daemon.deploy(*SHOP, health="Healthy")
    before, mark = essence(world.get(kind, "web")), world.mark()
    world.kubectl(*command.split(), objects=[ALLOW_ALL])
    (event,) = eventually(lambda: world.events("DriftRepaired"))
    assert essence(world.get(kind, "web")) == before
    assert (f"repaired {kind}/{world.namespace}/web ({told}" in event, PAUSED in event) == (True, True), event
    touched = [
        entry
        for entry in world.plane.audit.since(mark)
        if entry.namespace == world.namespace != entry.name and entry.resource != "pods"
    ]
    assert {(world.path(kind).rpartition("/")[2], "web")} == {
        (entry.resource, entry.name) for entry in touched
    }
    daemon.reaches(sync="Synced", health="Healthy")


def test_a_deleted_copy_comes_back_even_with_self_heal_off(world):
    world.daemon(selfHeal=False).deploy(*SHOP)
    name = mounted(world.get("Deployment", "web"))
    world.delete("ConfigMap", name)
    assert eventually(lambda: world.get("ConfigMap", name))["data"] == {"key": "value"}


def break_head(world):
    return world.repo.commit({"deployment-web.yaml": "kind: ["})


def break_check(world):
    return world.commit(deployment(config="settings", image="web:2", replcas=1), *SHOP[1:])


def take_git_down(world):
    world.repo.path.rename(world.folder / "away")


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("fault", [break_head, break_check, take_git_down])
def test_the_last_good_commit_is_enforced(world, fault, restart):
    daemon = world.daemon()
    good = daemon.deploy(*SHOP)["revision"]
    if restart:
        daemon.close()
    fault(world)
    if restart:
        daemon = world.daemon()
    daemon.poll()
    eventually(lambda: daemon.status()["errors"])
    world.kubectl("set", "image", "deployment/web", "app=evil:1")
    eventually(lambda: image(world) == "web:1")
    status = daemon.reaches(revision=good, health="Healthy")
    assert status["sync"] == ("Synced" if fault is take_git_down and not restart else "Failed")


def test_repair_pauses_and_says_so_while_the_last_good_commit_cannot_be_had(world):
    good = world.deploy(*SHOP).revision
    take_git_down(world)
    shutil.rmtree(world.cache_dir)
    world.kubectl("set", "image", "deployment/web", "app=evil:1")
    daemon = world.daemon()
    expected = f"drift repair is paused, since the last good commit {good} cannot be loaded"
    eventually(lambda: any(expected in error["message"] for error in daemon.status()["errors"]))
    assert image(world) == "evil:1"
    (world.folder / "away").rename(world.repo.path)
    daemon.follow(good, errors=[])
    assert image(world) == "web:1"


@pytest.mark.parametrize("annotation", [f"{PAUSED}=true", "kustomize.toolkit.fluxcd.io/reconcile=disabled"])
def test_a_paused_object_keeps_its_hotfix_until_the_annotation_goes(world, annotation):
    daemon = world.daemon()
    daemon.deploy(deployment(), config_map())
    world.kubectl("annotate", "deployment/web", annotation)
    world.kubectl("set", "image", "deployment/web", "app=hotfix:1")
    eventually(lambda: daemon.object("Deployment", "web")["sync"] == "Paused")
    daemon.deploy(deployment(image="web:2"), config_map())
    assert image(world) == "hotfix:1"
    world.kubectl("annotate", "deployment/web", annotation.partition("=")[0] + "-")
    eventually(lambda: daemon.object("Deployment", "web")["sync"] == "Synced")
    assert image(world) == "web:2"


def test_with_self_heal_off_drift_is_reported_and_left(world):
    daemon = world.daemon(selfHeal=False)
    daemon.deploy(*SHOP)
    mark = world.mark()
    world.kubectl("set", "image", "deployment/web", "app=evil:1")
    assert "kubectl-set changed" in daemon.reaches(sync="OutOfSync")["message"]
    world.kubectl("set", "image", "deployment/web", "app=web:1")
    daemon.reaches(sync="Synced")
    world.delete("Service", "web")
    daemon.reaches(sync="OutOfSync")
    assert world.writes(mark) == []


def test_a_controller_that_fights_back_is_named_and_not_fought_at_full_speed(world):
    daemon = world.daemon()
    daemon.deploy(config_map())
    stop = threading.Event()

    def fight():
        while not stop.wait(0.01):
            world.patch("ConfigMap", "settings", {"data": {"key": "theirs"}}, "stubborn-operator")

    mark, thread = world.mark(), threading.Thread(target=fight)
    thread.start()
    try:
        message = daemon.reaches(sync="OutOfSync")["message"]
        repairs = len(world.writes(mark))
    finally:
        stop.set()
        thread.join()
    assert "conflict: stubborn-operator changed data.key" in message
    assert 5 <= repairs <= 7
    daemon.reaches(sync="Synced")
    assert world.get("ConfigMap", "settings")["data"] == {"key": "value"}


def test_what_others_may_add_is_not_drift(world):
    daemon = world.daemon()
    daemon.deploy(deployment(), secret(), config_map(), health="Healthy")
    mark = world.mark()
    world.kubectl("rollout", "restart", "deployment/web")
    world.kubectl("scale", "deployment/web", "--replicas=2")
    world.kubectl("annotate", "deployment/web", "note=mine")
    reloaded = {"metadata": {"annotations": {"reloader.stakater.com/last-reloaded-from": "x"}}}
    world.patch("Deployment", "web", {"spec": {"template": reloaded}}, "Reloader")
    eventually(lambda: "Reloader" in (daemon.object("Deployment", "web")["managers"] or ()))
    world.patch("Secret", "password", {"data": {"extra": encoded("by hand")}}, "kubectl-edit")
    eventually(
        lambda: "keys that Git does not: extra" in (daemon.object("Secret", "password")["message"] or "")
    )
    assert (daemon.status()["sync"], world.writes(mark)) == ("Synced", [])
    assert [
        entry for entry in world.plane.audit.since(mark) if entry.is_write and "inventory" in entry.name
    ] == []


def test_drift_during_the_first_sync_is_found_though_another_app_started_the_watch(world):
    world.repo.commit({f"{app}/all.yaml": as_yaml(config_map(app), service(app)) for app in "ab"})
    go_on = threading.Event()
    world.callback(go_on.set)

    def stall_the_service_of_b(request):
        if request.is_write and "/services/b" in request.path:
            go_on.wait()

    world.behind_proxy().interfere = stall_the_service_of_b
    daemon = world.daemon(*(world.app(name=app, path=app, interval="1h") for app in "ab"))
    daemon.reaches("a", health="Healthy")
    eventually(lambda: world.get("ConfigMap", "b"))
    world.patch("ConfigMap", "b", {"data": {"key": "drifted"}})
    go_on.set()
    eventually(lambda: world.get("ConfigMap", "b")["data"] == {"key": "value"})


def test_a_fetch_that_stalls_holds_up_no_repair(world):
    server, stalled, go_on = (
        world.enter_context(http_server(world.folder)),
        threading.Event(),
        threading.Event(),
    )
    world.callback(go_on.set)
    daemon = world.daemon(repo=server.url("repo"))
    daemon.deploy(config_map())

    def stall_once_the_commit_is_known(*request):
        if daemon.status()["sync"] == "Syncing":
            stalled.set()
            go_on.wait()

    server.on_request = stall_once_the_commit_is_known
    daemon.deploy(config_map(key="next"), sync="Syncing")
    eventually(stalled.is_set)
    world.delete("ConfigMap", "settings")
    assert eventually(lambda: world.get("ConfigMap", "settings"))["data"] == {"key": "value"}


def test_an_object_that_was_paused_before_its_adoption_is_adopted_once_the_pause_ends(world):
    world.create(annotated(config_map(key="hotfix"), "paused", "true"))
    world.daemon().deploy(config_map(), health="Healthy")
    world.patch("ConfigMap", "settings", {"metadata": {"annotations": {PAUSED: None}}})
    eventually(lambda: world.get("ConfigMap", "settings")["data"] == {"key": "value"})
