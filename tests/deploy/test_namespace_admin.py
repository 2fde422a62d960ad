"""deploy/one-namespace, installed and used with no more than the built-in role `admin`."""

import pytest

from tests.deploy.installation import ONE_NAMESPACE, Installation
from tests.deploy.test_deploy import start
from tests.e2e.test_hashed_config import release, unused_copy
from tests.support.manifests import config_map, deployment, mounted, obj, pod_spec, service
from tests.support.proxy import Refusal
from tests.support.waiting import eventually
from tests.support.world import as_yaml


@pytest.mark.slow
def test_it_deploys_prunes_refreshes_and_logs_out(world):
    def commit(colour, *others):
        web = deployment(config="settings", replicas=0)
        return world.repo.commit({"shop/all.yaml": as_yaml(web, config_map(colour=colour), *others)})

    installation = Installation(world, ONE_NAMESPACE)
    app = {"name": "shop", "repo": world.repo.url, "path": "shop", "namespace": world.namespace}
    installation.apply([app | {"interval": "1h"}])
    mark, sha = world.mark(), commit("red", service())
    _, client = start(installation)
    client.reaches("shop", sync="Synced", health="Healthy", revision=sha)
    old_copy = mounted(world.get("Deployment", "web"))
    eventually(lambda: any(name.startswith("web-") for name in world.names("ReplicaSet")))

    sha, scope = commit("green"), {"GITSYNC_STATE_NAMESPACE": world.namespace}
    world.cli("refresh", "shop", "--scope", world.namespace, env=scope).check_returncode()
    client.reaches("shop", sync="Synced", revision=sha, errors=[])
    eventually(lambda: world.get("Service", "web") is None)
    eventually(lambda: "ReplicaSet/" in str(client.reaches("shop")["oldCopies"]))
    assert world.get("ConfigMap", old_copy)

    del client.headers["Authorization"]
    client.headers["X-Requested-With"] = "gitsync"
    client.post("/login", json={"token": installation.secrets["api-token"]}).raise_for_status()
    client.post("/logout", json={}).raise_for_status()
    eventually(lambda: {"gitsync.refreshes", "gitsync.logouts"} <= world.names("ConfigMap"))
    refused = (each for each in world.plane.audit.since(mark, installation.user) if each.code == 403)
    assert {each.resource for each in refused} <= {"podtemplates"}


@pytest.mark.slow
@pytest.mark.parametrize("has_one", [False, True])
def test_hidden_pod_templates_stop_the_collector_only_if_the_app_has_one(world, has_one):
    old = unused_copy(world)
    if has_one:
        template = obj("v1", "PodTemplate", "worker", template={"spec": pod_spec()})
        world.deploy(*release("two", replicas=0, revisionHistoryLimit=0), template)
    world.behind_proxy().interfere = lambda request: (
        Refusal(403) if request.path.partition("?")[0].endswith("/podtemplates") else None
    )
    world.sync(grace=0)
    assert bool(world.get("ConfigMap", old)) == has_one
