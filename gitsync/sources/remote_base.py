"""Fetches the repository of a Kustomize remote base, which a file in Git names and so is not trusted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from gitsync.model.files import File, Tree
from gitsync.model.problems import Failure, Problem
from gitsync.runtime.process import ProcessLimits, ProcessRunner
from gitsync.sources import environment, objects
from gitsync.sources.client import GitClient, GitError


def open_remote_base(
    url: str, ref: str, folder: Path, processes: ProcessRunner, limits: ProcessLimits
) -> Tree:
    """Fetches one commit into `folder`, anonymously and without its submodules. Raises Failure.

    The caller checks that the host is allowed, and removes `folder` when it is done with the tree.
    """
    access = environment.anonymous_access(home=folder)
    git = GitClient(url, limits.timeout, processes, access, limits.output_bytes)
    try:
        git.run("init", at=folder, quiet=True, bare=True, template="")
        git.run("fetch", ref, url=url, at=folder, q=True, depth=1, no_tags=True, no_recurse_submodules=True)
        sha = git.run("rev-parse", "FETCH_HEAD^{commit}", at=folder, verify=True).decode().strip()
        return RemoteBaseTree(git, folder, objects.list_commit(git, folder, sha).files)
    except GitError as error:
        fix = "check the memory limit" if error.was_killed else None
        raise Failure(Problem(str(error), fix, transient=error.was_killed)) from None


class RemoteBaseTree:
    """The files of a remote base. They are never checked out, so no symlink or attribute takes effect."""

    def __init__(self, git: GitClient, store: Path, files: Mapping[str, File]) -> None:
        self._git = git
        self._store = store
        self.files = files

    def read(self, files: Sequence[File]) -> Iterator[bytes]:
        blobs = [file.blob for file in files if file.kind != "submodule"]
        with closing(objects.read_objects(self._git, self._store, blobs)) as contents:
            for file in files:
                try:
                    yield b"" if file.kind == "submodule" else next(contents)[1]
                except GitError as error:
                    message = f"cannot read {file.path}: {error}"
                    raise Failure(Problem(message, file=self._git.subject, transient=True)) from None
