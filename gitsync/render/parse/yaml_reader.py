"""One YAML document as kubectl reads it.

Values are built from libyaml's events with a stack of our own: PyYAML's composer recurses in C, so deep
nesting would crash the process, and it could not count what aliases add.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml
from yaml._yaml import CParser

from gitsync.model.limits import Limits, how_to_raise
from gitsync.model.objects import ValuePath
from gitsync.render.parse import scalars
from gitsync.render.parse.document import (
    Outline,
    ParsedDocument,
    ParseError,
    line_at,
    too_deep,
)

_NO_KEY = object()
_MERGE_KEY = object()
_MERGE_TAGS = (None, "!", f"{scalars.CORE_TAG}merge")
_CHECK_INDENTATION = "check the indentation here and above, and quote a value that has `: ` in it"
_FIXES = (
    ("escape", "double the backslash, or use single quotes"),
    ("hexdecimal", "double the backslash, or use single quotes"),
    ("quoted scalar", "close the quote"),
    ("flow", "close the bracket, or quote the value"),
    ("simple key", "write `key: value`, with a space after the colon"),
    ("<document start>", "indent the first line like the other top-level keys; start a document with `---`"),
    ("cannot start any token", "quote a value that starts with @, % or a backtick"),
    ("alias", "quote a value that starts with *"),
    ("anchor", "quote a value that starts with &"),
    ("tag", "quote a value that starts with !"),
)
# libyaml notices these only further down, often at the end of the file.
_BLAMES_THE_START = (
    "could not find expected ':'",
    "found unexpected end of stream",
    "did not find expected ','",
)


def read_yaml(text: str, first_line: int, limits: Limits, every_field: bool = False) -> ParsedDocument | None:
    """Reads the text between two `---`. Returns None if it has only comments. Raises ParseError."""
    try:
        return _YamlReader(text, first_line, limits, every_field).read()
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise _explain(error, text, first_line, limits) from None


class _Anchor(NamedTuple):
    value: Any
    size: int  # in characters, with its own aliases expanded
    height: int  # levels of nesting


@dataclass(slots=True)
class _YamlContainer:
    """A map or list whose end has not been read yet."""

    value: Any
    path: ValuePath | None  # None outside the outline
    start: Any  # its event
    alias_bytes_before: int
    height: int = 1
    key: Any = _NO_KEY  # in a map, the key that waits for its value


class _YamlReader:
    def __init__(self, text: str, first_line: int, limits: Limits, every_field: bool) -> None:
        self._parser = CParser(text)
        self._size = len(text)
        self._first_line = first_line
        self._limits = limits
        self._outline = Outline(every_field=every_field)
        self._anchors: dict[str, _Anchor | _YamlContainer] = {}
        self._alias_bytes = 0

    def read(self) -> ParsedDocument | None:
        self._parser.get_event()  # the stream's start
        if isinstance(self._parser.get_event(), yaml.StreamEndEvent):
            return None
        self._outline.note((), self._line(self._parser.peek_event()))
        value = self._read_root()
        self._parser.get_event()  # the document's end
        if not isinstance(following := self._parser.get_event(), yaml.StreamEndEvent):
            raise self._error(following, "kubectl drops a document after `...`", "put `---` above it")
        return ParsedDocument(value, self._outline, self._alias_bytes)

    def _read_root(self) -> Any:
        holder = top = _YamlContainer([], None, None, 0)
        stack: list[_YamlContainer] = []
        next_event = self._parser.get_event
        try:
            while not holder.value:
                event: Any = next_event()
                kind = type(event)
                in_map = type(top.value) is dict
                wants_key = in_map and top.key is _NO_KEY
                if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    closed, top = top, stack.pop()
                    value = self._close(closed, top, event)
                elif wants_key:
                    top.key = self._key(event)
                    if top.path is not None and top.key is not _MERGE_KEY:
                        self._outline.note((*top.path, top.key), self._line(event))
                    continue
                else:
                    if top.path is not None and not in_map:
                        self._outline.note((*top.path, len(top.value)), self._line(event))
                    if kind is yaml.ScalarEvent:
                        value = self._scalar(event)
                    elif kind is yaml.AliasEvent:
                        value = self._expand(event, top, len(stack))
                    else:
                        stack.append(top)
                        top = self._open(event, top, len(stack))
                        continue
                if type(top.value) is list:
                    top.value.append(value)
                    continue
                if top.key is _MERGE_KEY:
                    self._merge(value, top.value, event)
                else:
                    top.value[top.key] = value
                top.key = _NO_KEY
        except scalars.BadScalar as bad:
            raise ParseError(self._line(event), bad.message, bad.fix, tolerable=True) from None
        return holder.value[0]

    def _open(self, event: Any, parent: _YamlContainer, depth: int) -> _YamlContainer:
        if depth > self._limits.nesting:
            raise too_deep(self._line(event), self._limits)
        step = len(parent.value) if type(parent.value) is list else parent.key
        path = () if depth == 1 else self._outline.child(parent.path, step)
        opened = _YamlContainer(
            {} if type(event) is yaml.MappingStartEvent else [], path, event, self._alias_bytes
        )
        if event.anchor:
            self._anchors[event.anchor] = opened
        return opened

    def _close(self, closed: _YamlContainer, parent: _YamlContainer, event: Any) -> Any:
        if closed.height >= parent.height:
            parent.height = closed.height + 1
        name = closed.start.anchor
        if name and self._anchors[name] is closed:
            written = event.end_mark.index - closed.start.start_mark.index
            size = written + self._alias_bytes - closed.alias_bytes_before
            self._anchors[name] = _Anchor(closed.value, size, closed.height)
        return closed.value

    def _scalar(self, event: Any) -> scalars.Scalar:
        if not (event.style or event.tag or event.anchor):
            return scalars.plain_value(event.value)
        return scalars.json_scalar(self._typed(event))

    def _typed(self, event: Any) -> scalars.Scalar:
        value: scalars.Scalar
        if event.tag:
            value = scalars.tagged(event.tag, event.value)
        elif event.style:
            value = event.value
        else:
            value = scalars.Unquoted(event.value) if "${" in event.value else scalars.plain(event.value)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, len(event.value), 0)
        return value

    def _key(self, event: Any) -> object:
        if type(event) is yaml.ScalarEvent:
            if event.value == "<<" and event.tag in _MERGE_TAGS and (event.tag or not event.style):
                return _MERGE_KEY
            if event.style or event.tag or event.anchor:
                return scalars.json_key(self._typed(event))
            return scalars.plain_key(event.value)
        if type(event) is yaml.AliasEvent and not (anchor := self._follow(event)).height:
            return scalars.json_key(anchor.value)
        fix = "quote it; templates such as {{ … }} are not filled in"
        raise self._error(event, "a map or a list is used as a key", fix)

    def _expand(self, event: Any, parent: _YamlContainer, depth: int) -> Any:
        """Returns an alias's value. It is not copied, so it costs nothing until it is serialised."""
        anchor = self._follow(event)
        if depth + anchor.height > self._limits.nesting:
            raise too_deep(self._line(event), self._limits)
        parent.height = max(parent.height, anchor.height + 1)
        return scalars.json_scalar(anchor.value)

    def _follow(self, event: Any) -> _Anchor:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            fix = "define the anchor earlier in the same document, or quote a value that starts with *"
            raise self._error(event, "an alias names no anchor", fix)
        if isinstance(anchor, _YamlContainer):
            raise self._error(event, "an alias refers to a value that contains it", "remove the alias")
        self._alias_bytes += anchor.size
        times = self._limits.alias_expansion
        if self._size + self._alias_bytes > times * self._size:
            message = f"aliases grow the document past the alias expansion limit of {times:,} times its size"
            raise self._error(event, message, f"use fewer aliases, or {how_to_raise('alias_expansion')}")
        if self._alias_bytes > self._limits.app_bytes:
            message = f"aliases grow the document past the app size limit of {self._limits.app_bytes:,} bytes"
            raise self._error(event, message, f"use fewer aliases, or {how_to_raise('app_bytes')}")
        return anchor

    def _merge(self, value: Any, target: dict[str, Any], event: Any) -> None:
        """Applies `<<` as kubectl does: it overrides the keys above it, and the first map of a list wins."""
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise self._error(event, "the value of `<<` is not a map", "give it a map, or quote it")
            target.update(source)

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _error(self, event: Any, message: str, fix: str) -> ParseError:
        return ParseError(self._line(event), message, fix)


