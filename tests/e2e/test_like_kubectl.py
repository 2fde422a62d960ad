"""Manifests that `kubectl apply` accepts and server-side apply alone does not."""

from tests.diff.helpers import diff_of
from tests.support.manifests import (
    account,
    annotated,
    config_map,
    container,
    crd,
    deployment,
    job,
    widget,
    with_metadata,
)

OPTIONAL = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a", "optional": True}}}


def env(text):
    return [dict(zip(("name", "value"), pair.split("="), strict=True)) for pair in text.split()]


def having(workload, **fields):
    container(workload).update(fields)
    return workload


def web(variables, name="web", image="web:1"):
    return having(deployment(name, image, replicas=0), env=env(variables))


def live_env(world):
    return container(world.get("Deployment", "web")).get("env")


def test_the_last_of_two_variables_wins(world):
    world.deploy(web("A=1 B=2 A=3"), timeout=0)
    assert live_env(world) == env("B=2 A=3")
    world.deploy(web("A=9 B=2 A=3"), timeout=0)
    assert world.get("Deployment", "web")["metadata"]["generation"] == 1


def templates_with_meaningful_repeats():
    aliases = [{"ip": "192.0.2.1", "hostnames": [name]} for name in "ab"]
    others = deployment("others", replicas=0)
    others["spec"]["template"]["spec"] |= {"hostAliases": aliases}
    ports = [{"name": name, "containerPort": 80} for name in ("http", "metrics")]
    return [
        web("A=1 B=$(A) A=2", "read-between"),
        web("A=1 A=$(A):2", "appended"),
        having(deployment("fallback", replicas=0), env=[*env("A=1"), OPTIONAL]),
        having(deployment("ports", replicas=0), ports=ports),
        others,
    ]


def test_repeats_that_mean_something_end_up_as_with_kubectl(world):
    objects = templates_with_meaningful_repeats()
    world.kubectl("apply", "-f", "-", objects=objects)
    expected = {item["metadata"]["name"]: item["spec"] for item in world.items("Deployment")}
    world.kubectl("delete", "deployments", "--all")
    world.deploy(*objects, timeout=0)
    assert {item["metadata"]["name"]: item["spec"] for item in world.items("Deployment")} == expected
    assert {item["metadata"]["generation"] for item in world.items("Deployment")} == {1}


def test_such_repeats_come_change_and_go_with_one_restart_each_and_are_repaired(world):
    commits = ["A=1 B=2", "A=1 B=$(A) A=2", "A=3 B=$(A) A=2 C=4", "B=5", "A=1 A=$(A)x", "A=6", "B=7"]
    for count, variables in enumerate(commits, 1):
        world.deploy(web(variables, image=f"web:{count}"), timeout=0)
        live = world.get("Deployment", "web")
        assert (live_env(world), live["metadata"]["generation"]) == (env(variables), count)
    world.deploy(web(commits[1]), timeout=0)
    world.patch("Deployment", "web", {"metadata": {"labels": {"harmless": "yes"}}})
    assert (world.sync().sync, world.changes) == ("Synced", [])
    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": "evil"}]
    path = f"{world.path('Deployment', 'web')}?fieldManager=kubectl-edit"
    world.request("PATCH", path, edit, "application/json-patch+json")
    world.sync()
    assert ([change.verb for change in world.changes], live_env(world)) == (["repaired"], env(commits[1]))
    world.commit(having(deployment(replicas=0), env=[{"name": "A", "valu": "1"}, *env("A=$(A)x")]))
    (error,) = world.sync().errors
    assert (
        error.message == 'strict decoding error: unknown field "spec.template.spec.containers[0].env[0].valu"'
    )
    world.deploy(deployment(replicas=0), timeout=0)
    assert live_env(world) is None


def test_adopting_repeats_restarts_and_reruns_nothing(world):
    def objects(cleaned):
        twice = env("A=1 B=2 A=3")
        return [
            having(deployment(config="settings", replicas=0), env=twice),
            having(job(), env=twice),
            web(cleaned, "cleaned"),
            config_map(),
            *templates_with_meaningful_repeats(),
        ]

    def running():
        live = [*world.items("Deployment"), *world.items("Job")]
        return {item["metadata"]["uid"]: item["spec"]["template"] for item in live}

    world.kubectl("apply", "--field-manager=helm", "-f", "-", objects=objects("A=1 A=2"))
    before = running()
    diff = diff_of(world, *objects("A=2"))
    assert (diff.errors, diff.restarts, diff.replaced) == ([], [], [])
    world.deploy(*objects("A=2"))
    world.deploy(*(with_metadata(body, labels={"new": "label"}) for body in objects("A=2")))
    assert running() == before
    world.deploy(web("B=2"), prune=False)
    assert live_env(world) == env("B=2")


