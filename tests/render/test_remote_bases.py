import os
import shutil

import pytest

from gitsync.render.context import Context
from gitsync.render.kustomize.locations import Base
from gitsync.render.remote.hosts import Url
from tests.render.trees import MemoryTree, bodies, build, config_map, places, refusal, renderer
from tests.sources.helpers import with_submodules
from tests.support.repo import GitRepo

pytestmark = pytest.mark.usefixtures("tools")

ALLOW = {"allowRemote": ["127.0.0.1"]}


def using(reference):
    return {"kustomization.yaml": f"resources:\n- {reference}"}


@pytest.fixture
def library(tmp_path):
    repo = GitRepo(tmp_path / "library")
    repo.commit({"prod/kustomization.yaml": "resources: [../base]", "base/web.yaml": config_map()})
    repo.commit({"base/kustomization.yaml": "resources: [web.yaml]"})
    return repo


@pytest.mark.parametrize(
    ("url", "repository", "ref", "folder"),
    [
        ("https://example.com/org/repo/a/b?ref=v1", "https://example.com/org/repo", "v1", "a/b"),
        ("https://example.com/org/team/repo//a?version=v1", "https://example.com/org/team/repo", "v1", "a"),
        ("https://example.com/org/team/repo.git/a", "https://example.com/org/team/repo.git", "HEAD", "a"),
        ("https://example.com/o/p/_git/repo/a", "https://example.com/o/p/_git/repo", "HEAD", "a"),
        ("https://example.com/org/repo", "https://example.com/org/repo", "HEAD", ""),
    ],
)
def test_url_is_split_as_kustomize_does(url, repository, ref, folder):
    assert Base.at(Url.parse(url)) == (repository, ref, folder)


@pytest.mark.parametrize("rest", ["//prod?ref=main", "/prod"])
def test_base_in_a_git_repository_is_built(server, library, rest):
    result = build(using(f"{server.url}/git/library{rest}"), kustomize=ALLOW)
    assert places(result) == {"web": f"{server.url}/git/library//base/web.yaml:1"}


def test_branch_is_fetched_again_with_each_commit_but_a_sha_is_not(server, library):
    url = f"{server.url}/git/library//base?ref="
    trees = [MemoryTree(using(url + ref)) for ref in ("main", library.git("rev-parse", "HEAD"))]
    floating, pinned = renderer(kustomize=ALLOW), renderer(kustomize=ALLOW)
    first = floating.render(trees[0], Context("1")), pinned.render(trees[1], Context("1"))
    library.commit({"base/web.yaml": config_map(a="new")})
    assert floating.render(trees[0], Context("1")) is first[0]
    assert pinned.render(trees[1], Context("2")) is first[1]
    assert bodies(floating.render(trees[0], Context("2")))["web"]["data"] == {"a": "new"}


def test_what_a_remote_base_names_is_checked_too(server, library):
    library.commit(using(f"http://localhost:{server.server_port}/nested.yaml"))
    problem = refusal(using(f"{server.url}/git/library//"), kustomize=ALLOW)
    assert (problem.file, problem.line) == (f"{server.url}/git/library//kustomization.yaml", 2)
    assert "not allowed" in problem.message
    assert "/nested.yaml" not in server.requests


def test_file_is_downloaded_and_redirects_stay_on_allowed_hosts(server):
    server.files["/web.yaml"] = config_map().encode()
    server.redirects = {
        "/near.yaml": "/web.yaml",
        "/far.yaml": f"http://localhost:{server.server_port}/web.yaml",
    }
    assert "not allowed" in refusal(using(f"{server.url}/far.yaml"), kustomize=ALLOW).message
    assert server.requests == ["/far.yaml"]
    assert places(build(using(f"{server.url}/near.yaml"), kustomize=ALLOW)) == {
        "web": f"{server.url}/near.yaml:1"
    }


def test_allowed_port_is_not_another_port(server):
    problem = refusal(using(f"{server.url}/web.yaml"), kustomize={"allowRemote": ["127.0.0.1:1"]})
    assert (server.requests, "not allowed" in problem.message) == ([], True)


def test_credentials_in_a_url_are_refused_and_not_shown(server):
    problem = refusal(using(server.url.replace("//", "//deploy:hunter2@")), kustomize=ALLOW)
    assert (server.requests, "hunter2" in str(problem)) == ([], False)


@pytest.mark.parametrize("path", ["/gone.yaml", "/git/gone//base"])
def test_outage_is_transient_and_a_wrong_url_is_not(server, path):
    assert not refusal(using(server.url + path), kustomize=ALLOW).transient
    server.is_down = True
    problem = refusal(using(server.url + path), kustomize=ALLOW)
    assert (problem.transient, problem.file, problem.line) == (True, "kustomization.yaml", 2)


def test_git_does_not_follow_a_redirect(server, library):
    server.redirects = {"/moved.git/info/refs": "/git/library/info/refs?service=git-upload-pack"}
    problem = refusal(using(f"{server.url}/moved.git//prod"), kustomize=ALLOW)
    assert "cannot be fetched" in problem.message
    assert "error: 30" in problem.message
    assert not any(path.startswith("/git/") for path in server.requests)


def test_users_git_configuration_is_not_used(server, library, tmp_path, monkeypatch):
    key = f"url.{server.url}/git/gone.insteadOf"
    config = f'[url "{server.url}/git/gone"]\ninsteadOf = {server.url}/git/library\n'
    for name in (".gitconfig", "git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(config)
    for name, value in {
        "HOME": tmp_path,
        "XDG_CONFIG_HOME": tmp_path,
        "GIT_CONFIG_GLOBAL": tmp_path / ".gitconfig",
        "GIT_CONFIG_SYSTEM": tmp_path / ".gitconfig",
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": key,
        "GIT_CONFIG_VALUE_0": f"{server.url}/git/library",
    }.items():
        monkeypatch.setenv(name, str(value))
    assert list(bodies(build(using(f"{server.url}/git/library//prod"), kustomize=ALLOW))) == ["web"]


def test_submodule_of_a_remote_base_is_not_fetched(server, library):
    with_submodules(library, lib=(f"{server.url}/git/other", "1" * 40))
    problem = refusal(using(f"{server.url}/git/library//lib"), kustomize=ALLOW)
    assert "submodule whose files were not fetched" in problem.message
    assert not any("other" in path for path in server.requests)


def test_a_git_that_is_killed_is_tried_again(server, library, tmp_path, monkeypatch):
    (wrapper := tmp_path / "bin" / "git").parent.mkdir()
    die_on_fetch = 'case " $* " in *" fetch "*) kill -9 $$;; esac'
    wrapper.write_text(f'#!/bin/sh\n{die_on_fetch}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    problem = refusal(using(server.url + "/git/library//base"), kustomize=ALLOW)
    assert (problem.transient, problem.fix) == (True, "check the memory limit")
