"""An address, ref, login, redirect, proxy or CA that works with git gives gitsync the same commit."""

import os
import subprocess

import pytest

from gitsync.model.redact import REDACTOR
from gitsync.sources.remote import Remote
from gitsync.sources.repository import Repository
from tests.sources.helpers import problem_of, script, written
from tests.support.forward_proxies import ForwardProxy
from tests.support.git_servers import http_server, private_ca
from tests.support.repo import GitRepo

ORGANIZATION = "a-long-organization-name"


@pytest.fixture
def agree(tmp_path, cache_dir, subtests):
    scratch = GitRepo(tmp_path / "scratch")

    def check(name, url, ref=None, **variables):
        with subtests.test(name), pytest.MonkeyPatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(variable, str(value))
            command = ["git", "-C", scratch.path, "fetch", "--quiet", "--", url, ref or "HEAD"]
            subprocess.run(command, env=os.environ | {"GIT_TERMINAL_PROMPT": "0"}, check=True)
            repository = Repository(url, cache_dir)
            commit = repository.snapshot(repository.resolve(ref)).commit
            assert commit.sha == scratch.git("rev-parse", "FETCH_HEAD^{commit}")

    return check


@pytest.mark.slow
def test_addresses(origin, server, tmp_path, user_config, agree):
    origin.commit({})
    GitRepo(spaced := tmp_path / "my répo").commit({"a": "1"})
    origin.git("clone", "--quiet", "--bare", ".", "../bare.git")
    origin.git("worktree", "add", "--quiet", "../linked")
    origin.git("bundle", "create", "--quiet", "../all.bundle", "HEAD", "main")
    path = origin.url
    for url in (f"{path}/", f"{path}/.git", f"file://{path}", f"file://localhost{path}", f"{server.url()}/"):
        agree(url, url)
    for name in ("bare", "linked", "all.bundle"):
        agree(name, str(tmp_path / name))
    agree("escaped", spaced.as_uri())
    # In place of ssh, this runs the command here.
    ssh = script(tmp_path / "ssh", 'for last; do :; done; exec sh -c "$last"')
    for start in (
        "host:",
        "me@host:",
        "me@[::1]:",
        "[::1]:",
        "[me@host:2222]:",
        "ssh://me@[::1]:22",
        "ssh://host",
        "git+ssh://me@host",
    ):
        agree(start, start + path, GIT_SSH=ssh)
    agree("home", "ssh://host/~/origin", GIT_SSH=ssh, HOME=tmp_path)
    user_config.write_text(f'[url "{server.origin}/"]\ninsteadOf = work:\n')
    agree("insteadOf", "work:origin")


def test_refs(origin, agree):
    origin.commit({})
    origin.git("tag", "-a", "-m", "annotated", "v1")
    origin.git("branch", "a+b@c#é")
    origin.git("update-ref", "refs/pull/7/head", "HEAD")
    origin.commit({"a": "1"})
    origin.git("branch", "v1")
    for ref in ("tags/v1", "heads/v1", "a+b@c#é", "pull/7/head"):
        agree(ref, origin.url, ref)


@pytest.mark.slow
def test_logins_and_redirects(origin, server, tmp_path, user_config, agree):
    origin.commit({})
    for userinfo, server.login in (
        (":token", ":token"),
        ("token:", "token:"),
        ("a%40b.test:p%2Fw+", "a@b.test:p/w+"),
    ):
        agree(userinfo, server.url(userinfo=userinfo))
    server.login = "me:pw"
    written(tmp_path / ".netrc", "machine 127.0.0.1 login me password pw\n")
    agree(".netrc", server.url(), HOME=tmp_path)
    written(tmp_path / "stored", f"{server.url(userinfo='me:pw')}\n")
    user_config.write_text(f"[credential]\nuseHttpPath = true\nhelper = store --file {tmp_path}/stored\n")
    agree("a helper by path", server.url(userinfo="me"))
    with http_server(tmp_path) as moved:
        moved.redirect_to = server.origin
        agree("a helper after a redirect", moved.url())
    server.login = "Bearer abc"
    user_config.write_text(f'[http "{server.origin}"]\nextraHeader = Authorization: Bearer abc\n')
    agree("extraHeader", server.url())


