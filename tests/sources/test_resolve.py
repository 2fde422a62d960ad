import hashlib
import itertools
import subprocess
import sys

import pytest

from gitsync.model.problems import Failure
from gitsync.sources.repository import Repository
from tests.sources.helpers import contents, problem_of


def test_every_kind_of_ref_takes_one_git_and_no_cache(origin, repository, cache_dir, git_calls):
    old = origin.commit({"a": "1"})
    origin.git("branch", "release/é")
    origin.git("tag", "light")
    origin.git("tag", "-a", "-m", "annotated", "v1")
    origin.git("tag", "-a", "-m", "a tag of a tag", "v1-again", "v1")
    origin.git("update-ref", "refs/pull/7/head", old)
    new = origin.commit({"a": "2"})
    origin.git("branch", "feature/v1")
    expected = dict.fromkeys([None, "HEAD", "main", "refs/heads/main"], new)
    expected |= dict.fromkeys(
        ["release/é", "light", "v1", "v1-again", "refs/tags/v1", "refs/pull/7/head"], old
    )

    assert {ref: repository.resolve(ref) for ref in expected} == expected
    assert len(git_calls) == len(expected)
    assert not cache_dir.exists()


def test_all_refs_take_two_gits_and_each_fault_stays_with_its_ref(origin, repository, git_calls):
    old = origin.commit({})
    origin.git("tag", "-a", "-m", "annotated", "v1.0.0")
    origin.git("update-ref", "refs/pull/7/head", old)
    new = origin.commit({"a": "1"})
    good = {None: new, "HEAD": new, "main": new, "refs/pull/7/head": old, "semver:1.x": old, old: old}
    bad = ["gone", "-x", "semver:2.x", "semver:soon"]

    answers = repository.resolve_all([*bad, *good])

    assert git_calls == ["fetch", "ls-remote"]
    assert {ref: answers.pop(ref) for ref in good} == good
    assert all(ref.removeprefix("semver:") in str(answers[ref]) for ref in bad)
    assert {type(answer) for answer in answers.values()} == {Failure}


def test_fault_of_the_remote_is_returned_for_each_ref_that_needs_it(server, cache_dir):
    server.status = 503
    answers = Repository(server.url(), cache_dir).resolve_all([None, "main", "a" * 40])
    assert answers.pop("a" * 40) == "a" * 40
    assert [failure.problems[0].transient for failure in answers.values()] == [True, True]
    assert len(server.requests) == 1


def test_no_refs_ask_nobody(repository, git_calls):
    assert repository.resolve_all([]) == {}
    assert git_calls == []


def test_full_sha_asks_nobody(repository, git_calls):
    assert repository.resolve("AB" * 20) == "ab" * 20
    assert git_calls == []


def test_abbreviated_sha_is_looked_up_once(origin, repository, git_calls):
    old = origin.commit({"a": "1"})
    origin.commit({"a": "2"})
    assert repository.resolve(old[:8]) == old
    git_calls.clear()
    assert repository.resolve(old[:8]) == old
    assert git_calls == ["ls-remote"]
    assert "no branch, tag or commit '0000000'" in problem_of(repository.resolve, "0000000").message


def test_branch_wins_over_the_abbreviation_it_looks_like(origin, repository):
    old = origin.commit({})
    new = origin.commit({"a": "1"})
    origin.git("branch", old[:8])
    assert repository.resolve(old[:8]) == new


def test_abbreviation_of_two_commits_is_refused(origin, repository, tmp_path):
    head = f"tree {origin.git('write-tree')}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n\n"
    seen = {}
    for number in itertools.count():
        commit = f"{head}{number}\n"
        prefix = hashlib.sha1(f"commit {len(commit)}\0{commit}".encode()).hexdigest()[:7]
        if seen.setdefault(prefix, commit) != commit:
            break
    shas = []
    for name, text in (("one", seen[prefix]), ("two", commit)):
        (tmp_path / name).write_text(text)
        shas.append(origin.git("hash-object", "-w", "-t", "commit", str(tmp_path / name)))
        origin.git("branch", name, shas[-1])

    problem = problem_of(repository.resolve, prefix)
    assert all(sha in problem.fix for sha in shas)


def test_name_of_both_a_branch_and_a_tag_is_refused(origin, repository):
    origin.commit({})
    origin.git("tag", "main")
    assert problem_of(repository.resolve, "main").fix == "use --ref refs/heads/main or --ref refs/tags/main"


