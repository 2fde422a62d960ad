"""Each installation on the real API server, run with its own arguments and account, and managing itself."""

import re
import tomllib

import pytest
import yaml

from gitsync.config.loading import load_config
from tests.deploy.installation import DEPLOY, ONE_NAMESPACE, WHOLE_CLUSTER, Client, Installation
from tests.deploy.test_manual import kubectl_as_in
from tests.support.daemons import listening_url
from tests.support.manifests import config_map, deployment, mounted, pod, secret, service
from tests.support.waiting import eventually
from tests.support.world import as_yaml

DOCKERFILE = (DEPLOY.parent / "Dockerfile").read_text()
IMAGE_FOLDERS = dict(re.findall(r"\b(GITSYNC_CACHE_DIR|HOME|TMPDIR)=(\S+)", DOCKERFILE))
AS_THE_KUBELET = {"Authorization": "", "Host": "192.0.2.1:8080"}


@pytest.mark.parametrize("path", [WHOLE_CLUSTER, ONE_NAMESPACE])
def test_it_deploys_an_app_and_manages_itself_without_locking_itself_out(world, render_tools, path):
    installation = Installation(world, path)
    apps = {"gitsync": (path, installation.namespace), "shop": ("shop", world.namespace)}
    common = {"repo": world.repo.url, "interval": "1h"}
    installation.apply(
        [common | {"name": app, "path": at, "namespace": ns} for app, (at, ns) in apps.items()]
    )
    assert_admitted_as_restricted(installation)
    if path == ONE_NAMESPACE:
        kubectl_as_in("guides/tenants.md", "--resource=podtemplates", world)
        world.kubectl(
            "create", "rolebinding", "extra", "--role=gitsync-podtemplates", f"--user={installation.user}"
        )
    pods, template = pod_names(installation), pod_template(installation)

    def push(colour, *others, own_sync="Synced"):
        web = deployment(config="settings", secret="password", replicas=0)
        sha = world.repo.commit({"shop/all.yaml": as_yaml(web, config_map(colour=colour), secret(), *others)})
        client.announce_push()
        client.reaches("shop", sync="Synced", revision=sha, errors=[])
        assert world.get("ConfigMap", mounted(world.get("Deployment", "web")))["data"] == {"colour": colour}
        return client.reaches("gitsync", sync=own_sync, target=sha)

    mark = world.mark()
    world.repo.commit({"shop/all.yaml": as_yaml(config_map())})
    process, client = start(installation)
    push("red", service())
    adopted = world.get("Deployment", "gitsync", installation.namespace)
    assert adopted["metadata"]["annotations"]["gitsync.io/owner"] == f"{installation.namespace}/gitsync"
    assert pod_template(installation) == template
    eventually(lambda: any(name.startswith("web-") for name in world.names("ReplicaSet")))

    installation.edit("access.yaml", give_the_access_to_someone_else)
    refusals = push("green", own_sync="Failed")["errors"]
    assert {error["message"] for error in refusals} == {"it would take access away from gitsync itself"}
    eventually(lambda: world.get("Service", "web") is None)
    eventually(lambda: "ReplicaSet/" in str(client.reaches("shop")["oldCopies"]))  # the collector has looked

    installation.edit("kustomization.yaml", declare_only_the_config)
    push("blue")
    eventually(lambda: world.get("Service", "gitsync", installation.namespace) is None)
    eventually(lambda: "ServiceAccount" in str(client.reaches("gitsync")["kept"]))
    push("yellow")
    assert pod_names(installation) == pods
    assert "deletionTimestamp" not in world.get("Namespace", installation.namespace)["metadata"]

    process.terminate()
    assert process.wait(60) == 0
    requests = world.plane.audit.since(mark, installation.user)
    assert [request for request in requests if request.code in (401, 403)] == []
    assert {"leases", "podtemplates", "deployments"} <= {request.resource for request in requests}


@pytest.mark.parametrize("path", [WHOLE_CLUSTER, ONE_NAMESPACE])
def test_the_sample_config_loads_and_the_image_is_of_this_version(path):
    folder = DEPLOY.parent / path
    assert [entry.app.name for entry in load_config(folder / "config.yaml").entries] == ["shop"]
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((folder / "kustomization.yaml").read_text())["images"][0]["newTag"] == version


def start(installation):
    world = installation.world
    launch = installation.launch(world.folder / "volumes")
    assert len(IMAGE_FOLDERS) == 3
    assert {path for path, (_, writable) in launch.volumes.items() if writable} == {*IMAGE_FOLDERS.values()}
    env = {name: launch.moved(value) for name, value in (IMAGE_FOLDERS | launch.env).items()}
    world.kubeconfig = world.plane.kubeconfig_for("account", token=installation.token())
    process = world.spawn(*map(launch.moved, launch.args), env=env)
    client = world.enter_context(Client(installation, listening_url(process)))
    for probe, path in {"livenessProbe": "/healthz", "readinessProbe": "/readyz"}.items():
        assert launch.probe(probe) == path
        eventually(lambda path=path: client.get(path, headers=AS_THE_KUBELET).status_code == 200)
    return process, client


def assert_admitted_as_restricted(installation):
    """gitsync's Pods exist where an ordinary one is refused, and the budget lets a drain take one."""
    world, namespace = installation.world, installation.namespace
    pods = world.path("Pod", "", namespace)
    ordinary = pod("ordinary", serviceAccountName="gitsync")
    status, reply = world.plane.api.request("POST", pods, ordinary)
    assert (status, 'violates PodSecurity "restricted' in reply["message"]) == (403, True)
    budget = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/gitsync"
    eventually(lambda: world.request("GET", budget)["status"]["disruptionsAllowed"] == 1)


def pod_names(installation):
    return {
        pod["metadata"]["name"] for pod in installation.pods() if "deletionTimestamp" not in pod["metadata"]
    }


def pod_template(installation):
    return installation.world.get("Deployment", "gitsync", installation.namespace)["spec"]["template"]


def give_the_access_to_someone_else(body):
    if body["kind"] == "Role":
        body["rules"] = []
    else:
        body["subjects"] = [{"kind": "User", "name": "someone"}]


def declare_only_the_config(kustomization):
    for key in ("resources", "patches"):
        kustomization.pop(key, None)
