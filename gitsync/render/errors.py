"""The errors that all ways of rendering share, and how a failed tool's output is made safe to show."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gitsync.model.files import File
from gitsync.model.limits import Limits, how_to_raise
from gitsync.model.objects import Manifest
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import MASK, REDACTOR

_LONGEST = 1200
# The redactor cannot know a value again once Go has cut it short, refolded it, or printed it as bytes.
_RESPELT = re.compile(
    r"`[^`]*`|\[(?:\d+ )+\d+\]|\[\](?:byte|uint8)\{[^}]*\}|\bmap\[.*\]"
    r"|(?<=unknown anchor ')[^']*"  # an unquoted value that starts with `*`
    r'|(?<=\[patch: ").*(?="\])|(?<=node contents:\n).*|(?<=invalid utf8 bytes : ).*'
    r'|(?:(?<="data":)|(?<="stringData":))\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}'  # of an object printed as JSON
    r"|\b\d\.\d+e\+\d+"  # a long number, which Helm holds as a float
    r"|(?<=': )'(?:[^'\\]|\\.)*'|(?<=: got )-?\d\S*(?=, want)",  # a value that a chart's schema refuses
    re.DOTALL,
)
_NETWORK_ERROR = re.compile(
    r"connection (refused|reset|closed)|no such host|timed? ?out|deadline exceeded|network is unreachable"
    r"|no route to host|temporary failure|server misbehaving|dial tcp|\bEOF\b|broken pipe|proxyconnect"
    r"|could ?n.t (resolve|connect)|failed to connect|empty reply|hung up|throttl|too many requests"
    r"|(status code|error|status|\s):? (408|429|5\d\d)\b",
    re.IGNORECASE,
)
MOST_PROBLEMS = 100


class BuildError(Exception):
    """Helm or Kustomize failed. `cause` completes the problem's message, and is not yet masked."""

    def __init__(self, problem: Problem, cause: str) -> None:
        super().__init__(problem.message)
        self.problem = problem
        self.cause = cause


def is_network_error(stderr: str) -> bool:
    return bool(_NETWORK_ERROR.search(stderr))


def error_part(stderr: str) -> str:
    """The error in a tool's stderr, without the warnings above it or advice about the tool's flags."""
    text = re.split(r"^Error: ", stderr, maxsplit=1, flags=re.MULTILINE)[-1]
    return text.replace("Use --debug flag to render out invalid YAML", "")


def without_quoted_input(text: str) -> str:
    return _RESPELT.sub(MASK, text)


def one_line(text: str) -> str:
    """The text masked, on one line and shortened. It is masked first, so that no secret is split."""
    text = " ".join(REDACTOR.text(text.replace("\t", " ")).split())
    if len(text) > _LONGEST:
        return f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"
    return text or "it gave no reason"


def failure(problems: Sequence[Problem], *limit: Problem) -> Failure:
    shown = sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))[:MOST_PROBLEMS]
    if len(problems) > len(shown):
        shown.append(
            Problem(f"there are more problems than these {MOST_PROBLEMS}", "fix these to see the rest")
        )
    return Failure(*limit, *shown)


def too_large(file: File, limits: Limits) -> Problem:
    message = f"the file has {file.size:,} bytes, over the file size limit of {limits.file_bytes:,}"
    return Problem(
        message, f"split it, move it out of the app's path, or {how_to_raise('file_bytes')}", file.path
    )


def app_too_large(file: str | None, limits: Limits) -> Problem:
    message = (
        f"the app's files, with aliases expanded, are over the app size limit of {limits.app_bytes:,} bytes"
    )
    return Problem(message, f"split the app, or {how_to_raise('app_bytes')}", file)


def too_many(first_over: Manifest, limits: Limits) -> Problem:
    message = f"the app has more objects than the limit of {limits.objects:,}"
    return Problem.at(first_over.origin, message, fix=f"split the app, or {how_to_raise('objects')}")


class BadReference(Exception):
    """A file refers to something that cannot be used. The text completes "NAME …"."""

    def __init__(self, why: str, fix: str, *, transient: bool = False) -> None:
        super().__init__(why)
        self.fix = fix
        self.transient = transient

    def at(self, name: str, file: str | None, line: int | None = None) -> Failure:
        return Failure(Problem(one_line(f"{name} {self}"), self.fix, file, line, transient=self.transient))