def test_missing_ref_names_the_nearest(origin, repository):
    origin.commit({})
    for branch in ("production", "staging", "docs", "wip"):
        origin.git("branch", branch)
    problem = problem_of(repository.resolve, "prodution")
    assert "no branch or tag 'prodution'" in problem.message
    assert "exist: production, " in problem.fix
    assert not problem.transient


@pytest.mark.parametrize("ref", [None, "main", "abcdef12"])
def test_empty_repository_says_so(repository, ref):
    assert "is empty" in problem_of(repository.resolve, ref).message


def test_head_without_a_branch_names_one_that_exists(origin, repository):
    origin.commit({})
    origin.git("symbolic-ref", "HEAD", "refs/heads/master")
    problem = problem_of(repository.resolve, None)
    assert "points at no branch" in problem.message
    assert problem.fix.endswith("main")


def test_bare_repository_and_file_url_work(origin, tmp_path, cache_dir):
    sha = origin.commit({"a": "1"})
    bare = tmp_path / "my répo.git"
    origin.git("clone", "--bare", ".", str(bare))
    for url in (str(bare), bare.as_uri()):
        repository = Repository(url, cache_dir)
        assert repository.resolve(None) == sha
        assert contents(repository.snapshot(sha).tree) == {"a": b"1"}


def test_paths_that_are_no_repository_are_told_apart(origin, tmp_path, cache_dir):
    origin.commit({"apps/shop/a": "1"})
    (tmp_path / "plain").mkdir()

    def problem(path):
        return problem_of(Repository(str(path), cache_dir).resolve, None)

    assert problem(origin.path / "apps/shop").fix == f"use --repo {origin.path} --path apps/shop"
    assert "is not a Git repository" in problem(tmp_path / "plain").message
    assert "No such file" in problem(tmp_path / "absent").message


@pytest.mark.parametrize(
    ("status", "message", "transient"),
    [(404, "no Git repository at", False), (403, "credentials", False), (503, "failing or busy", True)],
)
def test_server_faults_are_explained(server, cache_dir, status, message, transient):
    server.status = status
    problem = problem_of(Repository(server.url(), cache_dir).resolve, None)
    assert message in problem.message
    assert problem.transient == transient


def test_unreachable_remote_is_transient(server, cache_dir):
    server.stop()
    problem = problem_of(Repository(server.url(), cache_dir).resolve, None)
    assert problem.message.startswith(f"cannot reach {server.url()}")
    assert problem.transient


def test_without_git_import_works_and_use_says_to_install_it(origin, cache_dir, pytestconfig):
    program = f"""
from pathlib import Path
from gitsync.model.problems import Failure
from gitsync.sources.repository import Repository
try:
    Repository({origin.url!r}, Path({str(cache_dir)!r})).resolve(None)
except Failure as failure:
    print(failure)
"""
    environment = {"PATH": str(cache_dir), "PYTHONPATH": str(pytestconfig.rootpath)}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert "git is not installed" in output
    assert "fix: install git" in output


@pytest.mark.parametrize("ref", ["--upload-pack=true", "-", "", "main~1", "v*", "a b", "a\0", "a:b"])
def test_malformed_ref_never_reaches_git(repository, git_calls, ref):
    assert "not a valid ref" in problem_of(repository.resolve, ref).message
    assert "not a full commit SHA" in problem_of(repository.snapshot, ref).message
    assert git_calls == []


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("--upload-pack=true", "starts with '-'"),
        ("ssh://-oProxyCommand=true/x", "starts with '-'"),
        ("git@-oProxyCommand=true:x", "starts with '-'"),
        ("ext::true", "transport helper"),
        ("ext://true", "scheme"),
        ("relative/path", "neither a URL"),
        ("", "neither a URL"),
        ("/srv/repo\n", "control character"),
        ("http://deploy:hunter2/x@127.0.0.1/r", "'/' in its password"),
        ("http://deploy:hunter2%0Ax@127.0.0.1/r", "line break"),
        ("deploy:hunter2@127.0.0.1:r", "has a password"),
    ],
)
def test_unsafe_address_never_reaches_git(cache_dir, git_calls, url, message):
    repository = Repository(url, cache_dir)
    for problem in (problem_of(repository.resolve, None), problem_of(repository.snapshot, "a" * 40)):
        assert message in problem.message
        assert "hunter2" not in str(problem)
    assert git_calls == []
