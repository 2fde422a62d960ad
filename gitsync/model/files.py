"""A commit's files, in the form that `sources` passes to `render`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Protocol

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


class File(NamedTuple):
    path: str  # relative to the root, with "/"; bytes that are not UTF-8 are surrogate escapes
    kind: Literal["file", "symlink", "submodule"]
    size: int
    blob: str  # equal for equal content; empty where that is unknown


class Tree(Protocol):
    @property
    def files(self) -> Mapping[str, File]:
        """Every file by its path, in no particular order. It never changes, and lists no folders."""

    def read(self, files: Sequence[File]) -> Iterator[bytes]:
        """Yields the content of each file, in order, or a symlink's target. Raises Failure."""


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    subject: str
    time: datetime


@dataclass(frozen=True)
class Snapshot:
    commit: Commit
    tree: Tree

    @classmethod
    def uncommitted(cls, tree: Tree) -> Snapshot:
        return cls(Commit("", "", "", datetime.now(UTC)), tree)
