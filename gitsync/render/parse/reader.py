"""Reads a file's bytes as YAML or JSON documents. Like kubectl, it first splits the text at `---`."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice

from gitsync.model.limits import Limits
from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem
from gitsync.render.parse.document import FileProblem, LineCounter, ParsedDocument, ParseError, line_at
from gitsync.render.parse.json_reader import NotJson, is_json_with_comments, read_json
from gitsync.render.parse.yaml_reader import read_yaml

_SEPARATOR = re.compile(r"---(?<![^\n]---)(?=[ \t\n#])[ \t]*")  # a leading `^` would make the search slow
_DIRECTIVE = re.compile(r"^%YAML [0-9.]+", re.MULTILINE)
_NO_CONTENT = re.compile(r"(?:\s++|#[^\n]*+|\.\.\.(?=\s))*+")
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
_MEANT_AS_JSON = re.compile(r'[\s\[]*+\{\s*+"')
_STARTS_LIKE_JSON_OR_A_COMMENT = re.compile(r"\s*([{\[]|//|/\*)")
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Joining files leaves each one's mark at the start of a line.
_MARK_AT_LINE_START = re.compile(r"^\ufeff+", re.MULTILINE)
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SAVE_AS_UTF8 = "save the file as UTF-8"
MOST_PROBLEMS_IN_A_FILE = 20


def parse(name: str, content: bytes, limits: Limits) -> list[ParsedDocument]:
    found = list(documents_in(content, limits))
    if problems := list(
        islice((item for item in found if isinstance(item, FileProblem)), MOST_PROBLEMS_IN_A_FILE)
    ):
        raise Failure(*(problem.in_file(name) for problem in problems))
    return [item for item in found if isinstance(item, ParsedDocument)]


def parse_map(name: str, content: bytes, limits: Limits) -> Json:
    """Parses only the first document, as Kustomize and Helm do with their own files. It must be a map."""
    documents = parse(name, content, limits)
    if not documents:
        return {}
    if not isinstance(value := documents[0].value, dict):
        fix = "write `key: value`, with a space after the colon"
        raise Failure(Problem("the file is not a map of keys", fix, name, documents[0].line))
    return value


def as_json(section: Json) -> Json:
    """Converts a part of the app's configuration to JSON types. It may hold numeric keys."""
    return dict(json.loads(json.dumps(section, default=str)))


def line_of(words: str, content: bytes) -> int | None:
    """The first line that has `words` outside a comment."""
    written = re.compile(rf"(?<![\w./-]){re.escape(words.strip().partition(chr(10))[0])}(?![\w./-])")
    lines = enumerate(content.decode(errors="replace").split("\n"), 1)
    return next((number for number, line in lines if written.search(re.split(r"(?:^|\s)#", line)[0])), None)


def documents_in(
    content: bytes, limits: Limits, *, every_field: bool = False
) -> Iterator[ParsedDocument | FileProblem]:
    """Yields each document that is not empty, or the reason why it cannot be read."""
    try:
        text = _decode(content)
    except ParseError as error:
        yield error.problem
        return
    if ("<<<<<<<" in text or ">>>>>>>" in text) and (marker := _CONFLICT_MARKER.search(text)):
        fix = "finish the merge: keep one side and remove the markers"
        yield FileProblem(line_at(text, marker.start()), "the file has an unresolved Git merge conflict", fix)
        return
    if "%YAML" in text:
        text = _DIRECTIVE.sub("", text)
    for first_line, part in _parts(text):
        try:
            for document in _read_part(part, first_line, limits, every_field):
                if document.value not in (None, {}, []):
                    yield document
        except ParseError as error:
            yield error.problem


def _parts(text: str) -> Iterator[tuple[int, str]]:
    lines = LineCounter(text, 1)
    start = 0
    for separator in _SEPARATOR.finditer(text):
        yield lines.line_at(start), text[start : separator.start()]
        start = separator.end()
    yield lines.line_at(start), text[start:]


def _read_part(text: str, first_line: int, limits: Limits, every_field: bool) -> Iterator[ParsedDocument]:
    if _NO_CONTENT.fullmatch(text):
        return
    if _STARTS_LIKE_JSON_OR_A_COMMENT.match(text):
        yield from _read_json_or_flow_yaml(text, first_line, limits, every_field)
    elif document := read_yaml(text, first_line, limits, every_field):
        yield document


def _read_json_or_flow_yaml(
    text: str, first_line: int, limits: Limits, every_field: bool
) -> Iterator[ParsedDocument]:
    values = read_json(text, first_line, limits, every_field)
    try:
        # The first is held back until it is clear that no YAML, such as a comment, follows it.
        opening = list(islice(values, 2))
    except NotJson as not_json:
        if document := _read_flow_yaml(text, first_line, limits, every_field, not_json):
            yield document
    else:
        yield from opening
        yield from values


def _read_flow_yaml(
    text: str, first_line: int, limits: Limits, every_field: bool, not_json: NotJson
) -> ParsedDocument | None:
    if is_json_with_comments(text):
        raise ParseError(not_json.problem.line, "JSON cannot have comments", "remove them", tolerable=True)
    try:
        return read_yaml(text, first_line, limits, every_field)
    except ParseError as not_yaml:
        raise (not_json if _MEANT_AS_JSON.match(text) else not_yaml) from None


def _decode(content: bytes) -> str:
    """Decodes a file, removes byte-order marks, and ends every line with a line feed. Raises ParseError."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        is_legacy_text = not _BINARY_BYTE.search(content)
        message = f"the file is not valid {encoding.upper()}"
        raise ParseError(line, message, _SAVE_AS_UTF8, tolerable=is_legacy_text) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        message = "the file has NUL bytes: it is binary, or UTF-16 with no byte-order mark"
        raise ParseError(line_at(text, text.index("\0")), message, _SAVE_AS_UTF8)
    if "\ufeff" in text:
        text = _MARK_AT_LINE_START.sub("", text)
    return text if text.endswith("\n") else text + "\n"
