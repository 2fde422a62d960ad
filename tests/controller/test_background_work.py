"""What a daemon does between commits: full checks and watches, at intervals that have no flag."""

import logging
import threading

from tests.controller.in_process import InProcessDaemon
from tests.e2e.test_drift import SHOP
from tests.e2e.test_many_apps import app, configure, folders, shows
from tests.e2e.test_staying_up import assert_drift_is_repaired, watches
from tests.support.manifests import config_map, crd, deployment, hpa, job, pvc, role, secret, service, widget
from tests.support.proxy import SILENCE
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def test_the_full_check_finds_what_no_watch_shows(world):
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 81}]
    InProcessDaemon(world, settings={"full_check_interval": 1}).deploy(service(ports=ports))
    swap = [{"op": "move", "from": "/spec/ports/0", "path": "/spec/ports/1"}]
    world.request("PATCH", world.path("Service", "web"), swap, "application/json-patch+json")
    eventually(lambda: [port["name"] for port in world.get("Service", "web")["spec"]["ports"]] == ["a", "b"])


def test_an_idle_daemon_is_silent_and_a_restart_writes_nothing(world, caplog):
    total = role(world.name, kind="ClusterRole") | {
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}
    }
    others = [crd(world.group), widget(world.group), secret(), job(ttlSecondsAfterFinished=0), total]
    unsettled = [
        {**body, "metadata": {"name": "web", "annotations": {"gitsync.io/health": "skip"}}}
        for body in (hpa(), pvc())
    ]
    world.commit(*SHOP, *others, *unsettled)
    caplog.set_level(logging.DEBUG, "gitsync")
    busy = {"full_check_interval": 0.5, "watch_timeout": 1, "probe_interval": 0.2}

    def written():
        entries = world.plane.audit.since(mark)
        return {entry.name for entry in entries if entry.is_write and entry.resource != "leases"}

    def idle_round():
        """Until every watch has been renewed and the full check has come round twice."""
        mark = world.mark()

        def has_passed():
            entries = world.plane.audit.since(mark)
            checks = sum(entry.dry_run and entry.resource == "services" for entry in entries)
            return (
                checks >= 2
                and sum(entry.verb == "watch" and entry.resource == "services" for entry in entries) >= 2
            )

        eventually(has_passed)

    daemon = InProcessDaemon(world, interval="100ms", settings=busy)
    daemon.reaches(sync="Synced", health="Healthy")
    eventually(lambda: world.get("Job", "migrate") is None)
    idle_round()
    caplog.clear()
    mark = world.mark()
    idle_round()
    assert (written(), caplog.messages) == (set(), [])
    daemon.close()
    daemon = InProcessDaemon(world, interval="100ms", settings=busy)
    daemon.reaches(sync="Synced", health="Healthy")
    idle_round()
    assert written() == {f"gitsync.{world.name}.status", "gitsync.commits"}  # both name the new process


def test_a_watch_survives_a_silent_connection(world):
    proxy = world.behind_proxy()
    proxy.interfere = lambda request: SILENCE if request.is_watch and watches(proxy) == 1 else None
    InProcessDaemon(world, settings={"watch_timeout": 1}).deploy(config_map())
    eventually(lambda: watches(proxy))
    assert_drift_is_repaired(world)


def test_the_full_check_writes_a_lost_status_again(world):
    InProcessDaemon(world, settings={"full_check_interval": 1}).deploy(config_map(), health="Healthy")
    assert world.cli("wait", world.name).returncode == 0
    world.delete("ConfigMap", f"gitsync.{world.name}.status", world.state_namespace)
    assert world.cli("wait", world.name).returncode == 0


def test_an_app_that_leaves_the_config_file_leaves_no_watch_behind(world):
    world.repo.commit(folders("a") | {"apps/b/web.yaml": as_yaml(deployment())})
    earlier = set(threading.enumerate())
    daemon = InProcessDaemon(world, config=configure(world, app("a"), app("b")))
    daemon.reaches("b", sync="Synced", health="Healthy")
    configure(world, app("a"))
    shows(daemon, a="Synced", b="Orphaned")
    left = {"watch ConfigMap", "watch Lease.coordination.k8s.io"}
    eventually(lambda: {t.name for t in set(threading.enumerate()) - earlier if "watch" in t.name} == left)
