"""What the status says about hashed copies stays true as Pods come and go."""

import pytest

from tests.support.manifests import config_map, deployment, pod
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row


def kept_by(daemon):
    return [user.split("/")[::2] for copy in daemon.status()["oldCopies"] for user in copy["keptBy"]]


@pytest.mark.parametrize("is_suspended", [pytest.param(False, marks=pytest.mark.slow), True])
def test_kept_by_follows_the_pods_that_come_and_go(world, is_suspended):
    daemon = world.daemon()
    daemon.deploy(config_map(key="old"), deployment(config="settings"), health="Healthy")
    old = daemon.object("ConfigMap", "settings")["hashedName"]
    daemon.deploy(config_map(key="new"), deployment(config="settings"), health="Healthy")
    if is_suspended:
        daemon.masked("looking into it")
    # Sooner than the collector's own timer, whose gaps double each time.
    for name in ("debug", "other"):
        world.create(pod(name, config=old))
        eventually(lambda name=name: kept_by(daemon)[1:] == [["Pod", name]], timeout=15)
        world.delete("Pod", name)
        eventually(lambda: [kind for kind, _ in kept_by(daemon)] == ["ReplicaSet"], timeout=15)


@pytest.mark.slow
def test_a_suspended_app_keeps_a_copy_that_has_become_unused(world):
    daemon = world.daemon(settings={"gc_grace": 0})
    daemon.deploy(config_map(key="old"), deployment(config="settings"), health="Healthy")
    old = daemon.object("ConfigMap", "settings")["hashedName"]
    world.create(pod("debug", config=old))
    daemon.deploy(config_map(key="new"), deployment(config="settings", revisionHistoryLimit=0))
    eventually(lambda: kept_by(daemon) == [["Pod", "debug"]])
    daemon.masked("looking into it")
    world.delete("Pod", "debug")
    eventually(lambda: "while the app is suspended" in daemon.status()["oldCopies"][0]["message"])
    assert world.get("ConfigMap", old)
    world.cli("resume", world.name)
    eventually(lambda: not world.get("ConfigMap", old))


def generated(level):
    generator = {"name": "settings", "literals": [f"LEVEL={level}"]}
    kustomization = {"resources": ["web.yaml"], "configMapGenerator": [generator]}
    return {"kustomization.yaml": as_yaml(kustomization), "web.yaml": as_yaml(deployment(config="settings"))}


@pytest.mark.slow
def test_a_generated_config_map_counts_as_hashed_even_where_gitsync_hashes_nothing(world, render_tools):
    world.repo.replace(generated("info"))
    status = world.sync(hash=False)
    (name,) = world.names("ConfigMap")
    settings = row(status, "ConfigMap", name)
    assert (settings.hashed_name, settings.not_hashed) == (name, None)
