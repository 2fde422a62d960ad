"""Reads commits, file lists and blobs from a bare repository, and detects damaged objects."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from gitsync.model.files import Commit, File
from gitsync.model.limits import MIB
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable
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
# A diff shows no sizes, so the changed files are read. Above these limits a full listing is cheaper.
_MOST_CHANGED_FILES = 1000
_MOST_CHANGED_BYTES = 2 * MIB


def object_format(sha: str) -> str:
    return "sha256" if len(sha) == 64 else "sha1"


def read_commit(git: GitClient, store: Path, sha: str) -> bytes:
    [(kind, content)] = read_objects(git, store, [sha])
    if kind != "commit":
        raise Failure(
            Problem(f"{sha} is a {kind}, not a commit", "give --ref a commit's SHA, or a tag's name")
        )
    return content


def parents(content: bytes) -> list[str]:
    """The SHAs of a commit's parents. As in git, only the lines directly after `tree` count."""
    lines = content.partition(b"\n\n")[0].decode(errors="replace").split("\n")[1:]
    return [
        line.removeprefix("parent ") for line in takewhile(lambda line: line.startswith("parent "), lines)
    ]


def describe_commit(sha: str, content: bytes) -> Commit:
    head, _, message = content.partition(b"\n\n")
    headers = dict(line.partition(b" ")[::2] for line in reversed(head.split(b"\n")))
    encoding = headers.get(b"encoding", b"utf-8").decode(errors="replace")
    return Commit(
        sha,
        author=_one_line(headers.get(b"author", b"").partition(b"<")[0], encoding),
        subject=_one_line(re.split(rb"\n\s*\n", message.strip(), maxsplit=1)[0], encoding),
        time=_time(headers.get(b"committer", b"")),
    )


def read_objects(
    git: GitClient, store: Path, shas: Sequence[str], most_bytes: float = math.inf
) -> Generator[tuple[str, bytes], None, None]:
    """Yields each object's type and content, through one git process. `most_bytes` limits the total."""
    request = "".join(f"{sha}\n" for sha in shas).encode()
    with closing(git.stream("cat-file", at=store, stdin=request, batch=True, buffer=True)) as chunks:
        output = _ChunkReader(chunks)
        for sha in shas:
            header = output.line().split()
            if len(header) != 3 or not header[2].isdigit():
                raise GitError(f"object {sha} is missing")
            _, kind, size = header
            if (most_bytes := most_bytes - int(size)) < 0:
                raise GitError("the objects are too large")
            content = output.take(int(size))
            output.line()
            # cat-file does not check this, and wrong bytes would be deployed.
            digest = hashlib.new(object_format(sha), b"%s %s\0" % (kind, size), usedforsecurity=False)
            digest.update(content)
            if digest.hexdigest() != sha:
                raise GitError(f"object {sha} is damaged")
            yield kind.decode(), content


class _ChunkReader:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()

    def line(self) -> bytes:
        while (end := self._buffer.find(b"\n")) < 0:
            self._fill()
        return self.take(end + 1)

    def take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken

    def _fill(self) -> None:
        chunk = next(self._chunks, None)
        if chunk is None:
            raise GitError("an object ends early")
        self._buffer += chunk


def _one_line(raw: bytes, declared_encoding: str) -> str:
    return printable(" ".join(_decode(raw, declared_encoding).split()))


def _decode(raw: bytes, declared_encoding: str) -> str:
    for encoding in (declared_encoding, "utf-8"):
        with suppress(LookupError, ValueError):
            return raw.decode(encoding)
    return raw.decode("latin-1")  # what git assumes too


def _time(signature: bytes) -> datetime:
    try:
        return datetime.fromtimestamp(int(signature.rpartition(b">")[2].split()[0]), UTC)
    except (IndexError, ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(0, UTC)


class CommitListing(NamedTuple):
    sha: str
    raw_commit: bytes
    files: Mapping[str, File]
    contents: Mapping[str, bytes]  # by blob, of those that were read on the way
    repeats_a_path: bool = False  # only a malformed tree does


def list_commit(git: GitClient, store: Path, sha: str) -> CommitListing:
    raw_commit = read_commit(git, store, sha)
    files = {}
    entries = _fields(git.run("ls-tree", sha, at=store, r=True, z=True, long=True, full_tree=True))
    for entry in entries:
        details, _, path = entry.partition("\t")
        mode, _, blob, size = details.split()
        if size == "BAD":
            raise GitError(f"object {blob} is missing or damaged")
        files[path] = _file(sha, path, mode, 0 if size == "-" else int(size), blob)
    return CommitListing(sha, raw_commit, files, {}, repeats_a_path=len(files) < len(entries))


def list_from_diff(git: GitClient, store: Path, sha: str, base: CommitListing) -> CommitListing | None:
    """Lists a commit's files from its diff against `base`. None if the diff is large or anything fails."""
    if base.repeats_a_path:  # removing one of the two would look like removing the file
        return None
    try:
        fields = _fields(git.run("diff-tree", base.sha, sha, "--", at=store, **_DIFF))
        if len(fields) > 2 * _MOST_CHANGED_FILES:
            return None
        changes = [(path, *details.split()) for details, path in zip(fields[::2], fields[1::2], strict=True)]
        blobs = list({new for _, _, mode, _, new, status in changes if status != "D" and mode != "160000"})
        (kind, raw_commit), *found = read_objects(git, store, [sha, *blobs], _MOST_CHANGED_BYTES)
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
    return CommitListing(sha, raw_commit, files, contents)


def _fields(output: bytes) -> list[str]:
    return output.decode(errors="surrogateescape").split("\0")[:-1]


def _file(sha: str, path: str, mode: str, size: int, blob: str) -> File:
    if _ESCAPING_PATH.search(path):
        message = f"commit {sha[:12]} holds the path {path!r}, which git would never check out"
        raise Failure(Problem(message, "remove it in a new commit"))
    return File(path, _KINDS.get(mode, "file"), size, blob)
