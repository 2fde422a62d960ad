"""Credentials that expire or fail during a long run are replaced with no restart."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.config import incluster_config

from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.model.problems import Failure
from tests.cluster.helpers import user_info, user_of
from tests.support.identities import Plugin, exec_credential, exec_user, token_of
from tests.support.waiting import eventually
from tests.support.world import edit_kubeconfig

LONG_AGO = "2000-01-01T00:00:00Z"
LEAKED = "k8s-aws-v1.aHR0cHM6Ly9zdHMuZXhhbXBsZS5jb20v"


def use(world, user):
    edit_kubeconfig(world, lambda config: config["users"][0].update(user=user))


def connect_with(world, user):
    use(world, user)
    return Cluster(Connection.open(world.kubeconfig))


def refusal_of(cluster):
    try:
        user_info(cluster)
    except Failure as failure:
        return str(failure)
    return ""


@pytest.mark.parametrize("source", ["files", "plugin"])
def test_an_expired_client_certificate_is_replaced(world, source):
    files = {"client-certificate": str(world.folder / "crt"), "client-key": str(world.folder / "key")}
    plugin = Plugin(world)

    def issue(user, seconds):
        certificate, key = world.plane.client_certificate(user, seconds)
        (world.folder / "crt").write_text(certificate)
        (world.folder / "key").write_text(key)
        plugin.gives(clientCertificateData=certificate, clientKeyData=key)

    issue("before", 2)
    cluster = connect_with(world, files if source == "files" else plugin.user)
    assert user_of(cluster) in ("before", None)  # a slow machine may have outlasted it already
    issue("after", 3600)
    eventually(lambda: user_of(cluster) == "after")


def test_a_plugin_is_run_again_when_its_token_expires(world):
    plugin = Plugin(world)
    plugin.gives(token=token_of(world, "limited"), expirationTimestamp=LONG_AGO)
    renewed = token_of(world, "gitsync")
    cluster = connect_with(world, plugin.user)
    assert user_of(cluster) == "limited"
    plugin.gives(token=renewed)
    eventually(lambda: user_of(cluster) == "gitsync")


def test_a_pods_rotated_token_is_read_again(world, monkeypatch):
    (file := world.folder / "token").write_text("expired")
    host, port = world.plane.url.removeprefix("https://").split(":")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(world.plane.ca_file))
    monkeypatch.setenv("KUBECONFIG", str(world.folder / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    cluster = Cluster(Connection.open())
    assert user_of(cluster) is None
    file.write_text(token_of(world, "gitsync"))
    eventually(lambda: user_of(cluster) == "gitsync")


def test_every_fault_of_a_plugin_is_told_with_no_secret_and_no_request(world, subtests):
    proxy = world.behind_proxy()
    good = exec_credential(token=LEAKED)
    secret = [{"name": "CLIENT_SECRET", "value": "hunter two"}]
    cases = {
        "cannot be started": exec_user("gitsync-no-such-plugin"),
        "brew install it": exec_user("gitsync-no-such-plugin", installHint="brew install it"),
        "printed no ExecCredential": exec_user("echo", f"token: {LEAKED}"),
        "neither a token nor": exec_user("echo", exec_credential(token="")),
        "another apiVersion": exec_user("echo", good.replace("/v1", "/v1beta1")),
        "status.expirationTimestamp": exec_user("echo", exec_credential(expirationTimestamp=LEAKED)),
        "certificate": exec_user("echo", exec_credential(clientCertificateData=LEAKED, clientKeyData=LEAKED)),
        "printed too much": exec_user("yes", LEAKED),
        "signal 9": exec_user("sh", "-c", "kill -9 $$"),
        "denied *** for ***": exec_user(
            "sh", "-c", f"echo '{good}'; echo denied {LEAKED} for $CLIENT_SECRET >&2; exit 1", env=secret
        ),
    }
    for cause, user in cases.items():
        with subtests.test(cause):
            told = refusal_of(connect_with(world, user))
            assert (cause in told, LEAKED in told, "hunter" in told) == (True, False, False), told
    assert proxy.requests == []


def test_a_plugin_that_fails_at_a_later_refresh_is_reported_and_run_again(world):
    plugin, token = Plugin(world), token_of(world, "limited")
    plugin.gives(token=token, expirationTimestamp=LONG_AGO)
    cluster = connect_with(world, plugin.user)
    assert user_of(cluster) == "limited"
    plugin.does("echo 'no route to the issuer' >&2; exit 1")
    assert "no route to the issuer" in eventually(lambda: refusal_of(cluster))
    plugin.gives(token=token)
    eventually(lambda: user_of(cluster) == "limited")


def test_a_plugin_that_hangs_is_killed_with_its_children_and_run_again(world, monkeypatch):
    monkeypatch.setattr("gitsync.cluster.auth.exec_plugin.TIMEOUT", 0.3)
    plugin, token = Plugin(world), token_of(world, "limited")
    os.mkfifo(pipe := world.folder / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held:
        plugin.does(f"echo 'waiting for a login' >&2; sleep 600 >{pipe} & wait")
        cluster = connect_with(world, plugin.user)
        assert "did not finish within 0.3s" in refusal_of(cluster)
        eventually(lambda: held.read() == b"")  # None while a process still holds the other end
    plugin.gives(token=token)
    eventually(lambda: user_of(cluster) == "limited")


def test_a_slow_plugin_holds_no_request_past_its_own_deadline(world):
    plugin = Plugin(world)
    os.mkfifo(pipe := world.folder / "pipe")
    plugin.does(f"cat {pipe}")
    cluster = connect_with(world, plugin.user)
    with pytest.raises(Failure, match="has not arrived yet"):
        cluster.request("GET", "/version", timeout=0.05)
    pipe.write_text(exec_credential(token=token_of(world, "limited")))
    assert user_of(cluster) == "limited"


def test_a_plugin_may_leave_a_helper_running(world):
    plugin = Plugin(world)
    os.mkfifo(pipe := world.folder / "pipe")
    plugin.does(f"cat {pipe} & echo '{exec_credential(token=token_of(world, 'limited'))}'")
    world.callback(pipe.write_text, "")
    assert user_of(connect_with(world, plugin.user)) == "limited"


def test_a_token_is_used_until_it_expires_while_its_renewal_fails(world, monkeypatch, caplog):
    monkeypatch.setattr("gitsync.cluster.auth.credential_cache.renewal_delay", lambda credential: 0)
    plugin, expiry = Plugin(world), datetime.now(UTC) + timedelta(hours=1)
    plugin.gives(token=token_of(world, "limited"), expirationTimestamp=expiry.isoformat())
    cluster = connect_with(world, plugin.user)
    seen = {user_of(cluster)}
    plugin.does("echo 'no route to the issuer' >&2; exit 1")
    eventually(lambda: seen.add(user_of(cluster)) or "no route to the issuer" in caplog.text)
    assert seen | {user_of(cluster)} == {"limited"}


def test_a_token_file_that_is_missing_or_empty_is_reported_until_it_is_back(world):
    file, token, proxy = world.folder / "token", token_of(world, "limited"), world.behind_proxy()
    cluster = connect_with(world, {"tokenFile": str(file)})
    assert f"{file}: No such file" in refusal_of(cluster)
    file.write_text("\n")
    eventually(lambda: f"{file} is empty" in refusal_of(cluster))
    assert proxy.requests == []
    file.write_text(f"{token}\n")
    eventually(lambda: user_of(cluster) == "limited")
