"""Reads the files in a folder as they are now, committed or not."""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gitsync.model.files import File
from gitsync.model.problems import Failure, Problem
from gitsync.sources.client import Checkout, GitClient, GitError
from gitsync.sources.faults import enclosing_checkout

_TIMEOUT = 120


class Worktree:
    """A folder's files as a Tree. In a checkout and its submodules, only those that Git would add."""

    def __init__(self, folder: Path) -> None:
        try:
            self._folder = Path(os.path.realpath(folder, strict=True))
            names = _known_to_git(self._folder)
            if names is None:
                names = dict.fromkeys(_walk(self._folder), False)
            self.files = {file.path: file for file in _describe(self._folder, names)}
        except OSError as error:
            message = f"cannot read the folder {error.filename or folder}: {error.strerror}"
            raise Failure(Problem(message, "give --worktree a folder that you may read")) from None

    def read(self, files: Sequence[File]) -> Iterator[bytes]:
        for file in files:
            try:
                yield _content(self._folder / file.path, file)
            except OSError as error:
                fix = "check its permissions, and that nothing is changing the folder"
                raise Failure(Problem(f"cannot read it: {error.strerror}", fix, file.path)) from None


def _known_to_git(folder: Path) -> dict[str, bool] | None:
    """Each path, and whether it is a submodule. None if no checkout covers the folder."""
    if not folder.is_dir() or enclosing_checkout(folder) is None:
        return None
    git, checkout = GitClient(str(folder), _TIMEOUT), Checkout(folder)
    try:
        listing = git.run(
            "ls-files", at=checkout, z=True, t=True, stage=True, others=True, exclude_standard=True
        )
    except GitError as error:
        if "not a git repository (or any" in error.stderr:
            return None
        fix = "run git status there, and fix what it reports"
        raise Failure(Problem(f"cannot list the checkout at {folder}: {error}", fix)) from None
    if not listing and _is_ignored(git, checkout):
        return None  # such as a build's output, which was named on purpose
    names = {}
    for entry in listing.decode(errors="surrogateescape").split("\0")[:-1]:
        tag, _, rest = entry.partition(" ")
        if tag == "?":
            names[rest.removesuffix("/")] = rest.endswith("/")  # git does not enter a nested checkout
        else:
            names[rest.partition("\t")[2]] = rest.startswith("160000")
    return names


def _is_ignored(git: GitClient, checkout: Checkout) -> bool:
    try:
        return bool(git.run("check-ignore", ".", at=checkout))
    except GitError:
        return False


def _walk(top: Path) -> Iterator[str]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(top / prefix) as entries:
            for entry in entries:
                if entry.name == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name


def _describe(top: Path, names: Mapping[str, bool]) -> Iterator[File]:
    @functools.cache
    def is_behind_symlink(parent: Path) -> bool:
        return os.path.realpath(parent) != str(parent)

    for name, is_submodule in sorted(names.items()):
        path = top / name
        # The index still lists files that were deleted, or whose folder became a file or a link.
        if is_behind_symlink(path.parent):
            continue
        try:
            found = path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(found.st_mode):
            yield File(name, "symlink", found.st_size, "")
        elif stat.S_ISREG(found.st_mode):
            yield File(name, "file", found.st_size, "")
        elif is_submodule and os.path.lexists(path / ".git"):
            inside = _describe(path, _known_to_git(path) or {})
            yield from (file._replace(path=f"{name}/{file.path}") for file in inside)
        elif is_submodule:
            yield File(name, "submodule", 0, "")


def _content(path: Path, file: File) -> bytes:
    if file.kind == "submodule":
        fix = "run git submodule update --init --recursive"
        raise Failure(Problem("this submodule is not checked out", fix, file.path))
    if file.kind == "symlink":
        return os.readlink(os.fsencode(path))  # noqa: PTH115 - Path.readlink would tidy the target
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return opened.read()
