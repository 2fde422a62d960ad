"""From a commit to the cluster."""

import json
import signal

import httpx

from tests.support.daemons import listening_url
from tests.support.manifests import (
    account,
    binding,
    config_map,
    container,
    crd,
    deployment,
    namespace,
    obj,
    pod,
    role,
    rule,
    service,
    widget,
    with_metadata,
)
from tests.support.replies import parse_reply
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row


def test_the_daemon_follows_every_commit_and_ends_cleanly_on_sigterm(world):
    first = world.commit(deployment(), service())
    process = world.spawn("run", *world.source_flags(), "--interval", "100ms", "--listen", "127.0.0.1:0")
    http = world.enter_context(httpx.Client(base_url=listening_url(process), trust_env=False))

    def status():
        return http.get(f"/api/v1/apps/{world.name}").json()

    eventually(lambda: status()["revision"] == first)
    second = world.commit(deployment(image="web:2"))
    eventually(
        lambda: (status()["revision"], status()["sync"], status()["health"]) == (second, "Synced", "Healthy")
    )

    assert container(world.get("Deployment", "web"))["image"] == "web:2"
    assert world.get("Service", "web") is None
    assert [(item["kind"], item["file"], item["line"]) for item in status()["objects"]] == [
        ("Deployment", "deployment-web.yaml", 1)
    ]
    (listed,) = http.get("/api/v1/apps").json()["apps"]
    assert (listed["name"], listed["target"], "objects" in listed) == (world.name, second, False)
    assert [http.get(path).status_code for path in ("/", "/healthz", "/readyz", "/api/v1/apps/no")] == [
        200,
        200,
        200,
        404,
    ]
    eventually(
        lambda: f"{world.name}: Synced at {second[:10]}: 1 updated, 1 pruned" in world.events("Synced")
    )

    process.send_signal(signal.SIGTERM)
    assert process.wait(10) == 0
    lines = [json.loads(line) for line in process.log.read_text().splitlines()]
    assert (world.name, f"Service/{world.namespace}/web") in [
        (line["app"], line["object"]) for line in lines if line.get("action") == "pruned"
    ]


def test_sigterm_does_not_wait_for_a_request_that_hangs(world):
    proxy = world.behind_proxy()
    proxy.interfere = lambda request: proxy.closed.wait() and None
    world.commit(config_map())
    process = world.fork("run", *world.source_flags(), "--listen", "127.0.0.1:0")
    eventually(lambda: any(request.path == "/api" for request in proxy.requests))
    process.send_signal(signal.SIGTERM)
    assert process.wait(10) == 0


def test_each_object_carries_its_owner_and_origin_but_its_pods_do_not(world):
    world.deploy(deployment())
    live = world.get("Deployment", "web")
    assert live["metadata"]["labels"] == {"gitsync.io/app": world.name}
    assert live["metadata"]["annotations"]["gitsync.io/owner"] == f"{world.state_namespace}/{world.name}"
    assert live["metadata"]["annotations"]["gitsync.io/origin"] == f"{world.repo.url}#deployment-web.yaml"
    assert "gitsync" not in json.dumps(live["spec"])


def test_a_second_sync_writes_nothing_but_what_holds_the_app(world):
    world.deploy(deployment(config="settings"), config_map(), service(), account("web"))
    mark = world.mark()
    assert world.sync().sync == "Synced"
    sent = [entry for entry in world.plane.audit.since(mark) if entry.verb not in ("get", "list")]
    assert {entry.name for entry in sent if entry.resource != "leases"} == {f"gitsync.{world.name}.status"}


def test_changing_one_image_is_one_write(world):
    others = [
        config_map(),
        service(),
        *(deployment(f"other-{n}", config="settings", replicas=0) for n in range(8)),
    ]
    world.deploy(deployment(config="settings"), *others)
    mark = world.mark()
    world.deploy(deployment(config="settings", image="web:2"), *others)
    assert world.writes(mark) == [("patch", "deployments", "web")]
    assert sum(entry.dry_run for entry in world.plane.audit.since(mark)) == 1