@pytest.mark.slow
def test_proxies_and_authorities(origin, tmp_path, user_config, monkeypatch, agree):
    origin.commit({})
    monkeypatch.delenv("no_proxy")
    for name in ("NO_PROXY", "GIT_SSL_CAINFO"):
        monkeypatch.delenv(name, raising=False)
    with http_server(tmp_path, tls=True) as server, ForwardProxy(server.server_port) as proxy:
        agree("GIT_SSL_NO_VERIFY", server.url(), GIT_SSL_NO_VERIFY=1)
        user_config.write_text(
            f'[http "{server.origin}"]\nsslCAInfo = {server.ca_file}\nproxyAuthMethod = basic\n'
        )
        for variable, scheme in (
            ("HTTPS_PROXY", ""),
            ("https_proxy", "http://"),
            ("ALL_PROXY", "socks5h://"),
        ):
            agree(variable, server.url(), **{variable: f"{scheme}me:p%40ss@{proxy.address}"})
        assert {passage.login for passage in proxy.passages} == {"me:p@ss"}
        with ForwardProxy(server.server_port, private_ca(tmp_path)) as secure:
            trusted = {"GIT_PROXY_SSL_CAINFO": tmp_path / "ca.pem"}
            agree("a proxy with TLS", server.url(), https_proxy=f"https://{secure.address}", **trusted)


@pytest.mark.parametrize("entry", ["127.0.0.1:{port}", "a.test, *", "127.0.0.0/8", "127.0.0.1:1"])
def test_no_proxy_is_read_as_for_every_other_request(origin, server, cache_dir, monkeypatch, entry):
    sha = origin.commit({})
    with ForwardProxy(server.server_port) as proxy:
        monkeypatch.setenv("http_proxy", f"socks5://{proxy.address}")
        monkeypatch.setenv("no_proxy", "other.test")
        monkeypatch.setenv("NO_PROXY", entry.format(port=server.server_port))
        assert Repository(server.url(), cache_dir).resolve(None) == sha
    assert bool(proxy.passages) == (entry == "127.0.0.1:1")


def test_the_token_is_sent_although_the_address_names_a_long_organization(server, cache_dir, monkeypatch):
    path = f"{ORGANIZATION}/shop/_git/deploy"
    sha = GitRepo(server.root / path).commit({})
    monkeypatch.setenv("GITSYNC_GIT_TOKEN", "the-real-token")
    server.login = f"{ORGANIZATION}:the-real-token"
    assert Repository(server.url(path, userinfo=ORGANIZATION), cache_dir).resolve(None) == sha
    assert REDACTOR.text(server.url(path)) == server.url(path)


@pytest.mark.parametrize(
    ("user", "rest", "is_secret"),
    [
        (ORGANIZATION.title(), f"dev.azure.com/{ORGANIZATION}/shop/_git/deploy", False),
        (ORGANIZATION, f"{ORGANIZATION}.visualstudio.com/shop/_git/deploy", False),
        ("first-name-last-name", "bitbucket.org/team/deploy.git", False),
        ("first.last%40example.com", "git.example/deploy.git", False),
        ("7q2xkq4w5zj3mnb6vc7q2xkq4w5zj3mnb6vc", "dev.azure.com/team/shop/_git/deploy", True),
    ],
)
def test_a_long_user_in_an_address_is_a_token_unless_it_is_plainly_a_name(user, rest, is_secret):
    remote = Remote(f"https://{user}@{rest}")
    assert (remote.url_holds_secret, REDACTOR.text(user) != user) == (is_secret, is_secret)


class WholeAddress(str):
    """The server adds no path to it."""

    def __add__(self, path):
        return str(self)


def test_a_redirect_to_a_sign_in_page_is_a_refused_login(server, cache_dir, tmp_path):
    with http_server(tmp_path) as page:
        page.status, server.redirect_to = 203, WholeAddress(f"{page.origin}/_signin?realm=git")
        problem = problem_of(Repository(server.url(), cache_dir).resolve, None)
    assert ("needs credentials" in problem.message, problem.transient) == (True, False), problem
