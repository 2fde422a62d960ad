"""Invalid commits, and a cluster that refuses, stalls or is half there."""

import json
import time

import httpx
import pytest

from tests.support.admission import Webhook, policy, wait_until_refused
from tests.support.daemons import listening_url
from tests.support.manifests import (
    account,
    config_map,
    container,
    crd,
    deployment,
    encoded,
    namespace,
    obj,
    pod,
    secret,
    service,
    widget,
    with_metadata,
)
from tests.support.proxy import DROP, DROP_REPLY, Refusal
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row

pytestmark = pytest.mark.slow


def test_every_invalid_object_is_listed_nothing_changes_and_the_fix_applies_at_once(world):
    daemon = world.daemon()
    first = daemon.deploy(config_map(key="old"), config_map("gone"))["revision"]
    mark = world.mark()
    files = {
        "a.yaml": as_yaml(config_map(key="new"), deployment(replcas=2)),
        "b.yaml": as_yaml(service(port=99999)),
    }
    errors = daemon.follow(world.repo.replace(files), "Failed", revision=first)["errors"]
    assert [(error["file"], error["line"], error["object"]) for error in errors] == [
        ("a.yaml", 24, f"Deployment/{world.namespace}/web"),
        ("b.yaml", 10, f"Service/{world.namespace}/web"),
    ]
    assert ("replcas" in errors[0]["message"], "99999" in errors[1]["message"]) == (True, True)
    assert world.writes(mark) == []
    daemon.deploy(config_map(key="new"), deployment(), service(), errors=[])
    assert world.names("ConfigMap") == {"settings"}


def test_an_invalid_object_in_a_new_namespace_lets_only_namespaces_and_crds_in(world):
    world.commit(
        namespace(world.namespace), crd(world.group), widget(world.group), config_map(), service(port=0)
    )
    mark = world.mark()
    assert [error.object for error in world.sync().errors] == [f"Service/{world.namespace}/web"]
    assert {resource for _, resource, _ in world.writes(mark)} == {"namespaces", "customresourcedefinitions"}


def test_what_the_commit_itself_makes_valid_is_not_refused(world):
    quota = obj("v1", "ResourceQuota", "quota", spec={"hard": {"services": "0"}})
    world.deploy(quota)
    eventually(lambda: world.get("ResourceQuota", "quota")["status"].get("used"))
    quota["spec"]["hard"]["services"] = "1"
    world.deploy(quota, service(), pod("bare", serviceAccountName="new"), account("new"), timeout=0)
    assert (world.names("Service"), world.names("Pod")) == ({"web"}, {"bare"})


@pytest.mark.parametrize(
    "fault", [Refusal(409), Refusal(429), Refusal(500), Refusal(503), DROP, DROP_REPLY], ids=str
)
@pytest.mark.parametrize("victim", ["/deployments/web", ".inventory"])
def test_a_write_that_meets_a_passing_fault_is_retried_until_it_works(world, fault, victim):
    world.deploy(deployment(), config_map())
    faults = [fault] * 2

    def interfere(request):
        return faults.pop() if faults and request.is_write and victim in request.path else None

    world.behind_proxy().interfere = interfere
    world.deploy(deployment(image="web:2"))
    assert (faults, container(world.get("Deployment", "web"))["image"]) == ([], "web:2")
    assert world.names("ConfigMap") == set()


def test_retry_after_is_honoured(world):
    world.commit(config_map())
    arrivals = []

    def interfere(request):
        if request.is_write and "/configmaps/settings" in request.path:
            arrivals.append(time.monotonic())
            return Refusal(429, retry_after=1) if len(arrivals) == 1 else None
        return None

    world.behind_proxy().interfere = interfere
    assert world.sync().sync == "Synced"
    assert arrivals[1] - arrivals[0] >= 1


def test_a_new_commit_cuts_into_a_long_retry(world):
    proxy = world.behind_proxy()
    proxy.interfere = lambda request: (
        Refusal(429, 3600) if request.is_write and "/services/" in request.path else None
    )
    daemon = world.daemon()
    daemon.deploy(config_map(), service(), sync="Failed")
    daemon.deploy(config_map(key="next"), errors=[])
    assert world.get("ConfigMap", "settings")["data"] == {"key": "next"}


def dead_webhook(world, resource, *namespaces):
    webhook = world.enter_context(Webhook(world.folder))
    configuration = webhook.configuration(world.name, resource, world.namespace, *namespaces)
    world.delete_afterwards(configuration)
    return webhook, configuration


def test_a_webhook_that_is_not_up_holds_up_only_its_objects_and_the_prune(world):
    daemon = world.daemon()
    first = daemon.deploy(config_map("gone"))["revision"]
    webhook, configuration = dead_webhook(world, "services")
    world.create(configuration)
    wait_until_refused(world, "POST", world.path("Service"), service())
    status = daemon.deploy(service(), config_map("new"), sync="Failed", revision=first)
    assert "failed calling webhook" in status["errors"][0]["message"]
    assert world.names("ConfigMap") == {"gone", "new"}
    webhook.start()
    daemon.reaches(sync="Synced", errors=[])
    assert (world.names("ConfigMap"), world.names("Service")) == ({"new"}, {"web"})


