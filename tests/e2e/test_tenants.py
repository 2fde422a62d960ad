"""An installation that is confined to namespaces, and an app that is confined to an account."""

from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import (
    account,
    binding,
    config_map,
    deployment,
    job,
    namespace,
    role,
    rule,
    secret,
    service,
    with_metadata,
)
from tests.support.waiting import eventually
from tests.support.world import as_yaml

EVERYTHING = rule("*", "*", "*")
IDLE = {"replicas": 0, "revisionHistoryLimit": 0}


def grant(world, subject, *namespaces, rules=(EVERYTHING,)):
    for each in namespaces:
        world.create(role("tenant", *rules), namespace=each)
        world.create(binding("tenant", "tenant", subject), namespace=each)


def repairs_drift(world, name="settings", namespace=None):
    world.patch("ConfigMap", name, {"data": {"key": "drifted"}}, namespace=namespace)
    eventually(lambda: world.get("ConfigMap", name, namespace)["data"]["key"] != "drifted")


def test_with_a_scope_and_only_roles_no_request_is_refused(world):
    second = f"{world.name}-second"
    grant(world, {"kind": "User", "name": "limited"}, world.namespace, second, world.state_namespace)
    world.kubeconfig, mark = world.plane.kubeconfig_for("limited"), world.mark()
    daemon = world.daemon(settings={"scope": (world.namespace, second), "gc_grace": 0}, env=WITH_TOKEN)
    many = [with_metadata(config_map(f"c{n}"), namespace=(world.namespace, second)[n % 2]) for n in range(12)]
    web = deployment(config="settings", revisionHistoryLimit=0)
    daemon.deploy(*many, web, config_map(), service(), job(), role("own"), health="Healthy")
    repairs_drift(world, "c1", second)
    daemon.deploy(*many, web, config_map(key="next"), health="Healthy", oldCopies=[])
    eventually(lambda: len(world.names("ConfigMap")) == 8)
    assert (world.names("Service"), world.names("Role")) == (set(), {"tenant"})

    outsiders = [with_metadata(secret(), namespace="default"), namespace(second)]
    errors = daemon.deploy(*many, web, config_map(key="next"), *outsiders, sync="Failed")["errors"]
    daemon.sync_now()
    repairs_drift(world)
    assert [error["message"].partition(",")[0] for error in errors] == [
        "it is cluster-wide",
        "it is outside --scope",
    ]
    assert [sum(error["object"] in line for line in daemon.messages()) for error in errors] == [1, 1]
    world.create(with_metadata(config_map("theirs"), annotations={"gitsync.io/owner": "elsewhere/app"}))
    assert (
        "may not read"
        in daemon.deploy(*many, web, config_map("theirs"), sync="Failed")["errors"][0]["message"]
    )
    assert [entry for entry in world.plane.audit.since(mark, "limited") if entry.code == 403] == []


def test_two_installations_with_the_same_app_name_ignore_each_other(world):
    world.commit(config_map())
    other = f"{world.name}-other"
    ours, theirs = (
        world.daemon(),
        world.daemon(namespace=other, settings={"state_namespace": f"{other}-state"}),
    )
    for daemon in (ours, theirs):
        daemon.reaches(sync="Synced", health="Healthy")
    theirs.close()
    mark = world.mark()
    world.patch("ConfigMap", "settings", {"data": {"key": "drifted"}}, namespace=other)
    repairs_drift(world)
    assert [entry for entry in world.plane.audit.since(mark) if entry.namespace == other] == []
    assert world.get("ConfigMap", "settings", other)["data"] == {"key": "drifted"}


def test_every_read_and_write_of_an_apps_objects_runs_as_its_account(world):
    world.create(account("deployer"))
    world.create(secret("private", KEY="not for this app"), namespace=f"{world.name}-private")
    grant(
        world, {"kind": "ServiceAccount", "name": "deployer", "namespace": world.namespace}, world.namespace
    )
    world.create_namespace(world.state_namespace)
    mark, acting = world.mark(), {"serviceAccount": f"{world.namespace}/deployer"}
    daemon = world.daemon(settings={"gc_grace": 0}, **acting)
    web = deployment(config="settings", revisionHistoryLimit=0)
    daemon.deploy(web, config_map(), service(), health="Healthy")
    repairs_drift(world)
    daemon.deploy(web, config_map(key="next"), health="Healthy")
    eventually(lambda: len(world.names("ConfigMap")) == 2)

    audit = world.plane.audit
    everyone = [entry for entry in audit.since(mark) if entry.resource]
    as_account = audit.since(mark, f"system:serviceaccount:{world.namespace}:deployer")
    assert {entry.namespace for entry in everyone if entry not in as_account} <= {world.state_namespace, ""}
    assert {entry.resource for entry in everyone if not entry.namespace} <= {"selfsubjectreviews"}
    assert {"watch", "patch", "delete", "list", "get"} <= {entry.verb for entry in as_account}
    assert [entry for entry in as_account if entry.code == 403] == []

    beyond = with_metadata(config_map("beyond"), namespace="default")
    error = daemon.deploy(web, config_map(key="next"), beyond, sync="Failed")["errors"][0]
    assert ("deployer" in error["message"], world.get("ConfigMap", "beyond", "default")) == (True, None)
    daemon.close()
    stolen = world.sync(varsFrom=[{"secret": f"{world.name}-private/private"}], **acting)
    assert "forbidden" in stolen.errors[0].message


def test_a_sibling_is_rendered_as_its_own_account(world):
    spaces = {name: f"{world.name}-{name}" for name in "ab"}
    for space in spaces.values():
        grant(world, {"kind": "ServiceAccount", "name": "deployer", "namespace": space}, space)
    world.create(config_map("variables"), namespace=spaces["b"])
    files = {f"{path}.yaml": as_yaml(config_map(path[2:])) for path in ("a/stays", "b/own")}
    world.repo.replace(files | {"a/goes.yaml": as_yaml(config_map("goes"))})
    keys = {"a": {}, "b": {"varsFrom": [{"configMap": "variables"}]}}
    daemon = world.daemon(
        *(
            world.app(name=name, path=name, namespace=space, serviceAccount=f"{space}/deployer", **keys[name])
            for name, space in spaces.items()
        )
    )
    daemon.reaches("a", sync="Synced")
    daemon.follow(world.repo.replace(files), app="a")
    eventually(lambda: world.names("ConfigMap", spaces["a"]) == {"stays"})
