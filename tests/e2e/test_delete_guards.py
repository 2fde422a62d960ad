"""Every way of deleting passes the same guards, and takes nothing along unseen."""

import socket

import pytest

from tests.e2e.test_tenants import grant
from tests.support.manifests import (
    account,
    annotated,
    config_map,
    crd,
    deployment,
    job,
    mounted,
    namespace,
    obj,
    owned_by,
    pod,
    pvc,
    secret,
    service,
    widget,
    with_metadata,
)
from tests.support.repo import GitRepo
from tests.support.waiting import eventually
from tests.support.world import as_yaml

ANCHOR = config_map("anchor")
HELM_HOOK = "helm.sh/hook"


def is_intact(world, kind, name, namespace=None):
    live = world.get(kind, name, namespace)
    return live is not None and "deletionTimestamp" not in live["metadata"]


def define_widgets(world, **options):
    definition = world.create(crd(world.group, **options))
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    return definition


@pytest.mark.parametrize(("key", "value"), [("hook", "post"), ("mode", "ignore"), (HELM_HOOK, "test")])
def test_removing_all_but_a_hook_or_an_ignored_object_is_held(world, key, value):
    last = annotated(config_map("last"), key, value)
    world.deploy(*(config_map(f"c{number}") for number in range(4)), last)
    world.commit(last)
    status = world.sync()
    assert (status.sync, status.held.reason) == ("Held", "it would delete everything in the app")
    assert {"c0", "c1", "c2", "c3"} <= world.names("ConfigMap")


def test_removing_all_but_the_namespace_is_held(world):
    world.deploy(namespace(world.namespace), service())
    world.commit(namespace(world.namespace))
    assert (world.sync().sync, world.names("Service")) == ("Held", {"web"})


def test_an_app_of_hooks_alone_replaces_them_without_approval(world):
    for name in ("first", "second"):
        world.deploy(annotated(config_map(name), "hook", "post"))
    assert world.names("ConfigMap") == {"second"}


def test_uninstall_keeps_a_crd_and_a_namespace_that_hold_other_peoples_objects(world):
    shared, own = f"{world.name}-shared", f"{world.name}-own"
    inside = with_metadata(deployment(), namespace=own), with_metadata(service(), namespace=own)
    world.deploy(crd(world.group), widget(world.group), namespace(shared), namespace(own), *inside, wait=True)
    world.create(widget(world.group, "theirs"))
    world.create(secret("theirs"), namespace=shared)

    listed = world.cli("uninstall", world.name).stdout
    deleted, kept = listed.split("This keeps 2 objects:")
    assert (f"Namespace/{own}" in deleted, "CustomResourceDefinition" in deleted) == (True, False)
    assert f"it holds Widget/{world.namespace}/theirs" in kept
    assert f"it holds Secret/{shared}/theirs" in kept

    world.cli("uninstall", world.name, "--yes", "--timeout", "0")
    assert (world.names("Widget"), is_intact(world, "Secret", "theirs", shared)) == ({"theirs"}, True)
    assert [is_intact(world, "Namespace", name) for name in (shared, own)] == [True, False]


def test_uninstall_lists_what_its_objects_own_and_keeps_the_owner_of_what_must_stay(world):
    world.deploy(deployment("db", kind="StatefulSet", replicas=0), config_map("parent"))
    world.create(owned_by(pvc(), world.get("StatefulSet", "db")))
    world.create(owned_by(annotated(secret(), "prune", "false"), world.get("ConfigMap", "parent")))
    done = world.cli("uninstall", world.name, "--yes")
    assert f"objects own:\n  PersistentVolumeClaim/{world.namespace}/data\n" in done.stdout
    assert (done.returncode, world.names("ConfigMap"), world.names("Secret")) == (0, {"parent"}, {"password"})


def test_a_held_prune_names_what_it_takes_along_and_an_approval_covers_no_more(world):
    home = f"{world.name}-other"
    world.deploy(ANCHOR, namespace(home))
    world.create(secret("first"), namespace=home)
    world.commit(ANCHOR)
    assert world.sync().held.reason.endswith(f"the prune also deletes Secret/{home}/first")
    world.cli("approve", world.name)
    world.create(secret("second"), namespace=home)
    assert f"Secret/{home}/second" in world.sync().held.reason
    assert is_intact(world, "Namespace", home)


def test_a_custom_object_that_owns_what_must_stay_is_neither_pruned_nor_made_anew_as_a_hook(world):
    hook = annotated(widget(world.group, "hook"), "hook", "pre")
    world.deploy(ANCHOR, crd(world.group), widget(world.group), hook)
    world.create(owned_by(annotated(secret(), "prune", "false"), world.get("Widget", "one")))
    world.create(owned_by(pvc(), world.get("Widget", "hook")))
    uid = world.uid("Widget", "hook")
    world.commit(ANCHOR, crd(world.group), hook)
    assert "may own a PersistentVolumeClaim" in world.sync().errors[0].message
    assert world.uid("Widget", "hook") == uid

    world.patch("Widget", "hook", {"status": {"phase": "Succeeded"}})  # so the claim was for that run
    (kept,) = world.sync(timeout=30).kept
    assert kept.reason == f"it owns Secret/{world.namespace}/password, which is marked to be kept"
    assert world.uid("Widget", "hook") != uid