def test_a_commit_that_touches_no_input_reads_no_object_and_writes_none(world):
    world.repo.commit({"deploy/web.yaml": as_yaml(deployment())})
    daemon = world.daemon(path="deploy")
    daemon.reaches(sync="Synced", health="Healthy")
    mark = world.mark()
    sha = world.repo.commit({"src/main.py": "print()"})
    daemon.follow(sha, revision=sha)
    assert [entry for entry in world.plane.audit.since(mark) if entry.resource == "deployments"] == []


def test_an_object_without_a_namespace_lives_and_is_pruned_in_the_apps(world):
    elsewhere = f"{world.name}-other"
    world.create(config_map("plain"), namespace=elsewhere)
    placed = with_metadata(config_map("placed"), namespace=elsewhere)
    world.deploy(config_map("plain"), placed)
    assert (world.names("ConfigMap"), world.names("ConfigMap", elsewhere)) == ({"plain"}, {"plain", "placed"})
    world.deploy(placed)
    assert (world.names("ConfigMap"), world.names("ConfigMap", elsewhere)) == (set(), {"plain", "placed"})


def test_a_cluster_scoped_object_loses_the_namespace_that_it_names(world):
    status = world.deploy(with_metadata(role(world.name, kind="ClusterRole"), namespace="anywhere"))
    assert row(status, "ClusterRole", world.name).namespace == ""
    assert world.get("Namespace", world.namespace) is None


def test_one_pass_writes_in_order_of_need(world):
    subject = {"kind": "ServiceAccount", "name": "runner", "namespace": world.namespace}
    world.commit(
        widget(world.group),
        pod("bare", serviceAccountName="runner"),
        binding("read", "read", subject),
        role("read", rule("pods", "get")),
        account("runner"),
        crd(world.group),
        namespace(world.namespace),
    )
    mark = world.mark()
    assert world.sync().errors == []
    order = [resource for _, resource, _ in world.writes(mark)]
    stages = [set(order[:2]), set(order[2:4]), {order[4]}, set(order[5:])]
    assert stages == [
        {"namespaces", "customresourcedefinitions"},
        {"roles", "serviceaccounts"},
        {"rolebindings"},
        {"pods", "widgets"},
    ]


def test_files_as_people_save_them_reach_the_cluster_intact(world):
    text = "héllo 🚀 \u2028 \x85 \x7f \ufeff"
    listed = {"apiVersion": "v1", "kind": "List", "items": [config_map("listed", text=text)]}
    world.repo.commit(
        {
            "déploy 🚀/a b.YML": as_yaml(config_map("windows", text="x"))
            .replace("\n", "\r\n")
            .encode("utf-16"),
            "déploy 🚀/deep/list.json": json.dumps(listed),
            "déploy 🚀/values.yaml": "replicas: 3\n",
            "déploy 🚀/.github/ci.yaml": "on: push\n",
        }
    )
    status = world.sync(path="déploy 🚀")
    assert world.get("ConfigMap", "listed")["data"] == {"text": text}
    assert row(status, "ConfigMap", "windows").file == "déploy 🚀/a b.YML"
    assert [item.file.rstrip("/") for item in status.skipped] == [
        "déploy 🚀/.github",
        "déploy 🚀/values.yaml",
    ]


BAD_COMMITS = {
    "broken YAML": ("a: b\n c: d\n", 2, "YAML"),
    "declared twice": (as_yaml(config_map("other"), config_map("kept")), 8, "also declared at a.yaml:1"),
    "misspelt kind key": (as_yaml(config_map("x")).replace("kind:", "knd:"), 2, "kind"),
    "misspelt kind": (as_yaml(obj("v1", "ConfigMapp", "x")), 1, "kind: ConfigMap"),
    "misspelt group": (as_yaml(obj("app/v1", "Deployment", "x")), 1, "apiVersion: apps/v1"),
    "removed version": (as_yaml(obj("batch/v1beta1", "CronJob", "x")), 1, "apiVersion: batch/v1"),
    "missing namespace": (
        as_yaml(with_metadata(config_map("x"), namespace="nowhere")),
        1,
        "declare the Namespace",
    ),
    "unquoted number": (as_yaml(config_map("x", port=80)), 6, "in quotes"),
    "a path as a name": (as_yaml(config_map("kept/status")), 4, "a name cannot"),
    "too large": (as_yaml(config_map("x", blob="x" * 6_000_000)), 1, "--max-request-bytes"),
}


