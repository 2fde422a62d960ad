"""Reads commits and blobs out of a bare repository, and notices damage."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from gitsync.model.files import Commit
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable
from gitsync.sources.client import GitClient, GitError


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
    """As git reads them: only the lines right after the tree's."""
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
    """The kind and content of each, one in memory at a time. `most_bytes` is for all together."""
    request = "".join(f"{sha}\n" for sha in shas).encode()
    with closing(git.stream("cat-file", at=store, stdin=request, batch=True, buffer=True)) as chunks:
        output = _Reader(chunks)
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


class _Reader:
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
