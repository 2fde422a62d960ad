"""Taking over what another tool deployed, and sharing a cluster with other apps."""

import subprocess

import pytest

from tests.support.manifests import (
    config_map,
    container,
    deployment,
    encoded,
    job,
    mounted,
    pvc,
    secret,
    service,
    with_metadata,
)
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row


def helm_install(world, objects):
    chart = world.folder / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")
    (chart / "templates" / "all.yaml").write_text(as_yaml(*objects))
    command = ["helm", "install", "web", chart, "--namespace", world.namespace, "--create-namespace"]
    subprocess.run(command, env=world.environment() | {"HOME": str(world.folder)}, check=True, timeout=60)


def kubectl_apply(*flags):
    return lambda world, objects: world.kubectl("apply", *flags, "-f", "-", objects=objects)


TOOLS = {
    "kubectl": kubectl_apply(),
    "kubectl --server-side": kubectl_apply("--server-side"),
    "Helm": helm_install,
    "Argo CD": kubectl_apply("--field-manager=argocd-controller"),
    "Argo CD, server-side": kubectl_apply("--server-side", "--field-manager=argocd-controller"),
    "Flux": kubectl_apply("--server-side", "--field-manager=kustomize-controller"),
}


def shop(env, **data):
    web = deployment(
        config="settings", secret="password", env=env, replicas=2, minReadySeconds=1 if env else 0
    )
    container(web)["resources"] = {"requests": {"cpu": 0.5}}  # the server spells it 500m
    return [web, config_map(**data), secret(), service()]


def template(world):
    return world.get("Deployment", "web")["spec"]["template"]


@pytest.mark.usefixtures("render_tools")
@pytest.mark.parametrize("install", TOOLS.values(), ids=TOOLS)
def test_adoption_restarts_nothing_and_a_field_later_dropped_goes(world, install):
    install(world, shop({"A": "1", "B": "2"}, a="1", b="2"))
    before, uid = template(world), world.uid("Deployment", "web")
    status = world.deploy(*shop({"A": "1", "B": "2"}, a="1", b="2"))
    assert (template(world), world.uid("Deployment", "web")) == (before, uid)
    assert row(status, "ConfigMap", "settings").hashed_name is None
    assert "last-applied" not in str(world.get("Secret", "password"))
    mark = world.mark()
    assert (world.sync().sync, world.writes(mark), template(world)) == ("Synced", [], before)

    world.deploy(*shop({"A": "1"}, a="1"))
    web = world.get("Deployment", "web")
    assert container(web)["env"] == [{"name": "A", "value": "1"}]
    assert (
        world.get("ConfigMap", "settings")["data"]
        == world.get("ConfigMap", mounted(web))["data"]
        == {"a": "1"}
    )
    assert mounted(web) != "settings"


def test_what_an_adopted_template_has_beyond_git_stays_until_it_changes_anyway(world):
    world.kubectl("apply", "-f", "-", objects=[deployment(env={"OLD": "1"}, minReadySeconds=5)])
    world.kubectl("set", "env", "deployment/web", "BY_HAND=1")
    before = template(world)
    world.deploy(deployment())
    assert "minReadySeconds" not in world.get("Deployment", "web")["spec"]
    world.deploy(deployment(replicas=2))
    world.patch("Deployment", "web", {"spec": {"replicas": 1}}, "kubectl-edit")
    world.sync()
    assert template(world) == before
    world.deploy(deployment(image="web:2"))
    assert "env" not in container(world.get("Deployment", "web"))


