"""Replicas share apps, take over from each other, and never both write one app."""

import json
import os
import shutil
import signal
import threading
import time

import pytest

from tests.support.daemons import WITH_TOKEN, DaemonProcess
from tests.support.manifests import config_map, deployment, mounted, with_metadata
from tests.support.proxy import Proxy, Refusal
from tests.support.replicas import shared_evenly
from tests.support.replies import CommandFailed
from tests.support.waiting import eventually
from tests.support.world import as_yaml

pytestmark = pytest.mark.slow


APPS = [f"app-{number}" for number in range(30)]
LEASE_SECONDS = 4


def commit_all(world, value):
    return world.repo.replace({f"apps/{name}/it.yaml": as_yaml(config_map(name, key=value)) for name in APPS})


def values(world):
    return [item["data"]["key"] for item in world.items("ConfigMap") if item["metadata"]["name"] in APPS]


def updated_by(replica):
    return sorted(entry["app"] for entry in replica.log() if entry.get("action") == "updated")


def leases(world):
    return world.names("Lease", world.state_namespace)


def test_three_replicas_share_thirty_apps_and_take_over_from_each_other(world):
    commit_all(world, "first")
    world.create_namespace()
    flags = "--repo", world.repo.url, "--path=apps/*", "--name={dir}", "--namespace", world.namespace
    first, second, third = replicas = [
        DaemonProcess(world, *flags, "--interval=1h", f"--lease-duration={LEASE_SECONDS}s") for _ in range(3)
    ]
    shares = shared_evenly(replicas, 30, health="Healthy")

    # A webhook at one reaches all, and each app is written by its holder alone.
    sha, mark = commit_all(world, "second"), world.mark()
    first.poll()
    shared_evenly(replicas, 30, revision=sha)
    assert [updated_by(replica) for replica in replicas] == [sorted(share) for share in shares]
    assert sorted(name for _, _, name in world.writes(mark)) == sorted(APPS)

    started, mark = time.monotonic(), world.mark()

    def renewals():
        return sum(entry.resource == "leases" and entry.is_write for entry in world.plane.audit.since(mark))

    eventually(lambda: renewals() >= 3, pause=0.2)
    assert renewals() <= 3 * (1 + (time.monotonic() - started) / (LEASE_SECONDS / 3))

    first.process.kill()
    first.process.wait()
    sha = commit_all(world, "third")
    second.poll()
    taken_over = shared_evenly([second, third], 30, revision=sha)
    assert (shares[1] <= taken_over[0], shares[2] <= taken_over[1]) == (True, True)

    second.process.terminate()
    assert second.process.wait(30) == 0
    assert len(leases(world)) == 1
    shared_evenly([third], 30, revision=sha)
    assert values(world) == ["third"] * 30


def test_a_replica_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes(world):
    world.commit(config_map(key="first"))
    proxy = world.enter_context(Proxy(world.plane))
    kubeconfig = world.plane.kubeconfig_for("gitsync", server=proxy.url)
    sleeper = world.daemon(settings={"lease_duration": 2, "kubeconfig": kubeconfig})
    world.callback(sleeper.process.send_signal, signal.SIGCONT)
    shared_evenly([sleeper], 1)
    is_frozen = threading.Event()

    def freeze_just_before_its_write(request):
        if request.is_write and "inventory" in request.path and not is_frozen.is_set():
            sleeper.process.send_signal(signal.SIGSTOP)
            is_frozen.set()

    proxy.interfere = freeze_just_before_its_write
    world.commit(config_map(key="outdated"))
    sleeper.poll()
    assert is_frozen.wait(45)
    latest = world.commit(config_map(key="latest"))
    other = world.daemon()
    other.reaches(sync="Synced", revision=latest)
    before = len(proxy.requests)
    sleeper.process.send_signal(signal.SIGCONT)
    eventually(lambda: sleeper.apps()[0]["replica"] == other.status()["replica"])
    assert [each for each in proxy.requests[before:] if each.is_write and "/leases" not in each.path] == []
    assert world.get("ConfigMap", "settings")["data"] == {"key": "latest"}


def test_a_daemon_that_cannot_renew_stops_writing_and_carries_on_once_it_can(world):
    proxy = world.behind_proxy()
    daemon = world.daemon(settings={"lease_duration": 2})
    replica = daemon.deploy(config_map())["replica"]
    proxy.interfere = lambda request: Refusal(503) if "/leases/" in request.path else None
    eventually(lambda: "our Lease is not renewed" in daemon.http.get("/readyz").text)
    status = daemon.deploy(config_map(key="next"), sync="Failed")
    assert "our Lease is not renewed" in status["errors"][0]["message"]
    assert world.get("ConfigMap", "settings")["data"] == {"key": "value"}
    proxy.interfere = lambda request: None
    daemon.reaches(sync="Synced", replica=replica)


def test_any_replica_shows_an_app_and_passes_on_a_sync(world):
    holder = world.daemon()
    holder.deploy(
        deployment(config="settings"), config_map(), deployment("bad", "web:missing"), health="Degraded"
    )
    other = world.daemon(env=WITH_TOKEN)

    def shown(daemon):
        status, keys = (
            daemon.status(),
            ("kind", "name", "file", "line", "sync", "health", "hashedName", "pods"),
        )
        rows = sorted([row[key] for key in keys] for row in status["objects"])
        return [status[key] for key in ("sync", "health", "message", "revisionCommit", "replica")], rows

    copy = f"ConfigMap/{world.namespace}/{mounted(world.get('Deployment', 'web'))}"
    eventually(lambda: holder.object("Deployment", "web")["health"] == "Healthy")
    eventually(lambda: shown(other) == shown(holder))
    web = holder.object("Deployment", "web")
    assert (web["uses"], [(pod["health"], pod["uses"]) for pod in web["pods"]]) == (
        [copy],
        [("Healthy", [copy])],
    )
    assert other.http.get(f"/api/v1/apps/{world.name}/history").json()["history"][0]["outcome"] == "Synced"

    sha = world.commit(deployment(config="settings"), config_map(), deployment("bad"))
    other.sync_now()
    other.reaches(revision=sha, health="Healthy", replica=holder.status()["replica"])


