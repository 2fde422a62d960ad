"""A commit's files: listed whole, or worked out from another commit's and the difference."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from gitsync.model.files import File
from gitsync.model.limits import MIB
from gitsync.model.problems import Failure, Problem
from gitsync.sources import objects
from gitsync.sources.client import GitClient, GitError

_KINDS: dict[str, Literal["symlink", "submodule"]] = {"120000": "symlink", "160000": "submodule"}
_ESCAPING_PATH = re.compile(r"(\A|/)(\.{0,2}|\.git)(/|\Z)", re.IGNORECASE)
_DIFF = {
    "r": True,
    "z": True,
    "raw": True,
    "no_abbrev": True,
    "no_renames": True,
    "ignore_submodules": "none",
}
# A difference shows no sizes, so its files are read. Past these, a whole listing is the cheaper way.
_MOST_CHANGED_FILES = 1000
_MOST_CHANGED_BYTES = 2 * MIB


class Listing(NamedTuple):
    sha: str
    raw_commit: bytes
    files: Mapping[str, File]
    contents: Mapping[str, bytes]  # by blob, of those that were read on the way
    repeats_a_path: bool = False  # as only a tree that was made by hand can


def whole(git: GitClient, store: Path, sha: str) -> Listing:
    raw_commit = objects.read_commit(git, store, sha)
    files = {}
    entries = _fields(git.run("ls-tree", sha, at=store, r=True, z=True, long=True, full_tree=True))
    for entry in entries:
        details, _, path = entry.partition("\t")
        mode, _, blob, size = details.split()
        if size == "BAD":
            raise GitError(f"object {blob} is missing or damaged")
        files[path] = _file(sha, path, mode, 0 if size == "-" else int(size), blob)
    return Listing(sha, raw_commit, files, {}, repeats_a_path=len(files) < len(entries))


def derived(git: GitClient, store: Path, sha: str, base: Listing) -> Listing | None:
    """None where the difference is large, or anything is amiss. A whole listing then tells what."""
    if base.repeats_a_path:  # removing one of the two would look like removing the file
        return None
    try:
        fields = _fields(git.run("diff-tree", base.sha, sha, "--", at=store, **_DIFF))
        if len(fields) > 2 * _MOST_CHANGED_FILES:
            return None
        changes = [(path, *details.split()) for details, path in zip(fields[::2], fields[1::2], strict=True)]
        blobs = list({new for _, _, mode, _, new, status in changes if status != "D" and mode != "160000"})
        (kind, raw_commit), *found = objects.read_objects(git, store, [sha, *blobs], _MOST_CHANGED_BYTES)
    except GitError:
        return None
    if kind != "commit":
        return None
    contents = {blob: content for blob, (_, content) in zip(blobs, found, strict=True)}
    files = dict(base.files)
    for path, _, mode, old, new, status in changes:
        if (files[path].blob if path in files else None) != (None if status == "A" else old):
            return None  # it repeats a path
        if status == "D":
            del files[path]
        else:
            files[path] = _file(sha, path, mode, len(contents.get(new, b"")), new)
    return Listing(sha, raw_commit, files, contents)


def _fields(output: bytes) -> list[str]:
    return output.decode(errors="surrogateescape").split("\0")[:-1]


def _file(sha: str, path: str, mode: str, size: int, blob: str) -> File:
    if _ESCAPING_PATH.search(path):
        message = f"commit {sha[:12]} holds the path {path!r}, which git would never check out"
        raise Failure(Problem(message, "remove it in a new commit"))
    return File(path, _KINDS.get(mode, "file"), size, blob)
