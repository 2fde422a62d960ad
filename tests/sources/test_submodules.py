import shutil
import threading

import pytest

from gitsync.model.files import File
from gitsync.sources import cache, submodules
from gitsync.sources.remote import Remote
from gitsync.sources.repository import Repository
from tests.sources.helpers import auth, contents, problem_of, with_submodules, written
from tests.support.git_servers import http_server
from tests.support.repo import GitRepo


@pytest.fixture
def lib(tmp_path):
    return GitRepo(tmp_path / "lib")


def inside(tree):
    """The files that came from submodules."""
    return {path: content for path, content in contents(tree).items() if "/" in path}


def why_missing(tree, path):
    assert tree.files[path].kind == "submodule"
    assert list(tree.read([tree.files["app.yaml"]])) == [b"app"]
    problem = problem_of(list, tree.read([tree.files[path]]))
    assert problem.file == path
    return problem


def test_nested_submodules_are_ordinary_files_at_their_pinned_commits(origin, lib, server, cache_dir):
    deep = GitRepo(server.root / "group/deep")
    pinned = deep.commit({"d/a": "pinned"})
    deep.commit({"d/a": "later"})
    middle = with_submodules(lib, deep=("../group/deep", pinned))
    sha = with_submodules(origin, **{"vendor/my lib": ("../lib", middle)})

    tree = Repository(server.url(), cache_dir).snapshot(sha).tree

    path = "vendor/my lib/deep/d/a"
    assert tree.files[path] == File(path, "file", 6, deep.git("rev-parse", f"{pinned}:d/a"))
    assert {file.kind for file in tree.files.values()} == {"file"}
    order = [path, "app.yaml", "vendor/my lib/app.yaml", path]
    assert list(tree.read([tree.files[name] for name in order])) == [b"pinned", b"app", b"app", b"pinned"]

    server.stop()
    assert contents(Repository(server.url(), cache_dir).snapshot(sha).tree) == contents(tree)


def test_added_moved_repointed_and_removed_ones_need_no_help(origin, lib, repository, tmp_path):
    first, second = lib.commit({"a": "1"}), lib.commit({"a": "2"})
    fork = GitRepo(tmp_path / "fork")
    for modules, expected in (
        ({"lib": (lib.url, first)}, {"lib/a": b"1"}),
        ({"lib": ("../lib", second), "old": ("../lib", first)}, {"lib/a": b"2", "old/a": b"1"}),
        ({"moved": (lib.url, second)}, {"moved/a": b"2"}),
        ({"moved": (fork.path.as_uri(), fork.commit({"b": "3"}))}, {"moved/b": b"3"}),
        ({}, {}),
    ):
        assert inside(repository.snapshot(with_submodules(origin, **modules)).tree) == expected


def test_outage_is_kept_for_whoever_reads_the_submodule_and_tried_again(
    origin, lib, repository, server, git_calls
):
    sha = with_submodules(origin, lib=(server.url("lib"), lib.commit({"a": "1"})))
    server.status = 503
    during = repository.snapshot(sha).tree
    assert why_missing(during, "lib").transient

    server.status = None
    after = repository.snapshot(sha).tree
    assert inside(after) == {"lib/a": b"1"}
    git_calls.clear()
    assert repository.snapshot(sha).tree is after
    assert git_calls == []


def test_commit_that_was_never_pushed_is_named(origin, lib, repository):
    pushed = lib.commit({"a": "1"})
    tree = repository.snapshot(with_submodules(origin, a=(lib.url, "1" * 40), b=(lib.url, pushed))).tree
    assert f"has no commit {'1' * 40}" in why_missing(tree, "a").message
    assert "b/a" in tree.files


@pytest.mark.parametrize(("text", "message"), [("", "gives it no URL"), ("[submodule", "is malformed")])
def test_faulty_gitmodules_is_named(origin, repository, text, message):
    with_submodules(origin, lib=("../lib", "1" * 40))
    origin.git("add", written(origin.path / ".gitmodules", text).name)
    origin.git("commit", "-m", "break it")
    assert message in why_missing(repository.snapshot(repository.resolve(None)).tree, "lib").message


def test_remote_repository_cannot_name_local_files_or_commands(origin, lib, server, cache_dir, git_calls):
    pinned = lib.commit({"a": "1"})
    refusals = {
        lib.url: "local path",
        lib.path.as_uri(): "local path",
        f"file://localhost{lib.path}": "local path",
        f"../../../..{lib.path}": "leads out of",
        "lib": "neither a URL",
        "ext::true": "transport helper",
        "--upload-pack=true": "starts with '-'",
        "ssh://-oProxyCommand=true/x": "starts with '-'",
    }
    sha = with_submodules(origin, **{f"m{number}": (url, pinned) for number, url in enumerate(refusals)})
    tree = Repository(server.url(), cache_dir).snapshot(sha).tree
    assert git_calls.count("fetch") == 1
    for number, message in enumerate(refusals.values()):
        assert message in why_missing(tree, f"m{number}").message