def test_sync_and_uninstall_refuse_an_app_that_a_live_daemon_holds(world):
    daemon = world.daemon(settings={"lease_duration": 3})
    replica = daemon.deploy(config_map())["replica"]
    world.commit(config_map(key="next"))
    with pytest.raises(CommandFailed, match=f"the daemon {replica} holds {world.name}"):
        world.sync()
    assert f"the daemon {replica} holds" in world.cli("uninstall", world.name, "--yes").stderr
    assert world.get("ConfigMap", "settings")["data"] == {"key": "value"}
    daemon.close()
    assert (world.sync().sync, leases(world)) == ("Synced", set())


def two_apps(world, **keys):
    return [world.app(name=name, path=name, interval="1h", **keys.get(name, {})) for name in "ab"]


def commit_apps(world, **names):
    return world.repo.replace(
        {
            f"{app}/{name}.yaml": as_yaml(config_map(name))
            for app in "ab"
            for name in (f"of-{app}", *names.get(app, ()))
        }
    )


def posted(world, app):
    part = world.get("ConfigMap", f"gitsync.{app}.status", world.state_namespace)
    return json.loads(part["data"]["content"]) if part else {}


def git_that_answers_late(folder):
    """Returns a PATH whose git, while the file `hold` exists, holds back what a poll has found."""
    folder.mkdir()
    (folder / "git").write_text(
        f"""#!/bin/sh
case " $* " in *" ls-remote "*|*" --dry-run "*) ;; *) exec {shutil.which("git")} "$@" ;; esac
answer=$({shutil.which("git")} "$@") || exit
while [ -e {folder}/hold ]; do : >{folder}/holding; sleep 0.05; done
printf '%s\\n' "$answer"
"""
    )
    (folder / "git").chmod(0o700)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_an_app_that_moves_during_a_slow_poll_does_not_get_that_polls_older_commit(world):
    commit_apps(world)
    slow = world.folder / "slow"
    old = world.daemon(*two_apps(world), env=WITH_TOKEN)
    new = world.daemon(*two_apps(world), env=WITH_TOKEN | {"PATH": git_that_answers_late(slow)})
    shared_evenly([old, new], 2)
    (moving,), (staying,) = old.held(), new.held()
    (slow / "hold").touch()
    world.callback((slow / "hold").unlink, missing_ok=True)
    new.sync_now(staying)
    eventually((slow / "holding").exists)
    sha = commit_apps(world, **{moving: ["added"]})
    old.sync_now(moving)
    old.reaches(moving, revision=sha, sync="Synced")
    uid = world.uid("ConfigMap", "added")
    old.close()
    eventually(lambda: f"the record of {moving} is not loaded" in new.http.get("/readyz").text)
    (slow / "hold").unlink()
    assert (new.reaches(moving, sync="Synced")["revision"], world.uid("ConfigMap", "added")) == (sha, uid)


def test_a_damaged_or_restored_status_part_holds_up_no_other_app_and_is_mended(world):
    sha = commit_apps(world)
    damaged = {
        "metadata": {"name": "gitsync.a.status"},
        "kind": "ConfigMap",
        "data": {"format": "1", "content": "{"},
    }
    world.create(damaged, namespace=world.state_namespace)
    daemon = world.daemon(*two_apps(world))
    replica = daemon.reaches("b", sync="Synced")["replica"]
    assert "damaged" in daemon.reaches("a", sync="Failed")["errors"][0]["message"]
    eventually(lambda: daemon.http.get("/readyz").status_code == 200)
    world.delete("ConfigMap", "gitsync.a.status", world.state_namespace)
    daemon.reaches("a", sync="Synced")

    eventually(lambda: posted(world, "b").get("revision") == sha)
    backup = posted(world, "b") | {"holder": "long-gone", "replica": "long-gone", "revision": "0" * 40}
    world.patch(
        "ConfigMap",
        "gitsync.b.status",
        {"data": {"content": json.dumps(backup)}},
        namespace=world.state_namespace,
    )
    eventually(lambda: [posted(world, "b")[key] for key in ("holder", "revision")] == [replica, sha])


def test_a_replica_that_is_cut_off_does_not_pass_old_status_for_current(world):
    world.commit(config_map())
    world.daemon().reaches(sync="Synced")
    proxy = world.behind_proxy()
    other = world.daemon()
    other.reaches(sync="Synced", health="Healthy")
    proxy.close()
    assert "cannot reach" in other.reaches(sync="Failed", health="Unknown")["errors"][0]["message"]


def test_a_dependency_that_is_held_but_has_not_reported_is_waited_for(world):
    commit_apps(world)
    claim = config_map("gitsync.a.status", format="1", content=json.dumps({"holder": "starting"}))
    labels = {"gitsync.io/record": "a", "gitsync.io/record-part": "status"}
    world.create(with_metadata(claim, labels=labels), namespace=world.state_namespace)
    status = world.sync(world.app(name="a", path="a"), name="b", path="b", dependsOn=["a"])
    assert (status.message, status.errors) == ("waiting for the app a, which has never synced", [])