@pytest.mark.parametrize("fix", ["change", "remove"])
def test_a_new_webhook_goes_in_last_and_a_commit_can_fix_a_dead_one(world, fix):
    _, configuration = dead_webhook(world, "configmaps", world.state_namespace)
    world.commit(configuration, config_map(key="one"))
    world.sync()
    assert [change.kind for change in world.changes][-2:] == ["ConfigMap", configuration["kind"]]
    wait_until_refused(world, "POST", world.path("ConfigMap"), config_map("probe"))
    configuration["webhooks"][0]["failurePolicy"] = "Ignore"
    world.deploy(*[configuration][: fix == "change"], config_map(key="two"))
    assert world.get("ConfigMap", "settings")["data"] == {"key": "two"}


def test_a_daemon_mends_a_dead_webhook_that_refuses_its_lease(world):
    _, configuration = dead_webhook(world, "*", world.state_namespace)
    world.commit(configuration, config_map(key="one"))
    world.sync()
    wait_until_refused(world, "POST", world.path("ConfigMap"), config_map("probe"))
    daemon = world.daemon()
    daemon.reaches(sync="Failed")
    configuration["webhooks"][0]["failurePolicy"] = "Ignore"
    assert daemon.deploy(configuration, config_map(key="two"))["replica"]
    assert world.get("ConfigMap", "settings")["data"] == {"key": "two"}


def test_a_commit_can_loosen_a_policy_and_use_that_at_once(world):
    strict = policy(world, "services", ["CREATE"], "false")
    world.deploy(*strict, config_map())
    wait_until_refused(world, "POST", world.path("Service"), service())
    world.deploy(*policy(world, "services", ["CREATE"], "true"), config_map(), service())
    assert world.names("Service") == {"web"}


def test_an_api_with_no_backend_costs_nothing_and_its_objects_are_not_taken_for_gone(own_world):
    world = own_world
    world.create(crd(world.group))
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    world.deploy(widget(world.group), widget(world.group, "two"), config_map())
    name = f"v1.{world.group}"
    backend = {"service": {"namespace": "default", "name": "nothing"}, "insecureSkipTLSVerify": True}
    unmanaged = {"labels": {"kube-aggregator.kubernetes.io/automanaged": None}}
    world.patch("APIService", name, {"metadata": unmanaged, "spec": backend})
    eventually(lambda: world.plane.api.request("GET", world.path("Widget"))[0] == 503)

    mark = world.mark()
    status = world.deploy(widget(world.group), config_map(key="new"), timeout=0)
    assert [row(status, "Widget", name).sync for name in ("one", "two")] == ["Unknown", "Unknown"]
    assert world.get("ConfigMap", "settings")["data"] == {"key": "new"}
    assert sum(entry.uri in ("/api", "/apis") for entry in world.plane.audit.since(mark)) == 2

    world.delete("APIService", name)
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    eventually(lambda: world.sync() and world.names("Widget") == {"one"})


def test_discovery_is_two_requests_and_is_repeated_only_for_an_unknown_kind(world):
    mark = world.mark()

    def discoveries():
        return sum(entry.uri in ("/api", "/apis") for entry in world.plane.audit.since(mark)) // 2

    daemon = world.daemon()
    for number in range(3):
        daemon.deploy(config_map(key=str(number)), service())
    assert discoveries() == 1
    started = time.monotonic()
    for number in range(8):
        daemon.deploy(config_map(), widget(world.group, f"w{number}"), sync="Failed")
    assert discoveries() <= 2 + (time.monotonic() - started) // 2
    world.create(crd(world.group))
    daemon.reaches(sync="Synced")


def test_a_secrets_value_appears_nowhere_though_the_server_quotes_it(world):
    values = ["hunter2-very-secret", "918273645"]
    quoting = "'bad ' + string(object.data.key) + ' in ' + object.metadata.name"
    for body in policy(world, "secrets", ["CREATE"], "false", quoting):
        world.create_for_now(body)
    wait_until_refused(world, "POST", world.path("Secret"), secret())
    commits = [
        secret(key=values[0]),
        secret(key=int(values[1])),
        obj("v1", "Secret", "password", data={"key": values[0]}),
        obj("v1", "Secret", "password", stringData=[values[0]]),
        with_metadata(secret(key=values[0]), name="Invalid_Name"),
    ]
    world.deploy(config_map())
    process = world.spawn(
        "run", *world.source_flags(), "--interval=100ms", "--listen=127.0.0.1:0", "--log-level=debug"
    )
    seen, url = [], f"{listening_url(process)}/api/v1/apps/{world.name}"
    for body in commits:
        sha = world.commit(body, config_map())
        eventually(lambda sha=sha: any(sha[:10] in event for event in world.events("Failed")))
        seen += [world.state(), httpx.get(url, trust_env=False, timeout=30).text]
    process.terminate()
    process.wait()
    done = world.cli("sync", *world.source_flags())
    everything = json.dumps([seen, process.log.read_text(), done.stdout, done.stderr])
    assert all("bad *** in password" in text for text in (seen[0], seen[1], process.log.read_text()))
    assert [text for value in values for text in (value, encoded(value)) if text in everything] == []


def test_the_last_good_commits_secret_stays_masked_while_a_newer_commit_is_refused(world):
    daemon = world.daemon()
    daemon.deploy(secret(key="the enforced value"))
    daemon.deploy(secret(key="the refused value"), service(port=0), sync="Failed")
    for body in policy(world, "secrets", ["CREATE"], "false", "'bad ' + string(object.data.key)"):
        world.create_for_now(body)
    wait_until_refused(world, "POST", world.path("Secret"), secret("probe"))
    world.delete("Secret", "password")
    eventually(lambda: any(error["message"].endswith("bad ***") for error in daemon.status()["errors"]))
