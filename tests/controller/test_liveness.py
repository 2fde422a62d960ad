"""When /healthz asks for a restart. These tests shorten deadlines that have no flag."""

import sys

from tests.controller.in_process import InProcessDaemon
from tests.support.manifests import config_map
from tests.support.proxy import Proxy, Refusal
from tests.support.waiting import eventually
from tests.support.world import edit_kubeconfig

QUICK_PROBE = {"probe_interval": 0.3}


def why_unhealthy(daemon):
    def probe():
        reply = daemon.http.get("/healthz")
        return reply.status_code == 503 and reply.text.strip()

    return eventually(probe)


def test_healthz_names_a_dead_scheduler(world):
    daemon = InProcessDaemon(world, settings=QUICK_PROBE)
    assert daemon.http.get("/healthz").status_code == 200
    daemon.stop_scheduler()
    assert why_unhealthy(daemon) == "the scheduler is dead"


def test_healthz_names_a_worker_that_hangs(world):
    # A credential plugin runs again and again while its token is expired.
    plugin = """
import json, os, sys, time
while os.path.exists(sys.argv[1]):
    open(sys.argv[1] + "ing", "w").close()
    time.sleep(0.05)
status = {"token": sys.argv[2], "expirationTimestamp": "2000-01-01T00:00:00Z"}
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""
    hang = world.folder / "hang"
    world.callback(hang.unlink, missing_ok=True)

    def use_plugin(config):
        user = config["users"][0]["user"]
        arguments = ["-S", "-c", plugin, str(hang), user.pop("token")]
        user["exec"] = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": arguments,
        }

    edit_kubeconfig(world, use_plugin)
    daemon = InProcessDaemon(world, settings=QUICK_PROBE | {"worker_deadline": 1})
    daemon.deploy(config_map())
    hang.touch()
    eventually((world.folder / "hanging").exists)
    sha = world.commit(config_map(key="next"))
    daemon.poll()
    assert why_unhealthy(daemon) == f"the worker of {world.name} is past its deadline"
    hang.unlink()
    daemon.reaches(revision=sha)
    eventually(lambda: daemon.http.get("/healthz").status_code == 200)


def test_healthz_names_a_connection_that_fails_while_a_fresh_one_works(world):
    old = world.behind_proxy()
    edit_kubeconfig(world, lambda config: None)
    daemon = InProcessDaemon(world, settings=QUICK_PROBE)
    daemon.deploy(config_map())
    new = world.enter_context(Proxy(world.plane))
    edit_kubeconfig(world, lambda config: config["clusters"][0]["cluster"].update(server=new.url))
    old.close()
    assert "while a fresh one works" in why_unhealthy(daemon)


def test_healthz_stays_green_through_refusals_and_a_git_outage(world):
    proxy = world.behind_proxy()
    daemon = InProcessDaemon(world, interval="100ms", settings=QUICK_PROBE)
    daemon.deploy(config_map())
    world.repo.path.rename(world.folder / "away")
    for code in (401, 503):
        proxy.interfere = lambda request, code=code: Refusal(code)
        start = len(proxy.requests)
        eventually(
            lambda start=start: sum(request.path == "/version" for request in proxy.requests[start:]) > 4
        )
        assert [daemon.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert daemon.status()["errors"]
