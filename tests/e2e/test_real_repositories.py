"""Private, signed, templated and encrypted repositories, from the commit to the cluster."""

import base64
import hashlib
import hmac
import json
import os
import shutil
import subprocess
import threading

import pytest

from tests.support.git_servers import http_server, ssh_key, ssh_server
from tests.support.manifests import config_map, container, deployment, encoded, mounted, secret, service
from tests.support.repo import GitRepo
from tests.support.waiting import eventually
from tests.support.world import as_yaml, row

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("render_tools")]

TOKEN = "t0ken-that-must-not-leak"


def written(world, name, text):
    (world.folder / name).write_text(text)
    return str(world.folder / name)


def test_a_token_is_used_reread_and_never_shown(world):
    server = world.enter_context(http_server(world.folder, tls=True, login=f"*:{TOKEN}"))
    auth = {"tokenFile": written(world, "token", f"{TOKEN}-old\n"), "caFile": str(server.ca_file)}
    app = {"repo": server.url("repo"), "name": world.name, "namespace": world.namespace, "auth": auth}
    config = written(world, "apps.yaml", json.dumps({"defaults": {"interval": "100ms"}, "apps": [app]}))
    world.commit(config_map())
    process = world.spawn("run", "--config", config, "--listen=127.0.0.1:0", "--log-level=debug")
    eventually(lambda: '"level": "error"' in process.log.read_text())
    written(world, "token", TOKEN)
    eventually(lambda: world.get("Namespace", world.state_namespace) and world.events("Synced"))
    cached = [file.read_bytes().decode("latin-1") for file in world.cache_dir.rglob("*") if file.is_file()]
    assert TOKEN not in json.dumps([process.log.read_text(), world.state(), world.items("ConfigMap"), cached])


def test_credentials_in_the_url_reach_no_status_or_annotation(world):
    server = world.enter_context(http_server(world.folder, login=f"deploy:{TOKEN}"))
    status = world.deploy(config_map(), repo=server.url("repo", userinfo=f"deploy:{TOKEN}"))
    assert status.repo == server.url("repo")
    assert TOKEN not in json.dumps([status, world.state(), world.items("ConfigMap")])


def test_a_semver_range_over_ssh_follows_new_tags(world):
    server = world.enter_context(ssh_server(world.folder))
    auth = {"sshKeyFile": str(server.key_file), "knownHostsFile": str(server.known_hosts_file)}
    shas = {}
    for version in ("1.0.0", "1.1.0", "2.0.0"):
        shas[version] = world.commit(config_map(key=version))
    world.repo.git("tag", "v1.0.0", shas["1.0.0"])
    daemon = world.daemon(repo=server.url("repo"), auth=auth, ref="semver:^1")
    daemon.reaches(revision=shas["1.0.0"])
    for version in ("1.1.0", "2.0.0"):
        world.repo.git("tag", "--annotate", "--message=release", f"v{version}", shas[version])
    daemon.follow(shas["1.1.0"])
    assert world.get("ConfigMap", "settings")["data"] == {"key": "1.1.0"}


def test_an_unsigned_commit_is_refused_and_the_last_good_one_stays_enforced(world):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs Debian's openssh-client")
    signers = written(world, "signers", f"* {ssh_key(world.folder / 'key')}")
    world.commit(config_map(key="signed"))
    world.repo.git("-c", "gpg.format=ssh", "commit", "--amend", "--no-edit", f"-S{world.folder / 'key'}")
    daemon = world.daemon(verify={"sshSignersFile": signers})
    good = daemon.reaches(sync="Synced")["revision"]
    status = daemon.deploy(config_map(key="unsigned"), sync="Failed", revision=good)
    assert "is not signed" in status["errors"][0]["message"]
    world.delete("ConfigMap", "settings")
    assert eventually(lambda: world.get("ConfigMap", "settings"))["data"] == {"key": "signed"}


