"""Stores the newest commit that a daemon has seen for each repository and ref, once for all its apps."""

from __future__ import annotations

from collections.abc import Mapping

from gitsync.model.digests import digest
from gitsync.model.objects import Json
from gitsync.store.store import RecordPart, Store

_PART = "commits"
_MOST_REFS = 4000  # they fit in a ConfigMap even with the longest replica names

RepoAndRef = tuple[str, str | None]  # the URL has no credentials


def read_seen_commit(store: Store, source: RepoAndRef, replica: str) -> str | None:
    """Returns the commit that this replica saw last. Another replica may have polled at another time."""
    part = store.read("", _PART)
    seen = part.content.get(_key(source), {}) if part else {}
    return seen.get("commit") if seen.get("replica") == replica else None


def write_seen_commits(
    store: Store, commits: Mapping[RepoAndRef, str], replica: str, known: RecordPart | None = None
) -> RecordPart:
    """Stores each commit with the replica that saw it. `known` is the last result, and saves a read."""
    new = {_key(source): {"commit": sha, "replica": replica} for source, sha in commits.items()}

    def edit(old: Json) -> Json:
        others = [(key, seen) for key, seen in old.items() if key not in new]
        return dict([*others, *new.items()][-_MOST_REFS:])

    return store.change("", _PART, edit, known)


def _key(source: RepoAndRef) -> str:
    return digest(list(source), length=16)
