"""Reads a series of JSON values as kubectl does. libyaml refuses some valid JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gitsync.model.limits import Limits
from gitsync.model.objects import ValuePath
from gitsync.render.parse.document import (
    LineCounter,
    Outline,
    ParsedDocument,
    ParseError,
    too_deep,
)
from gitsync.render.parse.scalars import BadScalar, json_number

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_TOKEN = re.compile(rf"({_STRING})(\s*+:)?|[\[\]{{}}]|[^\s,\[\]{{}}]+")
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_SPACE = re.compile(r"[ \t\n]*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LONGEST_INT64 = len(str(-(2**63)))


class NotJson(ParseError):
    """The text is not valid JSON, but may be YAML."""


@dataclass(slots=True)
class _JsonContainer:
    path: ValuePath | None  # None outside the outline
    step: str | int  # the current key of an object, or index of an array


def read_json(
    text: str, first_line: int, limits: Limits, every_field: bool = False
) -> Iterator[ParsedDocument]:
    """Yields each JSON value in the text. Raises ParseError."""
    decoder = json.JSONDecoder(parse_int=_integer, parse_float=_float, parse_constant=_float)
    lines = LineCounter(text, first_line)
    start = _skip_space(text, 0)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line = lines.line_at(min(error.pos, len(text) - 1))
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            fix = "check the commas, quotes and brackets here and above; JSON has no comments"
            raise NotJson(line, f"invalid JSON: {cause[0].lower()}{cause[1:]}", fix) from None
        except RecursionError:
            raise too_deep(lines.line_at(start), limits) from None
        except BadScalar as bad:
            raise ParseError(lines.line_at(start), bad.message, bad.fix, tolerable=True) from None
        yield ParsedDocument(value, _outline(_TOKEN.finditer(text, start, end), lines, limits, every_field))
        start = _skip_space(text, end)


def is_json_with_comments(text: str) -> bool:
    """Whether it is the dialect of tsconfig.json and its like: comments and trailing commas."""
    bare = _STRING_OR_COMMENT.sub(_keep_strings, text)
    if bare == text:
        return False
    try:
        json.loads(_STRING_OR_TRAILING_COMMA.sub(_keep_strings, bare))
    except (ValueError, RecursionError):
        return False
    return True


def _outline(
    tokens: Iterator[re.Match[str]], lines: LineCounter, limits: Limits, every_field: bool
) -> Outline:
    """Scans valid JSON for what the `json` module does not report: lines, depth and lone surrogates."""
    outline = Outline(every_field=every_field)
    top = _JsonContainer(None, "")
    stack: list[_JsonContainer] = []
    for token in tokens:
        text, string, colon = token.group(0, 1, 2)
        if string and "\\u" in string and _SURROGATE.search(json.loads(string)):
            message = "a string has half of a surrogate pair, which is not a valid character"
            raise ParseError(lines.line_at(token.start()), message, "remove the escape", tolerable=True)
        if text in ("}", "]"):
            top = stack.pop()
            continue
        if not stack:
            outline.note((), lines.line_at(token.start()))
        elif top.path is not None and (colon or isinstance(top.step, int)):
            top.step = top.step + 1 if isinstance(top.step, int) else json.loads(string)
            outline.note((*top.path, top.step), lines.line_at(token.start()))
        if text in ("{", "["):
            path = outline.child(top.path, top.step) if stack else ()
            stack.append(top)
            top = _JsonContainer(path, "" if text == "{" else -1)
            if len(stack) > limits.nesting:
                raise too_deep(lines.line_at(token.start()), limits)
    return outline


def _integer(digits: str) -> Any:
    return json_number(int(digits) if len(digits) <= _LONGEST_INT64 else float(digits))


def _float(digits: str) -> Any:
    return json_number(float(digits))


def _skip_space(text: str, offset: int) -> int:
    space = _SPACE.match(text, offset)
    return space.end() if space else offset


def _keep_strings(match: re.Match[str]) -> str:
    return match[1] or ""