def test_a_webhook_polls_at_once_and_one_poll_serves_every_app(world):
    server = world.enter_context(http_server(world.folder))
    world.repo.git(
        "branch", "stable", world.repo.commit({f"{n}/a.yaml": as_yaml(config_map(n)) for n in "abc"})
    )
    refs = {"a": None, "b": "main", "c": "stable"}
    daemon = world.daemon(
        *(world.app(repo=server.url("repo"), name=n, path=n, ref=refs[n], interval="1h") for n in "abc"),
        env={"GITSYNC_WEBHOOK_SECRET": "shared with the forge"},
    )
    polled = {name: daemon.reaches(name, sync="Synced")["polledAt"] for name in "abc"}
    eventually(lambda: all('\\"lineage\\": [\\"' in json.dumps(item) for item in statuses(world, 3)))

    def push(key):
        body = json.dumps(
            {"ref": "refs/heads/main", "repository": {"clone_url": server.url("repo")}}
        ).encode()
        signature = f"sha256={hmac.new(key, body, hashlib.sha256).hexdigest()}"
        headers = {
            "X-GitHub-Event": "push",
            "X-Hub-Signature-256": signature,
            "Content-Type": "application/json",
        }
        return daemon.http.post("/webhook", content=body, headers=headers).status_code

    before = len(server.requests)
    assert (push(b"a guess"), push(b"shared with the forge")) == (401, 200)
    eventually(lambda: all(daemon.status(name)["polledAt"] != polled[name] for name in "abc"))
    # One asks for the default branch, and one for all named refs.
    assert sum("info/refs" in str(request) for request in server.requests[before:]) == 2
    sha = world.repo.commit({"a/a.yaml": as_yaml(config_map("a", key="pushed"))})
    push(b"shared with the forge")
    daemon.reaches("a", revision=sha)


def statuses(world, count):
    found = [
        item
        for item in world.items("ConfigMap", world.state_namespace)
        if item["metadata"]["name"].endswith(".status")
    ]
    assert len(found) == count
    return found


def test_a_remote_that_hangs_delays_no_other_repository(world):
    stuck = GitRepo(world.folder / "stuck")
    stuck.commit({"a.yaml": as_yaml(config_map("stuck"))})
    server, release = world.enter_context(http_server(world.folder)), threading.Event()
    world.callback(release.set)
    server.on_request = lambda *request: release.wait()
    daemon = world.daemon(world.app(name="stuck", repo=server.url("stuck")), world.app(interval="1h"))
    daemon.deploy(config_map())
    assert daemon.status("stuck")["sync"] == "Syncing"


def test_generated_config_is_frozen_under_its_own_name_and_collected(world):
    def commit(value):
        generator = [{"name": "settings", "literals": [f"key={value}<&>é"]}]
        kustomization = {"resources": ["../base"], "configMapGenerator": generator}
        base = {"base/web.yaml": as_yaml(deployment(config="settings", replicas=0, revisionHistoryLimit=0))}
        base["base/kustomization.yaml"] = "resources: [web.yaml]\n"
        world.repo.replace(base | {"prod/kustomization.yaml": as_yaml(kustomization)})
        status = world.sync(path="prod")
        assert (status.sync, row(status, "Deployment", "web").file) == ("Synced", "base/web.yaml")
        return mounted(world.get("Deployment", "web"))

    first = commit("one")
    assert (world.names("ConfigMap"), world.get("ConfigMap", first)["immutable"]) == ({first}, True)
    second = commit("two")
    assert world.names("ConfigMap") == {first, second}
    eventually(lambda: world.sync(path="prod", grace=0) and world.names("ConfigMap") == {second})


CHART = {
    "Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "templates/secret.yaml": as_yaml(secret(key="RANDOM", user="{{ .Values.user }}")).replace(
        "RANDOM", "{{ randAlphaNum 20 | quote }}"
    ),
    "templates/web.yaml": as_yaml(deployment(secret="password", image="web:{{ .Values.tag }}")),
    "templates/cluster.yaml": as_yaml(config_map(version="{{ .Capabilities.KubeVersion.Version }}")),
}


