"""A kubeconfig leads gitsync to the same cluster, and makes it the same user, as it does kubectl."""

import json
import os
import socket
import subprocess
from contextlib import closing

import pytest
import yaml

from gitsync.cluster.auth.kubeconfig import load_context
from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.cluster.target import Target
from gitsync.config import AppSpec, Settings
from gitsync.model.problems import Failure
from gitsync.sandbox.programs import ensure_programs
from tests.cluster.helpers import REVIEW, REVIEW_PATH, user_info, user_of
from tests.support.identities import (
    exec_credential,
    exec_user,
    python_plugin,
    token_of,
)
from tests.support.manifests import account, config_map, encoded
from tests.support.waiting import eventually

ECHO_CLUSTER = """
import json, os, sys
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
cluster = info["spec"]["cluster"]
assert "certificate-authority" not in cluster and cluster["certificate-authority-data"]
assert (cluster["server"], info["spec"]["interactive"]) == (os.environ["SERVER"], False)
print(json.dumps(info | {"status": {"token": cluster["config"]["token"]}}))
"""


def kubeconfig(current=None, **sections):
    """Each section is a map from names to entries."""
    listed = {
        section: [{"name": name, section[:-1]: entry} for name, entry in entries.items()]
        for section, entries in sections.items()
    }
    selection = {} if current is None else {"current-context": current}
    return {"apiVersion": "v1", "kind": "Config"} | listed | selection


class Files:
    """Writes kubeconfigs, each in a folder of its own, and asks both programs who they are."""

    def __init__(self, world, monkeypatch):
        self.world = world
        self.monkeypatch = monkeypatch
        self.here = {"server": world.plane.url, "certificate-authority": str(world.plane.ca_file)}
        closed = world.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.closed_address = f"127.0.0.1:{closed.getsockname()[1]}"
        self.elsewhere = self.here | {"server": f"https://{self.closed_address}"}
        self.strong, self.weak = ({"token": token_of(world, user)} for user in ("gitsync", "limited"))
        monkeypatch.chdir(world.folder)
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def whole(self, user, cluster=None, name="main"):
        contexts = {name: {"cluster": name, "user": name}}
        return kubeconfig(name, contexts=contexts, clusters={name: cluster or self.here}, users={name: user})

    def write(self, name, content):
        (path := self.world.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def use(self, *configs):
        paths = (self.write(f"{number}/config", config) for number, config in enumerate(configs))
        self.monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    def for_kubectl(self):
        command = [ensure_programs() / "kubectl", "create", "--raw", REVIEW_PATH, "-f", "review.json"]
        self.write("review.json", json.dumps(REVIEW))
        environment = os.environ | {"HOME": str(self.world.folder)}
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
        return json.loads(done.stdout)["status"]["userInfo"] if done.returncode == 0 else None

    def for_gitsync(self):
        with closing(Connection.open()) as connection:
            return user_info(Cluster(connection))


@pytest.fixture
def files(world, monkeypatch):
    return Files(world, monkeypatch)


def test_the_first_file_names_the_cluster_that_is_deployed_to(world, files):
    files.use(files.whole(files.strong, name="a"), files.whole(files.strong, files.elsewhere, name="b"))
    world.commit(config_map())
    done = world.cli("sync", *world.source_flags(), env={"KUBECONFIG": os.environ["KUBECONFIG"]})
    assert (done.returncode, done.stderr, world.names("ConfigMap")) == (0, "", {"settings"})


def test_gitsync_is_the_user_that_kubectl_is(world, files, subtests):
    whole, strong, weak = files.whole, files.strong, files.weak
    certificate, key = world.plane.client_certificate("certified", 3600)
    certified = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    files.write("1/token", f"{weak['token']}\n")
    files.write("credential", exec_credential(**weak))
    files.write("1/bin.sh", "#!/bin/sh\ncat credential\n").chmod(0o700)
    strong_plugin = exec_user("echo", exec_credential(**strong))
    both = exec_credential(clientCertificateData=certificate, clientKeyData=key, **weak)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": weak}
    echo = python_plugin(
        ECHO_CLUSTER, provideClusterInfo=True, env=[{"name": "SERVER", "value": world.plane.url}]
    )
    another = {"as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"]}
    another |= {"as-user-extra": {"example.com/scope 100%": ["read", "write"]}}
    world.create(account("robot"))
    oidc = {"idp-issuer-url": files.elsewhere["server"], "client-id": "gitsync"}
    oidc |= {"id-token": world.kubectl("create", "token", "robot").strip()}
    no_user = whole(strong) | {"users": None}
    cases = {
        "the first current-context wins": ("limited", whole(weak, name="a"), whole(strong, name="b")),
        "an empty current-context is none": ("limited", kubeconfig(""), whole(weak), kubeconfig("")),
        "an empty file is passed over": ("limited", "", whole(weak)),
        "entries are not mixed": ("limited", whole(weak), whole(strong | another, files.elsewhere)),
        "a name like a date": ("limited", yaml.safe_dump(whole(weak, name="2026-01-01")).replace("'", "")),
        "JSON with tabs": ("limited", json.dumps(whole(weak), indent="\t")),
        "a path starts at its own file": ("limited", no_user, whole({"tokenFile": "token"})),
        "a plugin runs in the caller's folder": ("limited", no_user, whole(exec_user("./bin.sh"))),
        "a token file beats a token": ("limited", no_user, whole(strong | {"tokenFile": "token"})),
        "a token stands in for its file": ("limited", whole(weak | {"tokenFile": "missing"})),
        "a token beats a plugin": ("limited", whole(weak | strong_plugin)),
        "a certificate beats a plugin": ("certified", whole(certified | exec_user("false"))),
        "a plugin's certificate beside its token": ("certified", whole(exec_user("echo", both))),
        "a plugin is told of the cluster": ("limited", whole(echo, files.here | {"extensions": [extension]})),
        "empty fields are absent": (
            "limited",
            whole(
                {"token": "", "as": "", "as-groups": None} | exec_user("echo", exec_credential(**weak)),
                files.here | {"certificate-authority-data": ""},
            ),
        ),
        "an auth-provider": (
            f"system:serviceaccount:{world.namespace}:robot",
            whole({"auth-provider": {"name": "oidc", "config": oidc}}),
        ),
        "another user": ("zoë", whole(strong | another)),
    }
    for name, (expected, *configs) in cases.items():
        with subtests.test(name):
            files.use(*configs)
            theirs = files.for_kubectl()
            assert (theirs["username"], files.for_gitsync()) == (expected, theirs)


