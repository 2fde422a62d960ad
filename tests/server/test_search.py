"""The search for objects and Pods across apps."""

import pytest

from tests.server.test_api import refused, stranger
from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import config_map, deployment, job, secret, service
from tests.support.replicas import shared_evenly
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def search(daemon, query, **more):
    return daemon.http.get("/api/v1/search", params={"q": query, **more}).raise_for_status().json()


def found(daemon, query):
    return [f"{each['app']} {each['kind']}" for each in search(daemon, query)["results"]]


def apps(world, *names):
    return [
        world.app(name=name, path=name, namespace=f"{world.name}-{name}", interval="1h") for name in names
    ]


def test_objects_and_pods_are_found_by_name_kind_namespace_and_image(world):
    shop = deployment(image="registry.example/team/shop:1.4", config="settings"), service(), config_map()
    blog = deployment("web-cache", "redis:7"), secret(), job(image="migrate:9", suspend=True)
    world.repo.commit(
        {"shop/all.yaml": as_yaml(*shop), "blog/all.yaml": as_yaml(*blog), "bad/a.yaml": "kind: ["}
    )
    daemon = world.daemon(*apps(world, "shop", "blog", "bad"), env=WITH_TOKEN)
    for name in ("shop", "blog"):
        daemon.reaches(name, sync="Synced", health="Healthy")
    daemon.reaches("bad", sync="Failed")

    web = ["shop Deployment", "shop Service", "blog Deployment", "blog Pod", "shop Pod"]
    eventually(lambda: found(daemon, "WEB") == web)
    copy = next(row["hashedName"] for row in daemon.status("shop")["objects"] if row["hashedName"])
    for query, expected in {
        "kind:pod": ["blog Pod", "shop Pod"],
        "shop:1.4": ["shop Deployment", "shop Pod"],
        "image:migrate": ["blog Job"],
        f"namespace:{world.name}-blog name:web": ["blog Deployment", "blog Pod"],
        f"Service/{world.name}-shop/web": ["shop Service"],
        "deployment/web app:blog": ["blog Deployment"],
        copy: ["shop ConfigMap"],
        "correct horse": [],
    }.items():
        assert found(daemon, query) == expected, query
    (pod,) = search(daemon, "kind:Pod redis")["results"]
    assert (pod["workload"], pod["images"]) == (f"Deployment/{world.name}-blog/web-cache", ["redis:7"])

    reply = search(daemon, "web", limit=2)
    assert (len(reply["results"]), reply["total"], reply["truncated"]) == (2, 5, True)
    assert [(gap["app"], gap["reason"][:25]) for gap in reply["incomplete"]] == [
        ("bad", "its objects are not known")
    ]
    assert "declaredImages" not in str(daemon.status("shop"))

    daemon.follow(world.repo.commit({"shop/more.yaml": as_yaml(service("api"))}), app="shop")
    assert found(daemon, "name:api") == ["shop Service"]

    for params, cause in (
        ({}, "give a word"),
        ({"q": " kind: "}, "give a word"),
        ({"q": "x" * 401}, "400 characters"),
        ({"q": "a " * 11}, "10 words"),
        *(({"q": "web", "limit": limit}, "from 1 to 500") for limit in ("0", "501", "many")),
    ):
        status, detail = refused(daemon.http.get("/api/v1/search", params=params))
        assert (status, cause in detail) == (422, True)
    assert stranger(daemon).get("/api/v1/search?q=web").status_code == 401


@pytest.mark.slow
def test_every_pod_is_found_whichever_replica_runs_its_app(world):
    world.repo.commit({f"{name}/web.yaml": as_yaml(deployment(replicas=52)) for name in "ab"})
    replicas = [world.daemon(*apps(world, "a", "b")) for _ in range(2)]
    shared_evenly(replicas, 2, health="Healthy")
    pods = {(app, pod) for app in "ab" for pod in world.names("Pod", f"{world.name}-{app}")}
    assert len(pods) == 104
    for replica in replicas:
        reply = search(replica, "kind:Pod image:web:1", limit=500)
        assert ({(each["app"], each["name"]) for each in reply["results"]}, reply["incomplete"]) == (pods, [])
        assert [len(replica.status(app)["objects"][0]["pods"]) for app in "ab"] == [50, 50]


@pytest.mark.slow
def test_a_search_during_an_outage_says_that_it_may_be_out_of_date(own_world):
    daemon = own_world.daemon(settings={"lease_duration": 3})
    daemon.deploy(service())
    assert search(daemon, "web")["incomplete"] == []
    own_world.plane.stop_api_server()
    eventually(lambda: "the cluster cannot be read" in str(search(daemon, "web")["incomplete"]))
    own_world.plane.start_api_server()