def test_adoption_spares_finalizers_restarts_addresses_labels_and_secret_keys(world):
    balancer = service(type="LoadBalancer", loadBalancerIP="192.0.2.7")
    guarded = with_metadata(secret(key="correct horse", extra="not in Git"), finalizers=["example.com/guard"])
    world.kubectl("apply", "-f", "-", objects=[deployment(secret="password"), balancer, guarded])
    world.kubectl("rollout", "restart", "deployment/web")
    world.kubectl("label", "service/web", "team=blue")
    before = template(world)
    status = world.deploy(deployment(secret="password"), service(type="LoadBalancer"), secret())
    assert "keys that Git does not" in row(status, "Secret", "password").not_hashed

    world.deploy(
        deployment(secret="password", image="web:2"), service(type="LoadBalancer", port=81), secret()
    )
    live_secret, live_service = world.get("Secret", "password"), world.get("Service", "web")
    assert template(world)["metadata"] == before["metadata"]
    assert template(world)["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "password"}}]
    assert (live_secret["metadata"]["finalizers"], live_secret["data"]["extra"]) == (
        ["example.com/guard"],
        encoded("not in Git"),
    )
    assert (live_service["spec"]["loadBalancerIP"], live_service["metadata"]["labels"]["team"]) == (
        "192.0.2.7",
        "blue",
    )


def test_an_adopted_workload_whose_config_differs_moves_to_the_copy(world):
    world.kubectl("apply", "-f", "-", objects=[deployment(config="settings"), config_map(key="old")])
    world.deploy(deployment(config="settings"), config_map(key="new"))
    assert world.get("ConfigMap", mounted(world.get("Deployment", "web")))["immutable"]


def test_an_adopted_workload_is_not_restarted_by_a_lost_salt(world):
    objects = [deployment(secret="password"), secret()]
    world.kubectl("apply", "-f", "-", objects=objects)
    before = template(world)
    world.deploy(*objects)
    world.delete("Secret", "gitsync.salt", world.state_namespace)
    assert (world.sync().sync, template(world)) == ("Synced", before)


def test_an_adopted_job_does_not_run_again(world):
    world.kubectl("apply", "-f", "-", objects=[job(config="settings"), config_map(key="old")])
    uid = world.uid("Job", "migrate")
    world.deploy(job(config="settings"), config_map(key="new"))
    assert (world.sync().sync, world.uid("Job", "migrate")) == ("Synced", uid)


def test_a_service_whose_port_number_differs_is_adopted(world):
    world.kubectl("apply", "-f", "-", objects=[service(port=8080)])
    world.deploy(service(port=80))
    assert [port["port"] for port in world.get("Service", "web")["spec"]["ports"]] == [80]


def test_an_object_that_another_installations_app_declares_is_refused_until_it_lets_go(world):
    ours, theirs = world.state_namespace, f"{world.name}-theirs"

    def sync(state_namespace, **keys):
        world.state_namespace = state_namespace
        return world.sync(**keys)

    shared = {"a/x.yaml": as_yaml(config_map("own")), "b/x.yaml": as_yaml(config_map("shared", by="b"))}
    world.repo.commit(shared | {"a/y.yaml": as_yaml(config_map("shared", by="a"))})
    assert sync(theirs, path="a", name="first", prune=False).sync == "Synced"
    (error,) = sync(ours, path="b").errors
    assert f"{ours}/{world.name} and {theirs}/first both declare it" in error.message
    assert world.get("ConfigMap", "shared")["data"] == {"by": "a"}

    world.repo.replace(shared)
    sync(theirs, path="a", name="first", prune=False)
    assert sync(ours, path="b").sync == sync(theirs, path="a", name="first").sync == "Synced"
    assert world.get("ConfigMap", "shared")["data"] == {"by": "b"}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_object_that_moves_to_a_sibling_app_is_handed_over(world, order):
    files = {f"{app}/own.yaml": as_yaml(config_map(f"of-{app}")) for app in "ab"}
    moving = as_yaml(deployment(config="settings"), config_map())
    world.repo.commit(files | {"a/moving.yaml": moving})
    for app in "ab":
        world.sync(name=app, path=app)
    before = world.get("Deployment", "web")
    world.repo.replace(files | {"b/moving.yaml": moving})
    for app in order * 2:
        assert world.sync(name=app, path=app, grace=0).errors == []
    after = world.get("Deployment", "web")
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert world.get("ConfigMap", mounted(after))["metadata"]["labels"] == {"gitsync.io/app": "b"}
    assert world.sync(name="a", path="a").kept == []


def test_nothing_is_pruned_while_a_sibling_that_may_declare_it_is_broken(world):
    files = {f"{app}/own.yaml": as_yaml(config_map(f"of-{app}")) for app in "ab"}
    world.repo.commit(files | {"a/moving.yaml": as_yaml(service())})
    daemon = world.daemon(*(world.app(name=app, path=app, interval="1h") for app in "ab"))
    daemon.reaches("a", sync="Synced")
    uid = world.uid("Service", "web")
    sha = world.repo.replace(files | {"b/moving.yaml": as_yaml(service()) + "  oops: ["})
    assert "b may declare it" in daemon.follow(sha, app="a")["kept"][0]["reason"]
    daemon.follow(world.repo.replace(files | {"b/moving.yaml": as_yaml(service())}), app="b")
    daemon.reaches("a", kept=[], errors=[])
    assert eventually(lambda: world.uid("Service", "web")) == uid


def test_an_immutable_field_that_git_lacks_does_not_stop_an_adoption(world):
    world.kubectl("apply", "-f", "-", objects=[pvc()])
    claim = pvc()
    del claim["spec"]["storageClassName"]
    world.deploy(claim, timeout=0)
    assert world.get("PersistentVolumeClaim", "data")["spec"]["storageClassName"] == "fast"


def test_ignoring_all_annotations_still_marks_the_object_as_ours(world):
    world.kubectl("apply", "-f", "-", objects=[service()])
    keys = {"ignoreFields": [{"kind": "Service", "fields": ["metadata.annotations", "metadata.labels"]}]}
    world.deploy(service(), config_map(), **keys)
    world.deploy(config_map(), **keys)
    assert world.get("Service", "web") is None


def test_a_sibling_that_only_its_own_config_can_render_is_taken_at_its_word(world):
    def sync_b():
        return world.sync(name="b", path="b", vars={"NAME": "web"})

    files = {f"{app}/own.yaml": as_yaml(config_map(f"of-{app}")) for app in "ab"}
    in_a, in_b = (
        {"a/web.yaml": as_yaml(service())},
        {"b/web.yaml": as_yaml(with_metadata(service(), name="${NAME}"))},
    )
    world.repo.commit(files | in_a)
    world.sync(name="a", path="a")
    sync_b()
    uid = world.uid("Service", "web")
    world.repo.replace(files | in_b)
    assert "the app b" in world.sync(name="a", path="a").kept[0].reason
    assert (sync_b().sync, world.uid("Service", "web")) == ("Synced", uid)

    world.repo.replace(files | in_a | in_b)
    assert "both declare it" in world.sync(name="a", path="a").errors[0].message
    world.repo.replace({"a/next.yaml": as_yaml(config_map("next")), "b/own.yaml": files["b/own.yaml"]} | in_b)
    sync_b()
    world.sync(name="a", path="a")
    assert world.names("ConfigMap") == {"next", "of-b"}
