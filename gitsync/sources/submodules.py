"""A commit's tree with its submodules' files in place."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gitsync.model.files import File, Tree
from gitsync.model.problems import Failure, Problem
from gitsync.sources import gitmodules
from gitsync.sources.cache import Cache
from gitsync.sources.client import GitClient, GitTimeout
from gitsync.sources.credentials import list_remote
from gitsync.sources.remote import Remote
from gitsync.sources.shared import Shared
from gitsync.sources.tree import CommitTree

MOST_SUBMODULES = 200  # nested ones too: a few small repositories could otherwise multiply without end
_PROBE_SHARE_OF_TIMEOUT = 1 / 24


class JoinedTree:
    """Reading a submodule that could not be fetched raises the reason."""

    def __init__(self) -> None:
        self.parts: list[CommitTree] = []
        self.is_whole = True
        self._files: dict[str, File] = {}
        self._owners: dict[str, CommitTree | tuple[Problem, ...]] = {}

    @property
    def files(self) -> Mapping[str, File]:
        return self._files

    def read(self, files: Sequence[File]) -> Iterator[bytes]:
        for owner, run in itertools.groupby(files, lambda file: self._owners[file.path]):
            if isinstance(owner, tuple):
                raise Failure(*owner)
            yield from owner.read(list(run))

    def add_files(self, prefix: str, tree: CommitTree) -> None:
        self.parts.append(tree)
        for file in tree.files.values():
            if file.kind != "submodule":
                self._add(file._replace(path=prefix + file.path), tree)

    def add_missing(self, link: File, failure: Failure) -> None:
        problems = (
            replace(problem, message=f"cannot fetch this submodule: {problem.message}", file=link.path)
            for problem in failure.problems
        )
        self._add(link, tuple(problems))
        self.is_whole = False

    def _add(self, file: File, owner: CommitTree | tuple[Problem, ...]) -> None:
        self._files[file.path] = file
        self._owners[file.path] = owner


class Submodules:
    """Those of one repository. They are cached inside its folder, where no other's login can reach them."""

    def __init__(self, git: GitClient, remote: Remote, cache: Cache) -> None:
        self._git = git
        self._remote = remote
        self._folder = cache.submodules_folder
        self._trees: weakref.WeakValueDictionary[tuple[str, str], CommitTree] = weakref.WeakValueDictionary()
        self._addresses: weakref.WeakKeyDictionary[CommitTree, dict[str, str]] = weakref.WeakKeyDictionary()
        self._joined: Shared[JoinedTree] = Shared(keep=lambda joined: joined.is_whole)
        self._hung_servers: set[str] = set()

    def joined(self, top: CommitTree) -> Tree:
        if not top.submodules:
            return top
        joined = self._joined.get(top.commit.sha, lambda: self._join(top))
        for part in joined.parts:
            part.mark_asked_for()
        return joined

    def _join(self, top: CommitTree) -> JoinedTree:
        joined = JoinedTree()
        pending = [("", top, self._remote)]
        count = itertools.count(1)
        for prefix, tree, parent in pending:  # grows as nested ones are found
            joined.add_files(prefix, tree)
            for link in tree.submodules:
                try:
                    _check_count(next(count))
                    remote = gitmodules.locate(self._addresses_in(tree).get(link.path), parent)
                    pending.append((f"{prefix}{link.path}/", self._tree(remote, link.blob), remote))
                except Failure as failure:
                    self._git.check_open()
                    joined.add_missing(link._replace(path=prefix + link.path), failure)
        return joined

    def _addresses_in(self, tree: CommitTree) -> dict[str, str]:
        if tree not in self._addresses:
            self._addresses[tree] = gitmodules.addresses(self._git, tree)
        return self._addresses[tree]

    def _tree(self, remote: Remote, sha: str) -> CommitTree:
        tree = self._trees.get((remote.url, sha))
        if tree is None:
            tree = self._trees[remote.url, sha] = self._load(remote, sha)
        return tree

    def _load(self, remote: Remote, sha: str) -> CommitTree:
        git = replace(self._git, subject=remote.url)
        cache = Cache(git, remote, self._folder)
        try:
            if remote.origin in self._hung_servers and not cache.holds(sha):
                self._probe(git, remote)
            return CommitTree(git, cache, sha, tip_of=None)
        except GitTimeout:
            self._hung_servers.add(remote.origin)
            raise

    def _probe(self, git: GitClient, remote: Remote) -> None:
        """Spares each later commit the whole deadline, as apps that do not read the submodule wait too."""
        list_remote(replace(git, timeout=git.timeout * _PROBE_SHARE_OF_TIMEOUT), remote, heads=True)
        self._hung_servers.discard(remote.origin)


def _check_count(count: int) -> None:
    if count > MOST_SUBMODULES:
        message = f"the commit has more than the limit of {MOST_SUBMODULES}, counting nested ones"
        raise Failure(Problem(message, "split the repository"))
