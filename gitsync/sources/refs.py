"""Decides which of a remote's refs a name or a `semver:RANGE` means. It does no I/O."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from semantic_version import NpmSpec, Version

from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable

HEAD = "HEAD"
BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
FULL_SHA = re.compile(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
SHORT_SHA = re.compile(r"[0-9a-fA-F]{7,63}")
_MALFORMED = re.compile(r"\A(-|\Z)|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")
_SUGGESTIONS = 3
_SEMVER = "semver:"


def check_name(ref: str) -> None:
    if ref.startswith(_SEMVER):
        Range(ref)
    elif _MALFORMED.search(ref):
        message = f"{ref!r} is not a valid ref"
        raise Failure(
            Problem(message, "give --ref a branch, a tag, a commit SHA, a full refs/... name or semver:RANGE")
        )


def parse_listing(output: bytes) -> dict[str, str]:
    """The commit of each ref. A tag's peeled line follows its own, and so replaces it."""
    lines = (line.partition("\t") for line in output.decode(errors="surrogateescape").split("\n"))
    return {name.removesuffix("^{}"): sha for sha, _, name in lines if FULL_SHA.fullmatch(sha)}


def candidates(ref: str) -> list[str]:
    return [ref] if ref == HEAD or ref.startswith("refs/") else [BRANCHES + ref, TAGS + ref]


def full_name(ref: str, listing: Mapping[str, str], url: str) -> str | None:
    if ref.startswith(_SEMVER):
        tags = (name.removeprefix(TAGS) for name in listing if name.startswith(TAGS))
        return TAGS + Range(ref).highest(tags, url)
    found = [name for name in candidates(ref) if name in listing]
    if len(found) > 1:
        message = f"{ref!r} is both a branch and a tag in {url}"
        raise Failure(Problem(message, f"use --ref {found[0]} or --ref {found[1]}"))
    if not found and "/" in ref and f"refs/{ref}" in listing:  # as in git: tags/v1, pull/7/head
        return f"refs/{ref}"
    return found[0] if found else None


def not_found(ref: str, listing: Mapping[str, str], url: str) -> Failure:
    if not listing:
        return Failure(Problem(f"{url} is empty: it has no branch or tag", "commit the manifests, and push"))
    if ref == HEAD:
        fix = f"set its default branch, or give --ref one such as {_nearest('main', listing)}"
        return Failure(Problem(f"the HEAD of {url} points at no branch", fix))
    kinds = "ref" if ref.startswith("refs/") else "branch or tag"
    if SHORT_SHA.fullmatch(ref):
        kinds = "branch, tag or commit"
    fix = f"push it, or change --ref; the nearest that exist: {_nearest(ref, listing)}"
    return Failure(Problem(f"{url} has no {kinds} {ref!r}", fix))


def _nearest(ref: str, listing: Mapping[str, str]) -> str:
    names = set(listing) if ref.startswith("refs/") else {_short(name) for name in listing}
    return printable(", ".join(difflib.get_close_matches(ref, list(names), _SUGGESTIONS, cutoff=0)))


def _short(name: str) -> str:
    return name.removeprefix(BRANCHES) if name.startswith(BRANCHES) else name.removeprefix(TAGS)


class _Alternative(NamedTuple):
    wanted: Any
    excluded: list[Any]


class Range:
    def __init__(self, ref: str) -> None:
        self._text = ref.removeprefix(_SEMVER).strip()
        try:
            self._alternatives = [_parse(part) for part in self._text.split("||")]
        except ValueError:
            fix = "write one such as semver:1.x, semver:~1.4 or 'semver:>=1.2 <2'"
            raise Failure(Problem(f"{self._text!r} is not a valid version range", fix)) from None

    def highest(self, tags: Iterable[str], url: str) -> str:
        """The highest tag in the range. Of equal ones, such as 1.0.0 and v1.0.0, the last by name wins."""
        versions = {tag: version for tag in sorted(tags, reverse=True) if (version := _version(tag))}
        ranked = sorted(versions, key=versions.__getitem__, reverse=True)
        for tag in ranked:
            if self._holds(versions[tag]):
                return tag
        fix = "push a tag such as v1.2.3, with all three numbers"
        if ranked:
            fix = f"push one, or change the range; the highest that exist: {', '.join(ranked[:_SUGGESTIONS])}"
        raise Failure(Problem(f"{url} has no tag in the range {self._text!r}", fix))

    def _holds(self, version: Any) -> bool:
        return any(
            version in wanted and not any(version in spec for spec in excluded)
            for wanted, excluded in self._alternatives
        )


def _parse(text: str) -> _Alternative:
    """Parses a range, with what Helm and Flux allow but npm does not: `,`, spaces, `~>` and `!=`."""
    text = re.sub(r"([<>=~^])\s*v?", r"\1", text.replace(",", " ").replace("~>", "~"))
    terms = [term.removeprefix("v") for term in text.split()]
    if not terms or "-" in (terms[0], terms[-1]):
        raise ValueError("a version is missing")
    wanted = " ".join(term for term in terms if not term.startswith("!="))
    try:
        return _Alternative(NpmSpec(wanted or "*"), [NpmSpec(t[1:]) for t in terms if t.startswith("!=")])
    except (AttributeError, TypeError) as error:  # how the library meets a malformed "A - B"
        raise ValueError(text) from error


def _version(tag: str) -> Any:
    try:
        return Version(tag.removeprefix("v")).truncate("prerelease")  # build metadata has no order
    except ValueError:
        return None
