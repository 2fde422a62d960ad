"""gitsync's Events, as kubectl shows them."""

from tests.support.manifests import config_map, obj
from tests.support.waiting import eventually


def described(world):
    record = f"configmap/gitsync.{world.name}.inventory"
    return world.plane.kubectl("describe", "--namespace", world.state_namespace, record).stdout


def test_describe_shows_the_events_also_of_a_new_record_and_they_cost_no_read(world):
    first = world.deploy(config_map())
    assert f"Synced at {first.revision[:10]}" in described(world)

    world.delete("ConfigMap", f"gitsync.{world.name}.inventory", world.state_namespace)
    world.commit(config_map(key="two"))
    daemon = world.daemon()
    second = daemon.reaches(sync="Synced")["revision"]
    eventually(lambda: f"Synced at {second[:10]}" in described(world))

    mark = world.mark()
    world.patch("ConfigMap", "settings", {"data": {"key": "edited"}})
    eventually(lambda: "DriftRepaired" in described(world))
    requests = world.plane.audit.since(mark)
    assert [each for each in requests if each.verb == "get" and each.name.endswith(".inventory")] == []
    path = f"/apis/events.k8s.io/v1/namespaces/{world.state_namespace}/events"
    assert {event["reportingController"] for event in world.request("GET", path)["items"]} == {"gitsync"}


def test_describe_shows_why_a_first_commit_failed(world):
    world.commit(obj("v1", "ConfigMap", "settings", unknown="field"))
    world.daemon().reaches(sync="Failed")
    eventually(lambda: world.events("Failed"))
    assert "Failed at" in described(world)
