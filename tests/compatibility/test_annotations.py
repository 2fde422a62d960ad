"""Every annotation and label that the first release reads still has its effect.

Most tests also have an object without it, named `plain`, to show that nothing else causes the effect.
"""

import pytest
import yaml

from tests.compatibility.interface import RELEASED
from tests.support.manifests import (
    account,
    annotated,
    config_map,
    container,
    deployment,
    job,
    mounted,
    pod,
    service,
    with_metadata,
)
from tests.support.waiting import eventually

READ = RELEASED["read"]
PLAIN = "plain"


def metadata_of(mark):
    key, _, value = mark.removeprefix("label ").partition("=")
    return {"labels" if mark.startswith("label ") else "annotations": {key: value}}


def marked(body, mark):
    ((field, added),) = metadata_of(mark).items()
    return with_metadata(body, **{field: body["metadata"].get(field, {}) | added})


def named(effect):
    """The marks that have this effect, by the name of the object that tries each."""
    return {f"{effect.lower()}-{number}": mark for number, mark in enumerate(READ[effect])}


def one_each(effect, build):
    return [marked(build(name), mark) for name, mark in named(effect).items()]


def failing(effect, has_effect):
    return [mark for name, mark in named(effect).items() if not has_effect(name)]


@pytest.fixture
def sync(world, product):
    def run(*objects, exit_code=0):
        world.commit(*objects)
        (status,) = product.json("sync", *world.source_flags(), exit_code=exit_code)["apps"]
        return status

    return run


@pytest.fixture
def render(world, product):
    def run(objects, **keys):
        world.commit(*objects)
        config = world.folder / "config.yaml"
        config.write_text(yaml.safe_dump({"apps": [{"repo": world.repo.url, **keys}]}))
        done = product.cli("render", "--config", config)
        assert done.returncode == 0, done.stderr
        return {body["metadata"]["name"]: body for body in yaml.safe_load_all(done.stdout)}

    return run


def test_opting_out_of_hashed_copies(render):
    users = [deployment(f"uses-{name}", config=name) for name in (PLAIN, *named("notHashed"))]
    workloads = one_each("notHashed", lambda name: deployment(f"is-{name}", config=PLAIN))
    rendered = render([config_map(PLAIN), *one_each("notHashed", config_map), *users, *workloads])
    assert mounted(rendered["uses-plain"]) != PLAIN
    assert failing("notHashed", lambda name: mounted(rendered[f"uses-{name}"]) == name) == []
    assert failing("notHashed", lambda name: mounted(rendered[f"is-{name}"]) == PLAIN) == []


def test_opting_out_of_variables_and_of_kustomize(render, render_tools):
    def build(name):
        return config_map(name, key="${COLOR}")

    objects = [
        build(PLAIN),
        *one_each("notSubstituted", build),
        *one_each("droppedByKustomizeSection", build),
    ]
    rendered = render(objects, vars={"COLOR": "purple"}, kustomize={"namespace": "shop"})
    assert rendered[PLAIN]["data"] == {"key": "purple"}
    assert failing("notSubstituted", lambda name: rendered[name]["data"] == {"key": "${COLOR}"}) == []
    assert failing("droppedByKustomizeSection", lambda name: name not in rendered) == []


def test_opting_out_of_pruning(world, sync):
    staying = [account(f"stays-{number}") for number in range(10)]  # so that the prune needs no approval
    sync(*staying, config_map(PLAIN), *one_each("notPruned", config_map))
    sync(*staying)
    assert world.get("ConfigMap", PLAIN) is None
    assert failing("notPruned", lambda name: world.get("ConfigMap", name)) == []


@pytest.mark.parametrize("mark", READ["pruneNeedsApproval"])
def test_asking_for_approval_of_a_prune(world, sync, mark):
    sync(account("stays"), marked(config_map(), mark))
    assert sync(account("stays"), exit_code=1)["sync"] == "Held"
    assert world.names("ConfigMap") == {"settings"}


def test_opting_out_of_writes(world, sync):
    def release(value):
        def build(name):
            return config_map(name, key=value)

        unmarked = map(build, (PLAIN, *named("pausedOnLiveObject")))
        return *unmarked, *one_each("createOnly", build), *one_each("ignored", build)

    def value_of(name):
        return (body := world.get("ConfigMap", name)) and body["data"]["key"]

    sync(*release("first"))
    for name, mark in named("pausedOnLiveObject").items():
        world.patch("ConfigMap", name, {"metadata": metadata_of(mark)})
    sync(*release("second"))
    assert value_of(PLAIN) == "second"
    assert failing("createOnly", lambda name: value_of(name) == "first") == []
    assert failing("pausedOnLiveObject", lambda name: value_of(name) == "first") == []
    assert failing("ignored", lambda name: value_of(name) is None) == []


def test_allowing_and_forbidding_replacement(world, product, sync):
    """A Service is replaced only with an annotation, and an immutable ConfigMap unless it has one."""

    def release(value, **spec):
        def immutable(name):
            return config_map(name, key=value) | {"immutable": True}

        allowed = immutable("allowed"), *one_each("replaced", lambda name: service(name, **spec))
        return allowed, (service(PLAIN, **spec), *one_each("neverReplaced", immutable))

    allowed, forbidden = release("first")
    sync(*allowed, *forbidden)
    uids = {name: world.uid("Service", name) for name in named("replaced")}
    changed_allowed, changed_forbidden = release("second", clusterIP="None")
    world.commit(*changed_allowed, *changed_forbidden)
    (diff,) = product.json("diff", *world.source_flags(), exit_code=2)["apps"]
    assert {error["object"].rpartition("/")[2] for error in diff["errors"]} == {
        PLAIN,
        *named("neverReplaced"),
    }
    sync(*changed_allowed, *forbidden)
    assert failing("replaced", lambda name: world.uid("Service", name) != uids[name]) == []


