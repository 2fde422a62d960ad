"""The bare repositories in the cache. They can be deleted at any time. Writers hold the cache's lock."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from gitsync.sources.client import GitClient, GitError
from gitsync.sources.credentials import logged_in
from gitsync.sources.faults import known_problem
from gitsync.sources.refs import BRANCHES, TAGS
from gitsync.sources.remote import Remote

_FETCH = dict.fromkeys(("quiet", "prune", "no_tags", "no_recurse_submodules", "no_write_fetch_head"), True)
_LEFT_BY_A_KILLED_GIT = (
    "*.lock",
    "shallow_*",
    "refs/**/*.lock",
    "objects/pack/*.keep",
    "objects/pack/tmp_*",
    "objects/pack/.tmp-*",
)
_MOST_PACKS = 64


class BareRepository:
    def __init__(self, git: GitClient, remote: Remote, path: Path, object_format: str) -> None:
        self.path = path
        self._remote = remote
        self._git = git
        self._object_format = object_format

    def fetch(self, *refspecs: str, **options: Any) -> None:
        self._make_ready()
        with logged_in(self._git, self._remote) as git:
            git.run("fetch", *refspecs, url=self._remote.connected.url, at=self.path, **_FETCH, **options)

    def fetch_commits_only(self, sha: str, *, depth: int) -> None:
        """Fetches a commit and its ancestors without their files, if the server allows filters."""
        self._make_ready()
        # git records a filter under its remote's name.
        named = [f"remote.gitsync.url={self._remote.connected.url}"]
        options = {**_FETCH, "depth": depth, "filter": "tree:0"}
        with logged_in(self._git, self._remote) as git:
            git.run("fetch", "gitsync", f"{sha}:refs/tip", at=self.path, config=named, **options)

    def ancestry(self, sha: str, limit: int, *, first_parent: bool) -> list[str]:
        """The commit and its ancestors, newest first. No parent comes before its child."""
        options = {"date_order": True, "max_count": limit, "first_parent": first_parent}
        listing = self._git.run("rev-list", sha, "--", at=self.path, **options)
        return listing.decode().split()

    def copy_from(self, other: BareRepository, refspec: str) -> None:
        """Copies one commit, even if the user's Git configuration forbids local fetches."""
        self._make_ready()
        config = ["protocol.version=2", "protocol.file.allow=always"]
        self._git.run("fetch", refspec, url=str(other.path), at=self.path, config=config, depth=1, **_FETCH)

    def pack_count(self) -> int:
        return sum(1 for _ in self.path.glob("objects/pack/pack-*.pack"))

    def drop_unreferenced(self) -> None:
        self._make_ready()
        self._git.run("repack", at=self.path, a=True, d=True, n=True, quiet=True, no_write_bitmap_index=True)
        self._git.run("prune", at=self.path, expire="now")

    def is_intact(self) -> bool:
        try:
            self._git.run("fsck", at=self.path, no_dangling=True)
        except GitError:
            return False
        return True

    def discard(self) -> None:
        """Deletes the repository. It is renamed first, so that readers never see it half deleted."""
        discarded = self.path.with_name("discarded")
        _remove(discarded)
        with suppress(FileNotFoundError):
            self.path.rename(discarded)
        _remove(discarded)

    def _make_ready(self) -> None:
        if not self.path.exists():
            options = {"quiet": True, "bare": True, "template": "", "object_format": self._object_format}
            self._git.run("init", at=self.path, **options)
        for pattern in _LEFT_BY_A_KILLED_GIT:
            for leftover in list(self.path.glob(pattern)):
                _remove(leftover)


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


class FullClone(BareRepository):
    """All branches and tags, for what a shallow fetch cannot do: old servers and abbreviated SHAs."""

    def update(self, also: str | None = None) -> None:
        """Fetches every branch and tag, and `also` one more ref."""
        refspecs = [f"+{prefix}*:{prefix}*" for prefix in (BRANCHES, TAGS)]
        if also:
            refspecs.append(f"+{also}:refs/also")
        if self.pack_count() >= _MOST_PACKS:
            self.discard()
        try:
            # Without --update-shallow, git skips the refs of a shallow remote such as a CI checkout.
            self.fetch(*refspecs, update_shallow=True)
        except GitError as error:
            if known_problem(self._remote, error) or self.is_intact():
                raise
            self.discard()
            self.fetch(*refspecs, update_shallow=True)

    def commits_starting_with(self, prefix: str) -> list[str]:
        commits = self._git.run("rev-list", at=self.path, branches=True, tags=True).decode().split()
        return [sha for sha in commits if sha.startswith(prefix)]