def test_a_hook_and_a_replaced_job_may_have_repeats_and_nulls(world):
    def commit(variables):
        jobs = [having(job(name), env=env(variables), unknown=None) for name in ("migrate", "hook")]
        world.deploy(jobs[0], annotated(jobs[1], "hook", "pre"))
        assert [container(item)["env"] for item in world.items("Job")] == [env(variables)] * 2

    commit("A=1 A=$(A)x")
    commit("A=2 A=$(A)x")


def test_identical_items_are_sent_once(world):
    secrets = [{"name": "registry"}] * 2
    pulling = deployment(replicas=0)
    pulling["spec"]["template"]["spec"]["imagePullSecrets"] = secrets
    world.deploy(pulling, with_metadata(account("web"), finalizers=["a.b/c"] * 2) | {"secrets": secrets})
    assert world.get("ServiceAccount", "web")["secrets"] == secrets[:1]


def test_what_kubectl_refuses_is_refused(world):
    mounts = deployment(config="settings")
    container(mounts)["volumeMounts"] *= 2
    world.commit(mounts, having(deployment("typo"), imagePulPolicy="Always"), config_map())
    messages = " ".join(error.message for error in world.sync().errors)
    assert ("duplicate entries" in messages, "imagePulPolicy" in messages) == (True, True)


def test_a_null_in_a_field_that_the_schema_lacks_is_dropped(world):
    item = {"type": "object", "properties": {"name": {"type": "string"}}}
    fields = {"size": {"type": "integer"}, "limits": item, "parts": {"type": "array", "items": item}}
    spec = {"size": 1, "old": None, "a.b": None, "limits": None, "parts": [{"name": "x", "gone": None}]}
    world.deploy(crd(world.group, fields), widget(world.group, **spec))
    world.kubectl("apply", "-f", "-", objects=[widget(world.group, "theirs", **spec)])
    assert world.get("Widget", "one")["spec"] == world.get("Widget", "theirs")["spec"]
    world.deploy(crd(world.group, fields), widget(world.group, **spec | {"size": 2}), timeout=0)
    world.commit(crd(world.group, fields), widget(world.group, **spec | {"old": 1}))
    assert ".spec.old" in world.sync().errors[0].message


def test_a_null_limit_is_no_limit_unless_an_earlier_version_made_it_zero(world):
    def unlimited(name):
        return having(deployment(name, replicas=0), resources={"limits": {"cpu": None, "memory": "1Gi"}})

    world.kubectl("apply", "-f", "-", objects=[unlimited("adopted")])
    world.kubectl("apply", "--server-side", "--field-manager=gitsync", "-f", "-", objects=[unlimited("old")])
    world.deploy(*map(unlimited, ("adopted", "old", "new")))
    live = {item["metadata"]["name"]: container(item)["resources"] for item in world.items("Deployment")}
    assert {name: each["limits"].get("cpu") for name, each in live.items()} == {
        "adopted": None,
        "new": None,
        "old": "0",
    }


def test_a_repair_that_loses_a_race_between_its_patches_is_finished_and_reported(world):
    writes = []

    def change_it_before_the_second_patch(request):
        if request.is_write and "/deployments/" in request.path:
            writes.append(request)
            if len(writes) == 2:
                world.patch("Deployment", "web", {"metadata": {"labels": {"touched": "yes"}}})

    world.deploy(web("A=1 B=$(A) A=2"))
    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": "evil"}]
    path = f"{world.path('Deployment', 'web')}?fieldManager=kubectl-edit"
    world.request("PATCH", path, edit, "application/json-patch+json")
    world.behind_proxy().interfere = change_it_before_the_second_patch
    assert (world.sync().sync, [change.verb for change in world.changes]) == ("Synced", ["repaired"])
    assert live_env(world) == env("A=1 B=$(A) A=2")
    world.deploy(deployment(replicas=0))
    assert live_env(world) is None