def test_keeping_live_fields(world, sync):
    def release(replicas, cpu):
        def build(name):
            body = deployment(name, replicas=replicas, paused=True)
            container(body)["resources"] = {"requests": {"cpu": cpu}}
            return body

        return build(PLAIN), *one_each("keepsLiveReplicas", build), *one_each("keepsLiveResources", build)

    def live(name):
        body = world.get("Deployment", name)
        return body["spec"]["replicas"], container(body)["resources"]["requests"]["cpu"]

    sync(*release(1, "1"))
    sync(*release(2, "2"))
    assert live(PLAIN) == (2, "2")
    assert failing("keepsLiveReplicas", lambda name: live(name) == (1, "2")) == []
    assert failing("keepsLiveResources", lambda name: live(name) == (2, "1")) == []


def test_changing_the_health_check(world, product):
    def build(name):
        return job(name, suspend=True)

    world.commit(build(PLAIN), *one_each("noHealthCheck", build), *one_each("waitsInQueue", build))
    daemon = product.daemon(*world.source_flags())
    daemon.reaches(sync="Synced", health="Progressing")
    health = {item["name"]: item["health"] for item in daemon.get(f"/api/v1/apps/{world.name}")["objects"]}
    assert health[PLAIN] == "Healthy"
    assert failing("noHealthCheck", lambda name: health[name] is None) == []
    assert failing("waitsInQueue", lambda name: health[name] == "Progressing") == []


def test_waves(world, sync):
    """Within one wave, a ConfigMap is written before a Service."""
    mark = world.mark()
    sync(config_map(PLAIN), service(), *one_each("laterWave", config_map))
    order = [name for _, _, name in world.writes(mark)]
    assert order.index(PLAIN) < order.index("web")
    assert failing("laterWave", lambda name: order.index(name) > order.index("web")) == []


def test_hooks_run_at_their_time(world, sync):
    hooks = named("hooks")

    def times_in_release(number):
        """The app's own objects are `first`, in wave 0, and `last`, in wave 1."""
        own = config_map("first", key=number), annotated(config_map("last", key=number), "wave", "1")
        mark = world.mark()
        status = sync(*own, *one_each("hooks", config_map), *one_each("notAHook", config_map))
        order = [name for verb, _, name in world.writes(mark) if verb != "delete"]

        def time_of(name):
            if name not in order:
                return "never"
            passed = sum(order.index(name) > order.index(other) for other in ("first", "last"))
            return ("before", "between", "after")[passed]

        assert status["sync"] == "Synced"
        return {name: time_of(name) for name in (*hooks, *named("notAHook"))}

    first, second = times_in_release("1"), times_in_release("2")
    assert {mark: [first[name], second[name]] for name, mark in hooks.items()} == READ["hooks"]
    assert failing("notAHook", lambda name: first[name] != "never" and second[name] == "never") == []


def test_hooks_are_deleted_after_success_or_before_their_next_run(world, sync):
    def hook(name):
        return annotated(config_map(name), "hook", "pre")

    kept = annotated(hook(PLAIN), "hook-delete", "failed")
    hooks = kept, *one_each("hookDeletedAfterSuccess", hook), *one_each("hookDeletedBeforeNextRun", hook)
    sync(*hooks, service(port=80))
    assert failing("hookDeletedAfterSuccess", lambda name: world.get("ConfigMap", name) is None) == []
    uids = {name: world.uid("ConfigMap", name) for name in (PLAIN, *named("hookDeletedBeforeNextRun"))}
    sync(*hooks, service(port=81))
    assert world.uid("ConfigMap", PLAIN) == uids[PLAIN]
    assert failing("hookDeletedBeforeNextRun", lambda name: world.uid("ConfigMap", name) != uids[name]) == []


@pytest.mark.parametrize("mark", [None, *READ["hookDeletedAfterFailure"]])
def test_a_failed_hook_starts_the_failure_hooks_and_may_be_deleted(world, sync, mark):
    crashing = annotated(pod("migrate", image="migrate:crash", restartPolicy="Never"), "hook", "pre")
    hooks = marked(crashing, mark) if mark else crashing, *one_each("hookRunsAfterFailure", config_map)
    world.create_namespace()
    eventually(lambda: world.get("ServiceAccount", "default"))
    assert sync(service(), *hooks, exit_code=1)["sync"] == "Failed"
    assert failing("hookRunsAfterFailure", lambda name: world.get("ConfigMap", name)) == []
    live = world.get("Pod", "migrate")
    assert (live is None or "deletionTimestamp" in live["metadata"]) == bool(mark)


@pytest.mark.parametrize("marks", READ["namedByTrace"], ids=lambda marks: marks[0])
def test_trace_names_other_tools(world, product, marks):
    body = config_map()
    for mark in marks:
        body = marked(body, mark)
    world.create(body)
    named_tools = product.json("trace", "configmap/settings", "-n", world.namespace, exit_code=1)["managedBy"]
    words = " ".join(named_tools).replace("/", " ").split()
    assert [mark for mark in marks if mark.partition("=")[2] not in words] == []