def test_user_need_not_be_defined_for_a_server_without_tls(tmp_path):
    contexts = {"proxy": {"cluster": "proxy", "user": "default"}}
    config = kubeconfig("proxy", contexts=contexts, clusters={"proxy": {"server": "http://127.0.0.1:8001"}})
    (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
    assert not load_context(file, None).user.has_credential


def test_what_kubectl_refuses_is_refused_with_its_cause(files, subtests, monkeypatch):
    whole, strong, here = files.whole, files.strong, files.here
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    twice = whole(strong)
    cases = {
        "without `as`": whole(strong | {"as-groups": ["system:masters"]}),
        "cannot impersonate": whole(files.weak | {"as": "admin"}),
        "no user named main": whole(strong) | {"users": []},
        "two users named main": twice | {"users": twice["users"] * 2},
        "insecure-skip-tls-verify: ": whole(strong, here | {"insecure-skip-tls-verify": "false"}),
        "both a certificate authority": whole(strong, here | {"insecure-skip-tls-verify": True}),
        "both a token and": whole(strong | {"username": "me", "password": "leaked-password"}),
        "cannot reach": whole(strong, here | {"proxy-url": f"http://{files.closed_address}"}),
        "no auth-provider named azure": whole({"auth-provider": {"name": "azure", "config": {}}}),
        "needs a terminal": whole(exec_user("echo", exec_credential(**strong), interactiveMode="Always")),
        "has no token": whole({"tokenfile": "misspelt"}),
        "characters": whole({"token": "leaked-password\nmore"}),
    }
    for cause, config in cases.items():
        with subtests.test(cause):
            files.use(config)
            with pytest.raises(Failure, match=cause) as refusal:
                files.for_gitsync()
            assert (files.for_kubectl(), "leaked-password" in str(refusal.value)) == (None, False)


def test_no_default_stands_in_for_a_missing_server_or_context(files, monkeypatch):
    files.use(files.whole(files.strong, {"insecure-skip-tls-verify": True}))
    with pytest.raises(Failure, match="has no server"):
        Connection.open()
    monkeypatch.setenv("KUBECONFIG", str(files.world.folder / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", files.closed_address.partition(":")[2])
    with pytest.raises(Failure, match="no kubeconfig at"):
        Connection.open(context="staging")


def test_a_server_on_loopback_is_not_reached_through_the_environments_proxy(files, monkeypatch):
    files.use(files.whole(files.weak))
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://{files.closed_address}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert files.for_gitsync() == files.for_kubectl()


def test_new_credentials_come_from_the_same_context_whatever_is_current_now(files):
    def both(current, user):
        contexts = {name: {"cluster": "one", "user": name} for name in ("mine", "admin")}
        users = {"mine": user, "admin": files.strong}
        return kubeconfig(current, contexts=contexts, clusters={"one": files.here}, users=users)

    files.use(both("mine", {"token": "an-old-token"}))
    cluster = Cluster(Connection.open())
    files.use(both("admin", files.weak))
    assert eventually(lambda: user_of(cluster)) == "limited"


def test_new_credentials_never_drop_the_user_to_act_as(files):
    files.use(files.whole({"token": "an-old-token", "as": "limited"}))
    cluster = Cluster(Connection.open())
    files.use(files.whole(files.strong))
    with pytest.raises(Failure, match="now names another"):
        user_info(cluster)


def test_a_replaced_authority_is_trusted(world, files):
    authority = files.write("ca.crt", world.plane.client_certificate("unrelated", 3600)[0])
    files.use(files.whole(files.weak, files.here | {"certificate-authority": str(authority)}))
    cluster = Cluster(Connection.open())
    authority.write_text(world.plane.ca_file.read_text())
    assert [user_of(cluster), user_of(cluster)] == [None, "limited"]


def test_an_apps_account_keeps_no_uid_or_group_of_the_user_to_act_as(world, files):
    files.use(files.whole(files.strong | {"as": "someone", "as-groups": ["system:masters"], "as-uid": "7"}))
    app = AppSpec.model_validate(world.app(serviceAccount=f"{world.namespace}/deployer"))
    with closing(Connection.open()) as connection:
        seen = user_info(Target.of(Cluster(connection), app, Settings(world.state_namespace)).cluster)
    assert (seen["username"].split(":")[-1], "uid" in seen) == ("deployer", False)
    assert "system:masters" not in seen["groups"]