def test_a_bad_commit_changes_nothing_and_the_daemon_takes_the_next(world, subtests):
    good = {"a.yaml": as_yaml(config_map("kept")), "gone.yaml": as_yaml(config_map("gone"))}
    first = world.repo.replace(good)
    daemon = world.daemon()
    daemon.reaches(sync="Synced")
    mark = world.mark()
    for name, (text, line, expected) in BAD_COMMITS.items():
        with subtests.test(name):
            sha = world.repo.replace({"a.yaml": as_yaml(config_map("kept", new="value")), "b.yaml": text})
            (error,) = daemon.follow(sha, "Failed", revision=first)["errors"]
            assert (error["file"], error["line"]) == ("b.yaml", line)
            assert expected in f"{error['message']} {error['fix']}"
    assert world.writes(mark) == []
    daemon.follow(world.repo.replace(good | {"b.yaml": as_yaml(config_map("new"))}), errors=[])
    assert world.names("ConfigMap") == {"kept", "gone", "new"}


def test_a_path_that_disappears_deletes_nothing(world):
    world.repo.commit({"deploy/a.yaml": as_yaml(config_map())})
    world.sync(path="deploy")
    world.repo.replace({"deploys/a.yaml": as_yaml(config_map())})
    status = world.sync(path="deploy")
    assert (status.sync, status.errors[0].file) == ("Failed", "deploy")
    assert "deploys" in status.errors[0].fix
    assert world.names("ConfigMap") == {"settings"}


def test_a_first_commit_with_no_manifests_is_an_error_and_leaves_nothing_behind(world):
    world.repo.commit({"README.md": "hello"})
    assert "there are no manifests" in world.sync().errors[0].message
    assert [world.names(kind, world.state_namespace) for kind in ("ConfigMap", "Secret", "Lease")] == [
        set()
    ] * 3


def test_the_daemon_outlives_an_empty_repository_and_a_missing_ref(world):
    daemon = world.daemon(ref="release")
    assert daemon.reaches(sync="Failed")["errors"][0]["fix"]
    sha = world.commit(config_map())
    daemon.poll()
    eventually(lambda: "release" in daemon.status()["errors"][0]["message"])
    assert daemon.http.get("/healthz").status_code == 200
    world.repo.git("branch", "release")
    daemon.follow(sha, errors=[])


def test_the_daemon_outlives_an_unreachable_cluster(world):
    proxy = world.behind_proxy()
    proxy.interfere = lambda request: proxy.cut_connections()
    sha = world.commit(config_map())
    daemon = world.daemon()
    assert "cannot reach the cluster" in daemon.reaches(sync="Failed")["errors"][0]["message"]
    assert [daemon.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    proxy.interfere = lambda request: None
    daemon.reaches(sync="Synced", revision=sha, errors=[])
    eventually(lambda: daemon.http.get("/readyz").status_code == 200)


def test_an_inventory_of_many_chunks_keeps_small_changes_in_its_head(world):
    def commit(count, changed="no", moved=0):
        objects = [config_map("first", changed=changed), *(config_map(f"c{n}") for n in range(count))]
        lines = [json.dumps(body) for body in objects]
        lines.insert(len(lines) - moved, "")
        world.repo.replace({"all.json": "\n".join(lines)})

    def chunks():
        return {name for name in world.names("ConfigMap", world.state_namespace) if ".chunk." in name}

    def lines_of(status):
        return {item.name: item.line for item in status.objects}

    commit(510)
    assert world.sync().object_count == 511
    before, mark = chunks(), world.mark()
    commit(509, changed="yes")
    world.sync()
    assert world.sync().object_count == 510
    assert (len(before), chunks()) == (2, before)
    assert world.writes(mark) == [("patch", "configmaps", "first"), ("delete", "configmaps", "c509")]

    # The record holds each object's line, so this changes 200 entries.
    commit(509, changed="yes", moved=200)
    status = world.sync()
    assert (status.object_count, len(chunks() - before), len(chunks())) == (510, 2, 2)
    recorded = parse_reply(world.cli("status", world.name, "-o", "json").stdout)
    assert lines_of(recorded) == lines_of(status)

    commit(490, changed="yes")
    world.sync()
    assert (len(world.names("ConfigMap")), chunks()) == (491, set())