def test_a_charts_random_value_stays_put_across_commits_restarts_and_deletion(world):
    def commit(tag, user="first"):
        return world.repo.replace(CHART | {"values.yaml": f"tag: {tag}\nuser: {user}\n"})

    def copy():
        return world.get(
            "Secret", container(world.get("Deployment", "web"))["envFrom"][0]["secretRef"]["name"]
        )

    commit(1)
    status = world.sync()
    assert row(status, "Secret", "password").random_fields == ["data.key"]
    assert (
        world.get("ConfigMap", "settings")["data"]["version"]
        == world.request("GET", "/version")["gitVersion"]
    )
    password, mark = world.get("Secret", "password")["data"]["key"], world.mark()
    assert copy()["data"]["key"] == password

    daemon = world.daemon()
    daemon.follow(commit(2))
    assert world.writes(mark) == [("patch", "deployments", "web")]
    world.delete("Secret", "password")
    assert eventually(lambda: world.get("Secret", "password"))["data"]["key"] == password
    daemon.follow(commit(2, user="second"))
    assert copy()["data"] == {"key": password, "user": encoded("second")}
    assert base64.b64decode(password).decode() not in json.dumps(daemon.status()) + world.state()


def test_encrypting_the_same_value_again_restarts_nothing_and_no_key_applies_nothing(world, monkeypatch):
    key = world.folder / "age.key"
    subprocess.run(["age-keygen", "-o", key], check=True, capture_output=True)
    recipient = subprocess.check_output(["age-keygen", "-y", key], text=True).strip()

    def commit():
        plain = written(world, "plain.yaml", as_yaml(secret(key="a decrypted value")))
        ciphertext = subprocess.check_output(
            ["sops", f"--config={os.devnull}", "--encrypt", f"--age={recipient}", plain]
        )
        world.repo.replace({"secret.yaml": ciphertext, "web.yaml": as_yaml(deployment(secret="password"))})

    commit()
    mark = world.mark()
    assert ("no key" in world.sync().errors[0].message, world.writes(mark)) == (True, [])
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key))
    done = world.cli("sync", *world.source_flags())
    assert f"created Secret/{world.namespace}/password\n" in done.stdout
    assert world.get("Secret", "password")["data"] == {"key": encoded("a decrypted value")}
    commit()
    mark = world.mark()
    assert (world.sync().sync, world.writes(mark)) == ("Synced", [])
    shown = world.cli("render", *world.source_flags()).stdout
    assert ("key: '***'" in shown, encoded("a decrypted value") in shown) == (True, False)


def test_variables_come_from_the_config_and_the_cluster_and_follow_both(world):
    world.create(config_map("cluster", TAG="1", COUNT="9"))
    sha = world.repo.replace(
        {
            "web.yaml": as_yaml(deployment(image="web:${TAG}", replicas="${COUNT}")),
            "commit.yaml": as_yaml(config_map(at="${GITSYNC_COMMIT}")),
            "left-out.yaml": as_yaml(service()),
        }
    )
    keys = {
        "vars": {"COUNT": "2"},
        "varsFrom": [{"configMap": "cluster"}],
        "exclude": ["left-*"],
        "labels": {"team": "blue"},
    }
    daemon = world.daemon(**keys)
    daemon.reaches(sync="Synced")
    web = world.get("Deployment", "web")
    assert (container(web)["image"], web["spec"]["replicas"], web["metadata"]["labels"]["team"]) == (
        "web:1",
        2,
        "blue",
    )
    assert (world.get("ConfigMap", "settings")["data"], world.get("Service", "web")) == ({"at": sha}, None)
    world.patch("ConfigMap", "cluster", {"data": {"TAG": "2"}})
    daemon.poll()
    eventually(lambda: container(world.get("Deployment", "web"))["image"] == "web:2")