def test_a_pod_that_is_a_hook_is_made_anew_though_it_has_a_claim_of_its_own(world):
    hook = annotated(pod("migrate", image="migrate:1", restartPolicy="Never"), "hook", "pre")
    world.deploy(config_map(key="1"), hook)
    first = world.get("Pod", "migrate")
    world.create(owned_by(pvc(), first))
    world.deploy(config_map(key="2"), hook)
    assert world.uid("Pod", "migrate") != first["metadata"]["uid"]


def test_an_owner_that_a_tenant_may_not_read_hides_no_claim(world):
    definition = define_widgets(world)
    world.create(account("deployer"))
    grant(
        world, {"kind": "ServiceAccount", "name": "deployer", "namespace": world.namespace}, world.namespace
    )
    as_tenant = {"serviceAccount": f"{world.namespace}/deployer"}
    world.deploy(ANCHOR, widget(world.group), **as_tenant)
    world.create(owned_by(pvc(), world.get("Widget", "one")))
    world.create(owned_by(config_map("bystander"), definition, controller=False))
    world.commit(ANCHOR)
    assert (world.sync(**as_tenant).sync, world.names("Widget")) == ("Held", {"one"})


def test_a_last_owners_mark_that_an_operator_copied_does_not_keep_an_object(world):
    define_widgets(world)
    world.deploy(ANCHOR, widget(world.group))
    world.create(annotated(owned_by(secret(), world.get("Widget", "one")), "owner", "elsewhere/app"))
    world.deploy(ANCHOR)
    assert world.names("Widget") == set()


@pytest.mark.parametrize("mark", ["prune=false", "paused=true"])
def test_a_hook_that_was_protected_in_the_cluster_is_not_made_anew(world, mark):
    hook = annotated(secret(), "hook", "pre")
    world.deploy(config_map(key="1"), hook)
    uid = world.uid("Secret", "password")
    world.kubectl("annotate", "secret/password", f"gitsync.io/{mark}")
    world.deploy(config_map(key="2"), hook)
    assert world.uid("Secret", "password") == uid


def test_a_paused_hook_job_makes_the_release_wait(world):
    hook = annotated(job(), "hook", "pre")
    world.deploy(config_map(key="1"), hook)
    uid = world.uid("Job", "migrate")
    world.kubectl("annotate", "job/migrate", "gitsync.io/paused=true")
    world.commit(config_map(key="2"), hook)
    assert ("gitsync.io/paused" in world.sync().message, world.uid("Job", "migrate")) == (True, uid)


@pytest.mark.parametrize("leaves", ["released", "ignored"])
def test_config_stays_while_a_custom_workload_with_no_pod_names_it_though_the_app_let_it_go(world, leaves):
    define_widgets(world)
    template = deployment(config="settings", secret="plain")["spec"]["template"]
    workload = annotated(widget(world.group, template=template), "prune", "false")
    world.deploy(ANCHOR, workload, config_map(), annotated(secret("plain"), "hash", "false"))
    copy = mounted(world.get("Widget", "one"))
    world.commit(ANCHOR, *[annotated(workload, "mode", "ignore")][: leaves == "ignored"])
    for _ in range(2):
        status = world.sync(grace=0)
        assert (copy in world.names("ConfigMap"), world.names("Secret")) == (True, {"plain"})
        assert status.old_copies[0].kept_by == [f"Widget/{world.namespace}/one"]
    world.delete("Widget", "one")
    world.commit(ANCHOR)
    world.sync(grace=0)
    assert (world.names("ConfigMap"), world.names("Secret")) == ({"anchor"}, set())


def test_plain_config_stays_while_a_released_workload_is_scaled_to_zero(world):
    idle = annotated(deployment(config="settings", replicas=0), "prune", "false")
    world.deploy(ANCHOR, idle, config_map(), hash=False)
    world.deploy(ANCHOR, hash=False)
    assert world.names("ConfigMap") == {"anchor", "settings"}


