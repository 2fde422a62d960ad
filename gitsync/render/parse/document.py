"""What the YAML and JSON readers return: a document's value, and the lines of its main fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gitsync.model.limits import Limits, how_to_raise
from gitsync.model.objects import ValuePath
from gitsync.model.problems import Problem

_OUTLINED_KEYS = frozenset({"items", "metadata", "labels", "annotations"})


@dataclass(frozen=True)
class FileProblem:
    """A problem at a line of a file. It never quotes the file, because any line could hold a secret."""

    line: int
    message: str
    fix: str
    # Another tool's file can have this problem and still be valid, so it need not be a damaged manifest.
    tolerable: bool = False

    def in_file(self, file: str) -> Problem:
        return Problem(self.message, self.fix, file, self.line)


class ParseError(Exception):
    def __init__(self, line: int, message: str, fix: str, *, tolerable: bool = False) -> None:
        super().__init__(message)
        self.problem = FileProblem(line, message, fix, tolerable)


@dataclass
class Outline:
    """The lines of a document's main fields. `every_field` is slow, so it is only for locating an error."""

    lines: dict[ValuePath, int] = field(default_factory=dict)
    repeats: dict[ValuePath, int] = field(default_factory=dict)  # where a key is written a second time
    every_field: bool = False

    def child(self, parent: ValuePath | None, step: str | int) -> ValuePath | None:
        """The path of a map or list whose entries belong in the outline, else None."""
        if parent is not None and (self.every_field or isinstance(step, int) or step in _OUTLINED_KEYS):
            return (*parent, step)
        return None

    def note(self, path: ValuePath, line: int) -> None:
        if path in self.lines:
            self.repeats.setdefault(path, line)
        self.lines[path] = line

    def line(self, path: ValuePath) -> int:
        """The field's line, or else that of the nearest field around it."""
        while path not in self.lines:
            path = path[:-1]
        return self.lines[path]

    def problem(self, path: ValuePath, message: str, fix: str) -> FileProblem:
        return FileProblem(self.line(path), message, fix)


@dataclass(frozen=True)
class ParsedDocument:
    value: Any
    outline: Outline
    alias_bytes: int = 0  # what expanding its aliases adds to its size

    @property
    def line(self) -> int:
        return self.outline.line(())


def too_deep(line: int, limits: Limits) -> ParseError:
    message = f"nested deeper than the nesting limit of {limits.nesting:,} levels"
    return ParseError(line, message, f"flatten the document, or {how_to_raise('nesting')}")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


class LineCounter:
    """Converts increasing offsets to line numbers, in one pass over the text."""

    def __init__(self, text: str, first_line: int) -> None:
        self._text = text
        self._offset = 0
        self._line = first_line

    def line_at(self, offset: int) -> int:
        self._line += self._text.count("\n", self._offset, offset)
        self._offset = offset
        return self._line
