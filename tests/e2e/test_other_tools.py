"""Annotations of Argo CD, Flux and Helm that change what a release does."""

import json

import pytest

from tests.support.charts import commit_chart, config_template, hook_template, synced
from tests.support.manifests import (
    account,
    annotated,
    config_map,
    crd,
    deployment,
    job,
    namespace,
    pvc,
    service,
    widget,
    with_metadata,
    with_status_fields,
)
from tests.support.sops import Key
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row

ARGO = "argocd.argoproj.io/"
MERGE = "kustomize.toolkit.fluxcd.io/ssa", "Merge"
SKIP_DRY_RUN = f"{ARGO}sync-options", "SkipDryRunOnMissingResource=true"


def in_wave(body, number):
    return annotated(body, f"{ARGO}sync-wave", str(number))


def argo_hook(body, phase="PreSync"):
    return annotated(body, f"{ARGO}hook", phase)


def diff(world, *flags):
    (app,) = json.loads(world.cli("diff", *world.source_flags(), *flags, "-o", "json").stdout)["apps"]
    return app


def actions(app):
    return {each["name"]: each["action"] for each in app["objects"]}


def test_merge_keeps_what_kubectl_added_and_still_repairs_what_git_declares(world):
    objects = annotated(config_map("merged"), *MERGE), config_map("plain")
    world.deploy(*objects)
    for name in ("merged", "plain"):
        world.patch("ConfigMap", name, {"data": {"added": "x", "key": "edited"}}, manager="kubectl-edit")
    world.deploy(*objects)
    assert world.get("ConfigMap", "plain")["data"] == {"key": "value"}
    assert world.get("ConfigMap", "merged")["data"] == {"key": "value", "added": "x"}
    world.deploy(annotated(config_map("merged", other="new"), *MERGE), config_map("plain"))
    assert world.get("ConfigMap", "merged")["data"] == {"other": "new", "added": "x"}


@pytest.mark.slow
def test_merge_keeps_added_keys_in_an_adoption_and_says_when_pods_cannot_see_them(world):
    world.create(config_map("adopted", key="value", added="x"), manager="kubectl-client-side-apply")
    names = "adopted", "hashed"
    objects = [
        each
        for name in names
        for each in (annotated(config_map(name), *MERGE), deployment(name, config=name))
    ]
    world.deploy(*objects)
    world.patch("ConfigMap", "hashed", {"data": {"added": "x"}}, manager="kubectl-edit")
    (warning,) = world.deploy(*objects).warnings
    assert (warning.file, "hashed copy" in warning.message) == ("configmap-hashed.yaml", True)
    assert [world.get("ConfigMap", name)["data"]["added"] for name in names] == ["x", "x"]
    assert set(actions(diff(world)).values()) <= {"match"}


def operator_and_resource(world):
    resource = in_wave(annotated(widget(world.group), *SKIP_DRY_RUN), 1)
    return argo_hook(job()), deployment("operator"), resource, in_wave(service(), 2)


def test_a_resource_waits_in_its_wave_for_the_kind_that_an_operator_makes(world):
    world.commit(*operator_and_resource(world))
    preview = diff(world)
    assert (preview["errors"], actions(preview)["one"]) == ([], "create")
    daemon = world.daemon()
    daemon.reaches(
        sync="Syncing", message=f"waiting for the cluster to serve the kind Widget in {world.group}/v1"
    )
    assert world.get("Deployment", "operator")
    assert world.get("Service", "web") is None
    world.create_for_now(crd(world.group))
    daemon.reaches(sync="Synced", health="Healthy", errors=[])
    assert world.get("Widget", "one")


@pytest.mark.slow
def test_a_kind_that_turns_out_to_be_cluster_wide_needs_no_second_approval_and_reruns_no_hook(world):
    world.commit(*operator_and_resource(world))
    held = world.sync(sync="manual").held
    world.cli("approve", world.name, "--id", held.id).check_returncode()
    eventually(lambda: "serve the kind" in (world.sync(sync="manual", timeout=1).message or ""))
    first_run, definition = world.uid("Job", "migrate"), crd(world.group)
    definition["spec"]["scope"] = "Cluster"
    world.create_for_now(definition)
    status = synced(world, sync="manual")
    assert (row(status, "Widget", "one").sync, world.uid("Job", "migrate")) == ("Synced", first_run)
    assert world.request("GET", f"/apis/{world.group}/v1/widgets/one")


@pytest.mark.slow
def test_a_kind_that_never_comes_fails_the_app_and_prunes_nothing(world):
    world.deploy(account("stays"), config_map())
    world.commit(account("stays"), argo_hook(annotated(widget(world.group), *SKIP_DRY_RUN), "Sync"))
    daemon = world.daemon(healthTimeout="1s")
    (error,) = daemon.reaches(sync="Failed")["errors"]
    assert "still has no kind Widget" in error["message"]
    assert world.get("ConfigMap", "settings")
    world.create_for_now(crd(world.group))
    daemon.reaches(sync="Synced", errors=[])
    assert (bool(world.get("Widget", "one")), world.get("ConfigMap", "settings")) == (True, None)