def _explain(error: Exception, text: str, first_line: int, limits: Limits) -> ParseError:
    """Converts libyaml's error. Only its fixed phrases are used, as the full text can quote the file."""
    if isinstance(error, yaml.reader.ReaderError):
        line = first_line + text.encode().count(b"\n", 0, error.position)
        fix = "remove it, or write it as an escape in double quotes"
        return ParseError(line, "invalid YAML: a control character", fix)
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem or not error.problem_mark:
        return ParseError(first_line, "invalid YAML: a tag is not UTF-8", "remove the tag")
    mark = error.problem_mark
    if error.context_mark and error.problem.startswith(_BLAMES_THE_START):
        mark = error.context_mark
    lines_above = min(mark.line, line_at(text, len(text) - 1) - 1)
    line = first_line + lines_above
    if "nesting" in error.problem:  # newer libyaml has a bound of its own, and reads ahead of us
        return too_deep(line, limits)
    cause = f"{error.problem} {error.context or ''}".strip()
    source = ["", *text.split("\n", lines_above + 1)]
    fix = _fix(cause, source[lines_above + 1], line_above=source[lines_above])
    return ParseError(line, f"invalid YAML: {cause}", fix)


def _fix(cause: str, source_line: str, *, line_above: str) -> str:
    if re.match(r" *\t", source_line):
        return "indent with spaces, not tabs"
    if source_line.startswith("```"):
        return "remove the Markdown code fence"
    if "\xa0" in source_line or "\xa0" in line_above:
        return "replace the no-break spaces in this line, or the one above, with plain ones"
    if "{{" in source_line:
        return "quote it; templates such as {{ … }} are not filled in"
    return next((fix for phrase, fix in _FIXES if phrase in cause), _CHECK_INDENTATION)
