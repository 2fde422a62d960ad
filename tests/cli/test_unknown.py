"""What a command may not read, it reports as unknown and never as absent."""

import json
import sys
from types import SimpleNamespace

import pytest

from tests.support.manifests import binding, config_map, deployment, obj, role, rule, with_metadata
from tests.support.proxy import Refusal
from tests.support.waiting import eventually

LEASES = "coordination.k8s.io"


@pytest.fixture
def limited(world, gitsync):
    """Runs commands as a user who has only the rights that `allow` has given."""

    def allow(name, rights, namespace=None):
        namespace = namespace or world.state_namespace
        world.create(role(name, rights), namespace=namespace)
        world.create(binding(name, name, {"kind": "User", "name": "limited"}), namespace=namespace)
        question = (
            "auth",
            "can-i",
            rights["verbs"][0],
            rights["resources"][0],
            "--as=limited",
            "-n",
            namespace,
        )
        if "resourceNames" not in rights:
            eventually(lambda: world.plane.kubectl(*question, check=False).returncode == 0)

    def run(*arguments):
        return gitsync(*arguments, "--kubeconfig", world.plane.kubeconfig_for("limited"))

    return SimpleNamespace(allow=allow, run=run)


def held_by_a_daemon(world, gitsync, *objects):
    world.daemon().deploy(*objects)
    return gitsync("wait", world.name, "-o", "json").json["replica"]


def test_a_user_who_cannot_read_leases_is_not_told_that_no_daemon_is_live(world, gitsync, limited):
    replica, app = held_by_a_daemon(world, gitsync, deployment()), world.name
    parts = [f"gitsync.{app}.{part}" for part in ("status", "inventory", "history", "controls")]
    limited.allow("one-app", rule("configmaps", "get list watch update patch") | {"resourceNames": parts})
    shown = eventually(lambda: (done := limited.run("status", app)).code == 0 and done)
    assert f"Cannot tell whether a live daemon holds {app}" in shown.lines[1]
    found = limited.run("status", app, "-o", "json").json
    assert (found["replica"], "leases" in found["replicaUnknown"]) == (None, True)
    assert "its Pods cannot be read" in found["objects"][0]["message"]

    limited.allow("all-apps", rule("configmaps", "list"))
    late = "wait", app, "--revision", "0000000", "--timeout", "0"
    for command in (["status"], ["wait", app], late):
        told = "".join(limited.run(*command)[1:]).lower()
        assert ("cannot tell whether a live daemon" in told, "no live daemon" in told) == (True, False), told

    limited.allow("one-lease", rule("leases", "get", LEASES))
    found = limited.run("status", app, "-o", "json").json
    assert (found["replica"], found["replicaUnknown"]) == (replica, None)


def test_a_command_that_cannot_read_the_holders_lease_acts_as_if_it_were_live(world, gitsync, limited):
    held_by_a_daemon(world, gitsync, config_map())
    limited.allow("records", rule("configmaps secrets events", "*"))
    limited.allow("own-lease", rule("leases", "create patch delete", LEASES))
    limited.allow("objects", rule("*", "*", "*"), world.namespace)
    uid = world.uid("ConfigMap", "settings")
    for command in (["uninstall", world.name, "--yes"], ["sync", *world.source_flags()]):
        done = limited.run(*command)
        assert (done.code, 'cannot get resource "leases"' in done.err) == (1, True), done
    assert world.uid("ConfigMap", "settings") == uid
    unchecked = limited.run("rollback", world.name, "--to", "0" * 40)
    assert (unchecked.code, "is pinned" in unchecked.out) == (1, False), unchecked


def test_a_wrong_clock_does_not_make_a_live_daemon_look_dead(world, gitsync):
    replica = held_by_a_daemon(world, gitsync, config_map())
    ahead = (
        "import runpy, time; now = time.time; time.time = lambda: now() + 600; runpy.run_module('gitsync')"
    )
    process = world.spawn("status", world.name, "-o", "json", program=(sys.executable, "-c", ahead))
    process.wait(120)
    assert json.loads(process.log.read_text())["replica"] == replica


def test_a_daemon_that_has_taken_an_app_is_named_before_it_has_reported(world, gitsync):
    world.deploy(config_map(), wait=True)
    lease = obj(f"{LEASES}/v1", "Lease", "gitsync.next", spec={"leaseDurationSeconds": 600})
    world.create(
        with_metadata(lease, labels={"gitsync.io/holder": "daemon"}), namespace=world.state_namespace
    )
    name = f"gitsync.{world.name}.status"
    earlier = json.loads(world.get("ConfigMap", name, world.state_namespace)["data"]["content"])
    for content in (earlier, {}):
        data = {"content": json.dumps(content | {"holder": "next"})}
        world.patch("ConfigMap", name, {"data": data}, namespace=world.state_namespace)
        (listed,) = gitsync("status", "-o", "json").json["apps"]
        for app in (listed, gitsync("status", world.name, "-o", "json").json):
            assert (app["replica"], app["sync"], app["health"]) == ("next", "Syncing", "Unknown")


def test_an_object_whose_owner_cannot_be_read_is_not_called_unmanaged(world, limited):
    world.deploy(deployment())
    (pod,) = eventually(lambda: world.names("Pod"))
    limited.allow("pods", rule("pods", "get"), world.namespace)
    command = "trace", f"pod/{pod}", "-n", world.namespace
    done = limited.run(*command)
    assert (done.code, done.lines[0]) == (
        1,
        f"Cannot tell whether gitsync manages Pod/{world.namespace}/{pod}",
    )
    assert limited.run(*command, "-o", "json").json["managed"] is None


def test_the_api_does_not_serve_a_history_that_it_cannot_read_as_empty(world):
    world.behind_proxy().interfere = lambda request: Refusal(403)
    reply = world.daemon().http.get(f"/api/v1/apps/{world.name}/history")
    assert (reply.status_code, "the proxy says 403" in reply.text) == (503, True)