def test_an_argo_hook_of_any_kind_must_become_healthy(world):
    world.commit(argo_hook(deployment("database", image="database:missing")), service())
    (error,) = world.daemon(healthTimeout="1s").reaches(sync="Failed")["errors"]
    assert "did not become healthy" in error["message"]
    assert world.get("Service", "web") is None


@pytest.mark.slow
def test_an_argo_hook_that_was_healthy_is_not_waited_for_again(world):
    later = in_wave(argo_hook(job(suspend=True)), 1)
    world.commit(argo_hook(deployment("database")), later, service())
    daemon = world.daemon()
    daemon.reaches(message=f"waiting for the pre hook Job/{world.namespace}/migrate")
    world.kubectl("set", "image", "deployment/database", "app=database:missing")
    world.patch("Job", "migrate", {"spec": {"suspend": False}})
    daemon.reaches(sync="Synced")


@pytest.mark.slow
def test_argo_hooks_of_a_wave_start_together_and_the_next_wave_waits_for_them(world):
    """The claim stays Pending, as one does until a Pod uses it."""
    hooks = argo_hook(pvc("z-data")), argo_hook(job("a-fill")), in_wave(argo_hook(job("later")), 1)
    world.commit(*hooks, service())
    daemon = world.daemon()
    daemon.reaches(message=f"waiting for the pre hook PersistentVolumeClaim/{world.namespace}/z-data")
    assert world.names("Job") == {"a-fill"}


def test_helm_does_not_wait_for_a_custom_resource_that_is_a_hook(world, render_tools):
    world.create_for_now(with_status_fields(crd(world.group, status=True)))
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    commit_chart(world, annotated(widget(world.group), "helm.sh/hook", "pre-install"), config_map())
    assert world.sync(healthTimeout="1s").sync == "Synced"
    assert world.get("Widget", "one")


def test_a_helm_hook_that_leaves_the_chart_stays_until_the_uninstall(world, render_tools):
    hook = annotated(config_map("made-by-hook"), "helm.sh/hook", "pre-install,pre-upgrade")
    base = commit_chart(world, config_template("own", a="b"), hook, hook_template("migrate", "pre-install"))
    synced(world)
    commit_chart(world, config_template("own", a="b"))
    for flags in ((), ("--base", base)):
        assert actions(diff(world, *flags)) == {"made-by-hook": "keep", "migrate": "keep"}
    assert {each.object.rpartition("/")[2] for each in synced(world).kept} == {"made-by-hook", "migrate"}
    assert (world.names("ConfigMap"), world.names("Job")) == ({"own", "made-by-hook"}, {"migrate"})
    assert world.cli("uninstall", world.name, "--yes").returncode == 0
    assert world.names("ConfigMap") == set()


@pytest.mark.slow
def test_an_argo_hook_that_leaves_git_stays_and_our_own_is_pruned(world):
    world.deploy(account("stays"), argo_hook(config_map("argo")), annotated(config_map("own"), "hook", "pre"))
    world.deploy(account("stays"))
    assert world.names("ConfigMap") == {"argo"}


@pytest.mark.slow
def test_prune_last_waits_until_the_app_is_healthy(world):
    world.deploy(deployment(), annotated(service(), f"{ARGO}sync-options", "PruneLast=true"))
    world.commit(deployment(image="web:missing"))
    assert "The prune waits until the app is healthy." in diff(world)["notes"]
    assert world.sync().message.startswith("the prune waits for Deployment")
    assert world.get("Service", "web")
    world.deploy(deployment(image="web:2"))
    assert world.get("Service", "web") is None


@pytest.mark.slow
def test_an_operator_is_pruned_only_when_its_resource_of_a_later_wave_is_gone(world):
    world.create_for_now(crd(world.group))
    resource = with_metadata(in_wave(widget(world.group), 1), finalizers=["example.com/clean-up"])
    world.deploy(account("stays"), deployment("operator"), resource)
    world.commit(account("stays"))
    for _ in range(2):
        world.sync()
        assert world.get("Widget", "one")["metadata"]["deletionTimestamp"]
        assert world.get("Deployment", "operator")
    world.patch("Widget", "one", {"metadata": {"finalizers": None}})
    synced(world)
    assert world.get("Deployment", "operator") is None


@pytest.mark.slow
def test_an_uninstall_keeps_the_operator_and_its_settings_until_its_resource_is_gone(world):
    world.create_for_now(crd(world.group))
    resource = with_metadata(in_wave(widget(world.group), 1), finalizers=["example.com/clean-up"])
    world.deploy(deployment("operator", config="settings"), config_map(), resource)
    assert world.cli("uninstall", world.name, "--yes", "--timeout=1s").returncode == 1
    assert world.get("Deployment", "operator")
    world.patch("Widget", "one", {"metadata": {"finalizers": None}})
    assert world.cli("uninstall", world.name, "--yes").returncode == 0
    assert (world.names("Deployment"), world.names("ConfigMap")) == (set(), set())


