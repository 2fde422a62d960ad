"""The daemon outlives broken watches, outages and changed rights."""

import threading

from tests.support.manifests import binding, config_map, crd, deployment, role, rule, service, widget
from tests.support.waiting import eventually


def assert_drift_is_repaired(world):
    world.patch("ConfigMap", "settings", {"data": {"key": "drifted"}})
    eventually(lambda: world.get("ConfigMap", "settings")["data"] == {"key": "value"})


def watches(proxy):
    return sum(request.is_watch for request in proxy.requests)


def test_a_watch_survives_an_expired_version(world):
    proxy = world.behind_proxy()
    expired = [True, True]

    def ask_for_an_ancient_version(request):
        if request.is_watch and "/widgets" in request.path and expired and expired.pop():
            return request._replace(path=request.path.replace("resourceVersion=", "resourceVersion=1&was="))
        return None

    proxy.interfere = ask_for_an_ancient_version
    world.daemon().deploy(crd(world.group), widget(world.group))
    eventually(
        lambda: sum(request.is_watch and "/widgets" in request.path for request in proxy.requests) == 3
    )
    world.patch("Widget", "one", {"spec": {"size": 9}})
    eventually(lambda: world.get("Widget", "one")["spec"] == {"size": 1})


def test_a_restart_of_the_api_server_is_survived_and_is_no_reason_to_be_restarted(own_world):
    world = own_world
    daemon = world.daemon()
    daemon.deploy(config_map(), deployment(), health="Healthy")
    world.plane.stop_api_server()
    assert "cannot reach the cluster" in daemon.reaches(health="Unknown")["message"]
    eventually(lambda: daemon.http.get("/readyz").status_code == 503)
    assert daemon.http.get("/healthz").status_code == 200
    world.plane.start_api_server()
    assert_drift_is_repaired(world)
    daemon.reaches(sync="Synced", health="Healthy", errors=[])


def test_a_deleted_crd_comes_back_with_its_objects_and_their_watch(world):
    daemon = world.daemon()
    daemon.deploy(crd(world.group), widget(world.group), health="Healthy")
    uid = world.uid("Widget", "one")
    world.delete("CustomResourceDefinition", f"widgets.{world.group}")

    def live_widget():
        status, body = world.plane.api.request("GET", world.path("Widget", "one"))
        return body if status == 200 and body["metadata"]["uid"] != uid else None

    eventually(live_widget)
    world.patch("Widget", "one", {"spec": {"size": 9}})
    eventually(lambda: live_widget()["spec"] == {"size": 1})
    daemon.reaches(sync="Synced", health="Healthy", errors=[])


def test_a_deleted_namespace_comes_back_with_its_objects(world):
    daemon = world.daemon()
    daemon.deploy(config_map(), service())
    uid = world.uid("Namespace", world.namespace)
    world.delete("Namespace", world.namespace)
    eventually(
        lambda: (
            (world.get("Namespace", world.namespace) or {"metadata": {"uid": uid}})["metadata"]["uid"] != uid
        )
    )
    eventually(lambda: world.get("Service", "web") and world.get("ConfigMap", "settings"))
    daemon.reaches(sync="Synced", errors=[])


def test_a_kind_that_may_not_be_listed_spoils_no_other(world):
    rules = [rule("configmaps secrets namespaces events", "*"), rule("services", "get create patch")]
    rules.append(rule("leases", "*", "coordination.k8s.io"))
    world.create(role(world.name, *rules, kind="ClusterRole"))
    world.create_for_now(
        binding(world.name, world.name, {"kind": "User", "name": "limited"}, "ClusterRoleBinding")
    )
    world.kubeconfig = world.plane.kubeconfig_for("limited")
    daemon = world.daemon()
    daemon.deploy(config_map(), service(), health="Unknown")
    assert "cannot list" in eventually(lambda: daemon.status()["errors"])[0]["message"]
    assert_drift_is_repaired(world)
    world.patch("ClusterRole", world.name, {"rules": [*rules, rule("services", "*")]})
    daemon.reaches(health="Healthy", errors=[])


def test_a_daemon_is_ready_while_its_first_sync_still_runs(world):
    is_applying, may_go_on = threading.Event(), threading.Event()

    def hold_the_apply(request):
        if request.method == "PATCH" and "deployments" in request.path:
            is_applying.set()
            may_go_on.wait(60)

    world.behind_proxy().interfere = hold_the_apply
    world.commit(deployment())
    daemon = world.daemon()
    world.callback(may_go_on.set)
    assert is_applying.wait(45)
    eventually(lambda: daemon.http.get("/readyz").status_code == 200, timeout=10)
    assert daemon.status()["sync"] == "Syncing"
