"""A poll downloads only the refs that it needs, and no objects."""

import tempfile

import pytest

from gitsync.sources.repository import Repository
from tests.sources.helpers import problem_of, written

PULL_REQUESTS = 2000


@pytest.fixture
def sha(origin):
    sha = origin.commit({"large": bytes(range(256)).hex() * 50})
    refs = sorted(f"{sha} refs/pull/{number}/head\n" for number in range(PULL_REQUESTS))
    written(origin.path / ".git/packed-refs", "".join(refs))
    return sha


@pytest.mark.parametrize("refs", [[None], [None, "main"], ["refs/pull/7/head"]], ids=str)
def test_a_poll_downloads_no_other_pull_requests(server, sha, cache_dir, refs):
    assert Repository(server.url(), cache_dir).resolve_all(refs) == dict.fromkeys(refs, sha)
    assert server.bytes_sent < 600


def test_a_local_repository_sends_no_pull_requests_either(origin, sha, repository, tmp_path, monkeypatch):
    (programs := tmp_path / "programs").mkdir()
    real = f"{origin.git('--exec-path')}/git-upload-pack"
    written(programs / "git-upload-pack", f'#!/bin/sh\n{real} "$@" | tee {tmp_path}/sent\n').chmod(0o700)
    monkeypatch.setenv("GIT_EXEC_PATH", str(programs))
    assert repository.resolve(None) == sha
    sent = (tmp_path / "sent").read_bytes()
    assert (sha.encode() in sent, b"refs/pull" in sent, b"PACK" in sent) == (True, False, False)


@pytest.mark.parametrize("protocol", ["v2", "v0", "dumb"])
def test_any_server_names_its_current_default_branch_and_peels_a_tag(
    origin, server, cache_dir, git_calls, protocol
):
    old, server.protocol = origin.commit({}), protocol
    origin.git("tag", "-a", "-m", "annotated", "HEAD-of-time")
    origin.git("update-ref", "refs/releases/1", "HEAD-of-time")
    origin.git("branch", "other")
    new, repository = origin.commit({"a": "1"}), Repository(server.url(), cache_dir)
    origin.git("update-server-info")
    assert repository.resolve_all([None, "refs/releases/1"]) == {None: new, "refs/releases/1": old}
    assert ("ls-remote" in git_calls) == (protocol == "dumb")
    origin.git("symbolic-ref", "HEAD", "refs/heads/other")
    assert repository.resolve(None) == old


def test_a_tag_named_head_does_not_stand_in_for_a_missing_default_branch(origin, repository):
    origin.git("update-ref", "refs/tags/HEAD", origin.commit({}))
    origin.git("symbolic-ref", "HEAD", "refs/heads/gone")
    assert "points at no branch" in problem_of(repository.resolve, None).message


def test_a_poll_needs_no_temporary_folder(origin, repository, tmp_path, monkeypatch):
    sha = origin.commit({})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert repository.resolve(None) == sha