@pytest.mark.slow
def test_ignore_healthcheck_leaves_an_object_out_of_the_apps_health(world):
    world.commit(annotated(deployment(image="web:missing"), f"{ARGO}ignore-healthcheck", "true"), service())
    world.daemon().reaches(sync="Synced", health="Healthy")


def test_the_status_both_diffs_and_check_give_the_same_warnings(world):
    base = world.commit(account("first"))
    replaced = annotated(config_map(key="${V:0:3}"), f"{ARGO}sync-options", "Replace=true")
    world.commit(account("first"), replaced)
    config = "--config", world.config(world.app(vars={"V": "banana"}))
    expected = [
        ("configmap-settings.yaml", 6, f"{ARGO}sync-options: Replace=true"),
        ("configmap-settings.yaml", 8, "${V:0:3} stays"),
    ]

    def summary(warnings):
        return [(each["file"], each["line"], " ".join(each["message"].split()[:2])) for each in warnings]

    def answer(*command):
        return json.loads(world.cli(*command, *config, "-o", "json").stdout)["apps"][0]

    assert summary(answer("check")["warnings"]) == expected
    for notes in (answer("diff")["notes"], answer("diff", "--base", base)["notes"]):
        for file, line, text in expected:
            assert any(note.startswith(f"Warning: {file}:{line}: ") and text in note for note in notes)
    assert summary(answer("sync")["warnings"]) == expected


@pytest.mark.slow
def test_a_daemon_keeps_a_warning_through_a_small_commit_and_limits_its_repeats(world):
    marked = [annotated(config_map(f"c{n}"), f"{ARGO}sync-options", "Validate=false") for n in range(12)]
    world.commit(*marked, service())
    daemon = world.daemon()
    first = daemon.reaches(sync="Synced")["warnings"]
    assert (len(first), sum("2 more" in each["message"] for each in first)) == (10, 1)
    sha = world.commit(*marked, service(port=81))
    daemon.poll()
    assert daemon.reaches(sync="Synced", revision=sha)["warnings"] == first


@pytest.mark.slow
def test_a_hook_that_is_cut_off_or_whose_namespace_leaves_is_pruned(world):
    other, stays = f"{world.name}-other", (account("a"), account("b"))
    world.deploy(*stays, namespace(other), with_metadata(argo_hook(job(), "PostSync"), namespace=other))
    world.commit(*stays)
    assert f"Namespace/{other}" in world.sync().held.objects

    world.commit(*stays, namespace(other), argo_hook(job("endless", suspend=True)))
    assert "waiting for the pre hook" in world.sync().message
    world.deploy(*stays, namespace(other))
    assert world.names("Job") == set()


@pytest.mark.slow
def test_a_hook_with_a_generated_name_runs_once_although_it_brings_a_cluster_wide_kind(world):
    hook = argo_hook(job(suspend=True))
    hook["metadata"]["generateName"] = hook["metadata"].pop("name")
    world.repo.commit(
        {"all.json": json.dumps(hook), "w.json": json.dumps(annotated(widget(world.group), *SKIP_DRY_RUN))}
    )
    waiting, definition = world.sync().message, crd(world.group)
    definition["spec"]["scope"] = "Cluster"
    world.create_for_now(definition)
    eventually(lambda: world.plane.api.has(f"/apis/{world.group}/v1/widgets"))
    assert (world.sync().message, len(world.names("Job"))) == (waiting, 1)


@pytest.mark.slow
def test_the_namespace_of_an_operator_stays_as_long_as_the_operator(world):
    world.create_for_now(crd(world.group))
    other = f"{world.name}-operator"
    resource = with_metadata(widget(world.group), finalizers=["example.com/clean-up"])
    world.deploy(
        namespace(other), with_metadata(in_wave(deployment("operator"), -1), namespace=other), resource
    )
    assert world.cli("uninstall", world.name, "--yes", "--timeout=1s").returncode == 1
    assert "deletionTimestamp" not in world.get("Namespace", other)["metadata"]
    world.patch("Widget", "one", {"metadata": {"finalizers": None}})


@pytest.mark.slow
def test_a_diff_masks_the_live_plaintext_of_an_object_that_stays_encrypted(world, render_tools):
    definition = crd(world.group)
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = (
        True
    )
    world.create_for_now(definition)
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    plain = widget(world.group, dsn="correct-horse", pin=482913)
    world.create(plain, manager="kustomize-controller")
    sealed = as_yaml(annotated(plain, "kustomize.toolkit.fluxcd.io/decrypt", "Disabled"))
    world.repo.commit({"a.yaml": Key(world.folder / "key").encrypt(sealed, "--encrypted-regex=^spec$")})
    shown = json.dumps(diff(world))
    assert ("spec.dsn" in shown, "correct-horse" in shown, "482913" in shown) == (True, False, False)