@pytest.mark.usefixtures("render_tools")
def test_nothing_is_deleted_for_the_sake_of_an_api_that_is_down(own_world):
    world, api = own_world, f"{own_world.group}/v1"
    define_widgets(world)
    guarded = "{{{{ if .Capabilities.APIVersions.Has {} }}}}\n{}{{{{ end }}}}".format
    questions = {"version": f'"{api}"', "computed": f'(print "{api}" "/Widget")', "kind": f'"{api}/Widget"'}
    charts = {name: GitRepo(world.folder / name) for name in questions}

    def commit_and_sync(name, files):
        charts[name].commit(files)
        return world.sync(name=name, repo=charts[name].url)

    for name, question in questions.items():
        files = {"Chart.yaml": "{apiVersion: v2, name: c, version: 0.1.0}"}
        files["templates/all.yaml"] = (
            as_yaml(config_map(name)) + "---\n" + guarded(question, as_yaml(service(name)))
        )
        assert commit_and_sync(name, files).sync == "Synced"
    home = f"{world.name}-other"
    world.deploy(ANCHOR, namespace(home))
    world.create(secret("theirs"), namespace=home)

    backend = {"service": {"namespace": "default", "name": "nothing"}, "insecureSkipTLSVerify": True}
    unmanaged = {"labels": {"kube-aggregator.kubernetes.io/automanaged": None}}
    world.patch("APIService", f"v1.{world.group}", {"metadata": unmanaged, "spec": backend})
    eventually(lambda: "widgets" not in world.plane.kubectl("api-resources", check=False).stdout)
    version, computed, kind = (commit_and_sync(name, {"README.md": "no change"}) for name in questions)
    assert (version.sync, version.kept, world.names("Service")) == ("Synced", [], set(questions))
    assert "an API is unavailable" in computed.kept[0].reason
    assert "that API is unavailable" in kind.errors[0].message

    # No approval covers what a Namespace holds while that cannot be seen.
    world.commit(ANCHOR)
    assert world.sync().sync == "Held"
    world.cli("approve", world.name)
    assert "cannot tell what would be deleted" in world.sync().objects[-1].message
    world.delete("APIService", f"v1.{world.group}")
    eventually(lambda: f"Secret/{home}/theirs" in world.sync().held.reason)
    assert is_intact(world, "Namespace", home)


def test_someone_elses_dead_conversion_webhook_blocks_neither_prune_nor_uninstall(world):
    world.delete_afterwards(define_widgets(world, versions=("v1", "v2")))
    world.create(widget(world.group))
    world.deploy(ANCHOR, secret())
    refusing = world.enter_context(socket.socket())
    refusing.bind(("127.0.0.1", 0))
    address = {"url": f"https://127.0.0.1:{refusing.getsockname()[1]}/"}
    conversion = {
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": address},
    }
    world.patch("CustomResourceDefinition", f"widgets.{world.group}", {"spec": {"conversion": conversion}})
    eventually(lambda: world.plane.api.request("GET", world.path("Widget").replace("/v1/", "/v2/"))[0] == 500)
    world.deploy(ANCHOR)
    assert (world.names("Secret"), world.cli("uninstall", world.name, "--yes").returncode) == (set(), 0)


@pytest.mark.usefixtures("render_tools")
def test_a_chart_sees_an_api_that_was_installed_just_before_its_commit(world):
    condition = f'{{{{ if .Capabilities.APIVersions.Has "{world.group}/v1" }}}}'
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: c, version: 0.1.0}",
        "templates/a.yaml": as_yaml(ANCHOR),
    }
    daemon = world.daemon()
    daemon.follow(world.repo.commit(chart))
    world.create(crd(world.group))
    eventually(lambda: world.plane.api.has(f"/apis/{world.group}/v1"))
    daemon.follow(world.repo.commit({"templates/b.yaml": f"{condition}\n{as_yaml(service())}{{{{ end }}}}"}))
    assert world.names("Service") == {"web"}


def test_a_secret_that_an_install_hook_made_comes_back_with_the_workload_that_needs_it(world):
    needed, spare = (annotated(secret(name), HELM_HOOK, "pre-install") for name in ("password", "spare"))
    migrate = annotated(job(), HELM_HOOK, "pre-install")
    objects = needed, spare, migrate, deployment(secret="password"), obj("v1", "ServiceAccount", "other")
    daemon = world.daemon()
    daemon.deploy(*objects, health="Healthy")
    ran = world.uid("Job", "migrate")

    def delete():
        for kind, name in (("Secret", "password"), ("Deployment", "web")):
            world.delete(kind, name)

    world.delete("Secret", "spare")
    delete()
    eventually(lambda: world.get("Secret", "password") and world.get("Deployment", "web"))
    daemon.close()
    delete()
    assert world.sync(wait=True, timeout=30).health == "Healthy"
    assert (world.names("Secret"), world.uid("Job", "migrate")) == ({"password"}, ran)


def test_a_needed_hook_of_an_adopted_release_comes_back_too(world):
    for body in (secret(), deployment(secret="password")):
        world.create(body)
    world.daemon().deploy(annotated(secret(), HELM_HOOK, "pre-install"), deployment(secret="password"))
    for kind, name in (("Secret", "password"), ("Deployment", "web")):
        world.delete(kind, name)
    eventually(lambda: world.get("Secret", "password") and world.get("Deployment", "web"))
