"""Which of a remote's refs a name means. No I/O."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping

from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable
from gitsync.sources import versions

HEAD = "HEAD"
BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
FULL_SHA = re.compile(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
SHORT_SHA = re.compile(r"[0-9a-fA-F]{7,63}")
_MALFORMED = re.compile(r"\A(-|\Z)|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")
_SUGGESTIONS = 3


def check_name(ref: str) -> None:
    if ref.startswith(versions.PREFIX):
        versions.Range(ref)
    elif _MALFORMED.search(ref):
        message = f"{ref!r} is not a valid ref"
        raise Failure(
            Problem(message, "give --ref a branch, a tag, a commit SHA, a full refs/... name or semver:RANGE")
        )


def listing_arguments(refs: Collection[str]) -> tuple[list[str], dict[str, bool]]:
    """The patterns and options for ls-remote: enough to suggest other names, but no pull requests."""
    if any(ref.startswith("refs/") and not ref.startswith((BRANCHES, TAGS)) for ref in refs):
        return [], {}
    if HEAD in refs:
        return [HEAD, f"{BRANCHES}*", f"{TAGS}*"], {}
    return [], {"heads": True, "tags": True}


def parse_listing(output: bytes) -> dict[str, str]:
    """The commit of each ref. A tag's peeled line follows its own, and so replaces it."""
    lines = (line.partition("\t") for line in output.decode(errors="surrogateescape").split("\n"))
    return {name.removesuffix("^{}"): sha for sha, _, name in lines if FULL_SHA.fullmatch(sha)}


def full_name(ref: str, listing: Mapping[str, str], url: str) -> str | None:
    if ref.startswith(versions.PREFIX):
        tags = (name.removeprefix(TAGS) for name in listing if name.startswith(TAGS))
        return TAGS + versions.Range(ref).highest(tags, url)
    candidates = [ref] if ref == HEAD or ref.startswith("refs/") else [BRANCHES + ref, TAGS + ref]
    found = [name for name in candidates if name in listing]
    if len(found) > 1:
        message = f"{ref!r} is both a branch and a tag in {url}"
        raise Failure(Problem(message, f"use --ref {found[0]} or --ref {found[1]}"))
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
