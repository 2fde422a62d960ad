"""A full clone, for what a shallow fetch cannot do: old servers, and abbreviated SHAs."""

from __future__ import annotations

from pathlib import Path

from gitsync.sources import refs
from gitsync.sources.bare import BareRepository
from gitsync.sources.client import GitClient, GitError
from gitsync.sources.faults import known_fault
from gitsync.sources.remote import Remote

_MOST_PACKS = 64


class History(BareRepository):
    def __init__(self, git: GitClient, path: Path, object_format: str, remote: Remote) -> None:
        super().__init__(git, path, object_format)
        self._remote = remote

    def update(self, also: str | None = None) -> None:
        """Fetches every branch and tag, and `also` one more ref."""
        refspecs = [f"+{prefix}*:{prefix}*" for prefix in (refs.BRANCHES, refs.TAGS)]
        if also:
            refspecs.append(f"+{also}:refs/also")
        if self.pack_count() >= _MOST_PACKS:
            self.discard()
        try:
            self._fetch_from_remote(refspecs)
        except GitError as error:
            if known_fault(self._remote, error) or self.is_sound():
                raise
            self.discard()
            self._fetch_from_remote(refspecs)

    def commits_starting_with(self, prefix: str) -> list[str]:
        commits = self._git.run("rev-list", at=self.path, branches=True, tags=True).decode().split()
        return [sha for sha in commits if sha.startswith(prefix)]

    def _fetch_from_remote(self, refspecs: list[str]) -> None:
        # A CI checkout is shallow itself, and its refs would be skipped without this option.
        self.fetch(self._remote, *refspecs, update_shallow=True)
