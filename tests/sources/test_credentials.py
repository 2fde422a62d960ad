import logging
from urllib.parse import quote

import pytest

from gitsync.model.redact import REDACTOR
from gitsync.sources.repository import Repository
from tests.sources.helpers import commands_naming, contents, problem_of, script
from tests.support.git_servers import http_server

SECRET = "s3cr3t-t0ken"
AWKWARD = f"{SECRET} $(x)'\"\\n@:/%é"


@pytest.mark.parametrize(
    ("userinfo", "login"),
    [(f"deploy:{quote(AWKWARD, safe='')}", f"deploy:{AWKWARD}"), (SECRET, f"{SECRET}:")],
    ids=["password", "token"],
)
def test_credentials_reach_the_server_and_nothing_else(
    origin, server, cache_dir, tmp_path, user_config, caplog, monkeypatch, userinfo, login
):
    origin.commit({"a": "1"})
    caplog.set_level(logging.DEBUG)
    user_config.write_text(f"[credential]\nhelper = store --file {tmp_path}/stored\n")
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "trace"))
    commands = []
    server.on_request = lambda: commands.extend(commands_naming(server.server_port))
    server.login = login
    repository = Repository(server.url(userinfo=userinfo), cache_dir)

    assert contents(repository.snapshot(repository.resolve(None)).tree) == {"a": b"1"}

    written = [f"{path} {path.is_file() and path.read_bytes()}" for path in tmp_path.rglob("*")]
    assert "fetch" in caplog.text
    assert SECRET not in str([caplog.text, commands, written])
    assert not (tmp_path / "trace").exists()
    assert SECRET not in REDACTOR.text(f"said {login}")


@pytest.mark.parametrize("userinfo", [SECRET, f"deploy:{SECRET}", ""])
def test_refused_login_is_explained_without_a_prompt(server, cache_dir, tmp_path, monkeypatch, userinfo):
    askpass = script(tmp_path / "askpass", f"touch {tmp_path}/asked")
    monkeypatch.setenv("GIT_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    server.login = "someone:else"
    problem = problem_of(Repository(server.url(userinfo=userinfo), cache_dir).resolve, None)
    assert f"{server.url()} needs credentials" in problem.message
    assert SECRET not in str(problem)
    assert not problem.transient
    assert not (tmp_path / "asked").exists()


def test_plain_user_name_is_not_masked_in_other_messages(cache_dir):
    Repository(f"http://deploy:{SECRET}@127.0.0.1/r", cache_dir)
    assert REDACTOR.text(f"deploy {SECRET}") == "deploy ***"


@pytest.mark.parametrize("userinfo", ["", "deploy"])
def test_users_own_credential_helper_works(origin, server, cache_dir, tmp_path, monkeypatch, userinfo):
    sha = origin.commit({})
    helper = script(tmp_path / "helper", "echo username=deploy; echo password=$GIT_PASSWORD")
    monkeypatch.setenv("GIT_PASSWORD", SECRET)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "credential.helper")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", str(helper))
    server.login = f"deploy:{SECRET}"
    assert Repository(server.url(userinfo=userinfo), cache_dir).resolve(None) == sha


def test_credentials_do_not_follow_a_redirect_to_another_server(origin, server, cache_dir):
    origin.commit({})
    with http_server(server.root, login=f"deploy:{SECRET}") as other:
        server.redirect_to = other.origin
        problem = problem_of(Repository(server.url(userinfo=other.login), cache_dir).resolve, None)
    assert "needs credentials" in problem.message
    assert other.logins_seen == []


def test_private_ca_is_trusted_once_the_user_names_it(origin, cache_dir, tmp_path, monkeypatch):
    sha = origin.commit({})
    with http_server(tmp_path, tls=True) as server:
        repository = Repository(server.url(), cache_dir)
        assert "GIT_SSL_CAINFO" in problem_of(repository.resolve, None).fix
        monkeypatch.setenv("GIT_SSL_CAINFO", str(server.ca_file))
        assert repository.resolve(None) == sha
