"""A refresh token works once, so gitsync saves the next one for kubectl, or does not spend it."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from gitsync.cluster.auth.kubeconfig_edit import locked, with_tokens
from gitsync.cluster.connection import Connection
from tests.cluster.recording import REFUSED, id_token
from tests.support.manifests import encoded
from tests.support.waiting import eventually

EXPIRED = id_token("old", -60)


def login(bench, more=None):
    config = {
        "idp-issuer-url": f"{bench.server.url}/issuer/",
        "idp-certificate-authority-data": encoded(bench.root.pem),
        "client-id": "the cli",
        "client-secret": "s/e:cret",
        "id-token": EXPIRED,
        "refresh-token": "refresh-0",
    }
    return bench.config({"auth-provider": {"name": "oidc", "config": config | (more or {})}})


def stored(file):
    return yaml.safe_load(file.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_kubectl_can_go_on_after_gitsync_has_refreshed(bench):
    real = bench.write("dotfiles/config", f"# my clusters\n{yaml.safe_dump(login(bench))}")
    real.chmod(0o640)
    before, first = real.read_text(), bench.use("current-context: main\n")
    (link := bench.folder / "link").symlink_to(real)
    bench.patch.setenv("KUBECONFIG", f"{first}:{link}")
    locks = []
    bench.server.on_exchange = lambda: locks.append(Path(f"{link}.lock").exists())
    token = bench.server.id_token = id_token("brief", 9)  # too brief for kubectl to use

    assert bench.gitsync()["authorization"] == f"Bearer {token}"
    assert real.read_text() == before.replace(EXPIRED, f'"{token}"').replace("refresh-0", '"refresh-1"')
    assert (link.is_symlink(), real.stat().st_mode & 0o777, locks) == (True, 0o640, [True])
    assert (list(real.parent.iterdir()), list(bench.folder.glob("*.lock"))) == ([real], [])

    token = bench.server.id_token = id_token("renewed", 3600)
    assert bench.kubectl()["authorization"] == bench.gitsync()["authorization"] == f"Bearer {token}"
    assert (len(bench.server.exchanges), stored(real)["refresh-token"]) == (2, "refresh-2")


@pytest.mark.slow
@pytest.mark.parametrize("case", ["usual", "login in the form", "no secret", "no ID token", "spent", "no CA"])
def test_the_issuer_is_asked_as_kubectl_asks_it(bench, case):
    changes = {
        "no secret": {"client-secret": ""},
        "no ID token": {"id-token": ""},
        "spent": {"refresh-token": "refresh-spent"},
        "no CA": {"idp-certificate-authority-data": ""},
    }
    server, outcomes = bench.server, []
    server.login_in_form = case in ("login in the form", "no secret")
    for program in (bench.kubectl, bench.gitsync):
        server.refresh_token, server.exchanges = "refresh-0", []
        file = bench.use(login(bench, changes.get(case)))
        outcomes.append((program(), server.exchanges, stored(file)))
    assert outcomes[0] == outcomes[1]
    assert (outcomes[0][0] == REFUSED) == (case in ("spent", "no CA"))
    assert "refresh-spent" not in bench.last_refusal


@pytest.mark.parametrize("obstacle", ["config.lock exists", "busy"])
def test_a_token_that_could_not_be_saved_is_not_spent(bench, monkeypatch, obstacle):
    def refuse(*_):
        raise OSError(errno.EBUSY, "it is busy")  # as for a file that is mounted by itself

    monkeypatch.setattr("gitsync.cluster.auth.kubeconfig_edit.SECONDS_TO_WAIT_FOR_THE_LOCK", 0.1)
    file = bench.use(login(bench))
    {
        "config.lock exists": lambda: Path(f"{file}.lock").touch(0),
        "busy": lambda: monkeypatch.setattr(Path, "replace", refuse),
    }[obstacle]()
    before = sorted(file.parent.iterdir()), file.read_text()
    assert (bench.gitsync(), bench.server.exchanges) == (REFUSED, [])
    assert obstacle in bench.last_refusal
    assert (sorted(file.parent.iterdir()), file.read_text()) == before


def test_a_read_only_login_is_refreshed_in_memory(bench):
    file, bench.server.id_token = bench.use(login(bench)), id_token("renewed", 3600)
    file.chmod(0o400)
    assert bench.gitsync()["authorization"] == f"Bearer {bench.server.id_token}"
    assert stored(file)["refresh-token"] == "refresh-0"


def test_a_rotated_token_is_saved_even_if_no_id_token_came_with_it(bench):
    file, bench.server.id_token = bench.use(login(bench)), None
    assert (bench.gitsync(), stored(file)["refresh-token"]) == (REFUSED, "refresh-1")
    assert "no id_token" in bench.last_refusal


def test_two_connections_spend_one_token(bench):
    bench.use(login(bench))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.send("GET", "/version"), [Connection.open(), Connection.open()]))
    assert len(bench.server.exchanges) == 1


@pytest.mark.slow
def test_an_interrupted_command_still_saves_the_token(bench):
    file, released = bench.use(login(bench)), threading.Event()
    bench.server.on_exchange = lambda: released.wait(60)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, "-m", "gitsync", "status"], env=environment) as command:
        eventually(lambda: bench.server.exchanges)
        command.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            command.wait(0.5)
        released.set()
    assert (stored(file)["refresh-token"], list(file.parent.iterdir())) == ("refresh-1", [file])


def test_the_lock_of_a_killed_gitsync_is_taken_over(tmp_path):
    file, lock = tmp_path / "config", tmp_path / "config.lock"
    with locked(file):
        left = lock.read_bytes()
    lock.write_bytes(left)
    with locked(file):
        assert lock.exists()
    assert not lock.exists()


USERS = "users:\n- name: me\n  user:\n    auth-provider:\n      config:"
AS_JSON = {"users": [{"name": "me", "user": {"auth-provider": {"config": {"refresh-token": "r"}}}}]}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"{USERS}\n        refresh-token: r  # why\n", "  # why\n"),
        (f"{USERS}\n        id-token:\n        refresh-token: >-\n          r\n# end\n", "\n# end\n"),
        (f"# é\n{USERS} {{refresh-token: 'r'}}\n".replace("\n", "\r\n"), "# é\r\n"),
        (json.dumps(AS_JSON, indent="\t"), '\n\t\t\t"name": "me",\n'),
        (f"other: &a {{refresh-token: r}}\n{USERS} {{<<: *a}}\n", "other: &a {refresh-token: r}"),
        (f"{USERS} {{refresh-token: &r r}}\nother: *r\n", "other: r"),
    ],
)
def test_only_the_tokens_change_in_any_layout(text, kept):
    tokens = {"id-token": "a.b.c", "refresh-token": "1//new: #"}
    edited = with_tokens(text.encode(), "me", tokens).decode()
    (user,) = yaml.safe_load(edited.replace("\t", " "))["users"]
    assert (user["user"]["auth-provider"]["config"], kept in edited) == (tokens, True)