def test_remote_submodule_of_a_local_repository_cannot_either(origin, lib, repository, server):
    middle = with_submodules(GitRepo(server.root / "middle"), lib=(lib.url, lib.commit({"a": "1"})))
    tree = repository.snapshot(with_submodules(origin, middle=(server.url("middle"), middle))).tree
    assert "local path" in why_missing(tree, "middle/lib").message


@pytest.mark.parametrize(
    ("parent", "relative", "url"),
    [
        ("https://git.example/team/app.git", "../lib.git", "https://git.example/team/lib.git"),
        ("https://git.example/team/app.git/", "./lib", "https://git.example/team/app.git/lib"),
        ("ssh://git@git.example:2222/team/app", "../../b/lib", "ssh://git@git.example:2222/b/lib"),
        ("git@git.example:team/app.git", "../../b/lib.git", "git@git.example:b/lib.git"),
        ("git@git.example:/srv/app.git", "../lib.git", "git@git.example:/srv/lib.git"),
        ("git@[::1]:app.git", "../lib.git", "git@[::1]:lib.git"),
        ("file:///srv/app.git", "../lib.git", "/srv/lib.git"),
    ],
)
def test_relative_url_starts_at_its_parent(parent, relative, url):
    remote = submodules.locate(relative, Remote(parent))
    assert remote.url == url
    assert remote.is_on_own_host


@pytest.mark.parametrize("given_in", ["auth", "url", "environment"])
def test_token_opens_submodules_on_its_own_server_alone(
    origin, lib, server, cache_dir, monkeypatch, given_in
):
    pinned = lib.commit({"a": "1"})
    server.login = "*:s3cr3t"
    settings = auth(tokenFile=written(server.root / "token", "s3cr3t")) if given_in == "auth" else None
    monkeypatch.setenv("GITSYNC_GIT_TOKEN", "s3cr3t" if given_in == "environment" else "")
    url = server.url(userinfo="deploy:s3cr3t" if given_in == "url" else "")
    with http_server(server.root, login=server.login) as other:
        sha = with_submodules(origin, near=(server.url("lib"), pinned), far=(other.url("lib"), pinned))
        tree = Repository(url, cache_dir, auth=settings).snapshot(sha).tree
    assert "near/a" in tree.files
    assert f"credentials go only to {server.origin}" in why_missing(tree, "far").fix
    assert other.logins_seen == []


def test_what_another_app_fetched_with_its_token_is_out_of_reach(origin, lib, repository, server, cache_dir):
    pinned = lib.commit({"a": "private"})
    server.login = "deploy:s3cr3t"
    Repository(server.url("lib", userinfo=server.login), cache_dir).snapshot(pinned)
    tree = repository.snapshot(with_submodules(origin, lib=(server.url("lib"), pinned))).tree
    assert "needs credentials" in why_missing(tree, "lib").message


def test_server_that_hung_gets_a_short_deadline_until_it_answers(
    origin, lib, repository, server, monkeypatch
):
    pinned = lib.commit({"a": "1"})
    sha = with_submodules(origin, a=(server.url("lib"), pinned), b=(server.url("lib/.git"), pinned))
    server.status = 503
    tree = repository.snapshot(sha).tree  # held, so that only the submodules meet the deadline below
    released = threading.Event()
    server.status, server.on_request = None, released.wait
    with monkeypatch.context() as patch:
        patch.setitem(vars(repository._git), "timeout", 0.24)
        try:
            tree = repository.snapshot(sha).tree
        finally:
            released.set()
    assert f"{server.url('lib')} within 0.24s" in why_missing(tree, "a").message
    assert "within 0.01s" in why_missing(tree, "b").message
    assert inside(repository.snapshot(sha).tree) == {"a/a": b"1", "b/a": b"1"}


def test_number_of_submodules_is_limited(origin, lib, repository, monkeypatch):
    monkeypatch.setattr(submodules, "MOST_SUBMODULES", 2)
    sha = with_submodules(origin, **dict.fromkeys("abc", (lib.url, lib.commit({"a": "1"}))))
    assert "limit of 2" in why_missing(repository.snapshot(sha).tree, "c").message


def test_deleted_cache_is_rebuilt_under_a_snapshot(origin, lib, repository, cache_dir):
    tree = repository.snapshot(with_submodules(origin, lib=(lib.url, lib.commit({"a": "1"})))).tree
    shutil.rmtree(cache_dir)
    assert inside(tree) == {"lib/a": b"1"}


def test_removed_submodule_leaves_the_cache_and_a_used_one_stays(
    origin, lib, repository, cache_dir, monkeypatch
):
    monkeypatch.setattr(cache, "RECENT_COMMITS", 1)
    monkeypatch.setattr(cache, "FETCHES_BETWEEN_TIDYING", 1)
    gone = GitRepo(lib.path.with_name("gone"))
    kept = (lib.url, lib.commit({"a": "1"}))
    repository.snapshot(with_submodules(origin, kept=kept, gone=(gone.url, gone.commit({}))))
    shutil.rmtree(lib.path)
    for _ in range(2):
        assert inside(repository.snapshot(with_submodules(origin, kept=kept)).tree) == {"kept/a": b"1"}
        repository.tidy()
    assert [folder.name.split("-")[0] for folder in cache_dir.glob("git/*/submodules/*")] == ["lib"]
