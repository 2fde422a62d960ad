"""Fetches a commit's submodules, and adds their files to its tree. `.gitmodules` is not trusted."""

from __future__ import annotations

import itertools
import posixpath
import re
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gitsync.model.files import File, Tree
from gitsync.model.limits import MIB
from gitsync.model.problems import Failure, Problem
from gitsync.sources.cache import Cache
from gitsync.sources.client import GitClient, GitError, GitTimeout
from gitsync.sources.listing import list_remote
from gitsync.sources.remote import Remote
from gitsync.sources.tree import CommitTree, SharedCache

MOST_SUBMODULES = 200  # nested ones too: a few small repositories could otherwise multiply without end
_PROBE_SHARE_OF_TIMEOUT = 1 / 24
_FILE = ".gitmodules"
_LARGEST = MIB
_SERVER_AND_PATH = re.compile(r"([\w+]+://[^/]*/?|(?:[^/\[]*\[[^\]]*\]|[^/:]*):/?)(.*)")


class TreeWithSubmodules:
    """A commit's files and those of its submodules. Reading one that was not fetched raises the reason."""

    def __init__(self) -> None:
        self.parts: list[CommitTree] = []
        self.is_complete = True
        self.files: dict[str, File] = {}
        self._owners: dict[str, CommitTree | tuple[Problem, ...]] = {}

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
        self.is_complete = False

    def _add(self, file: File, owner: CommitTree | tuple[Problem, ...]) -> None:
        self.files[file.path] = file
        self._owners[file.path] = owner


class Submodules:
    """Fetches one repository's submodules. They are cached in its own folder, away from other logins."""

    def __init__(self, git: GitClient, remote: Remote, cache: Cache) -> None:
        self._git = git
        self._remote = remote
        self._folder = cache.submodules_folder
        self._trees: SharedCache[CommitTree] = SharedCache()
        self._addresses: weakref.WeakKeyDictionary[CommitTree, dict[str, str]] = weakref.WeakKeyDictionary()
        self._joined: SharedCache[TreeWithSubmodules] = SharedCache(keep=lambda joined: joined.is_complete)
        self._hung_servers: set[str] = set()

    def joined(self, top: CommitTree) -> Tree:
        if not top.submodules:
            return top
        joined = self._joined.get(top.commit.sha, lambda: self._join(top))
        for part in joined.parts:
            part.mark_used()
        return joined

    def _join(self, top: CommitTree) -> TreeWithSubmodules:
        joined = TreeWithSubmodules()
        pending = [("", top, self._remote)]
        count = itertools.count(1)
        for prefix, tree, parent in pending:  # grows as nested ones are found
            joined.add_files(prefix, tree)
            for link in tree.submodules:
                try:
                    _check_count(next(count))
                    remote = locate(self._addresses_in(tree).get(link.path), parent)
                    pending.append((f"{prefix}{link.path}/", self._tree(remote, link.blob), remote))
                except Failure as failure:
                    self._git.check_open()
                    joined.add_missing(link._replace(path=prefix + link.path), failure)
        return joined

    def _addresses_in(self, tree: CommitTree) -> dict[str, str]:
        if tree not in self._addresses:
            self._addresses[tree] = addresses(self._git, tree)
        return self._addresses[tree]

    def _tree(self, remote: Remote, sha: str) -> CommitTree:
        return self._trees.get(f"{sha} {remote.url}", lambda: self._load(remote, sha))

    def _load(self, remote: Remote, sha: str) -> CommitTree:
        git = replace(self._git, subject=remote.connected.shown)
        cache = Cache(git, remote, self._folder)
        try:
            if remote.connected.origin in self._hung_servers and not cache.holds(sha):
                self._probe(git, remote)
            return CommitTree(git, cache, sha, tip_of=None)
        except GitTimeout:
            self._hung_servers.add(remote.connected.origin)
            raise

    def _probe(self, git: GitClient, remote: Remote) -> None:
        """Tests a server that hung, with a short deadline. Otherwise every app would wait at each commit."""
        list_remote(replace(git, timeout=git.timeout * _PROBE_SHARE_OF_TIMEOUT), remote, heads=True)
        self._hung_servers.discard(remote.connected.origin)


def _check_count(count: int) -> None:
    if count > MOST_SUBMODULES:
        message = f"the commit has more than the limit of {MOST_SUBMODULES}, counting nested ones"
        raise Failure(Problem(message, "split the repository"))


def addresses(git: GitClient, tree: Tree) -> dict[str, str]:
    """Each submodule's URL as written, by its path."""
    file = tree.files.get(_FILE)
    if file is None or file.kind != "file":
        return {}
    if file.size > _LARGEST:
        raise Failure(
            Problem(f"{_FILE} is over {_LARGEST // MIB} MiB", "keep only the entries of submodules in it")
        )
    [content] = tree.read([file])
    try:
        listing = git.run("config", stdin=content, file="-", no_includes=True, null=True, list=True)
    except GitError as error:
        raise Failure(Problem(f"{_FILE} is malformed: {error}", "correct it in a new commit")) from None
    settings = dict(
        entry.partition("\n")[::2] for entry in listing.decode(errors="surrogateescape").split("\0")
    )
    return {
        posixpath.normpath(path): settings.get(f"{key.removesuffix('.path')}.url", "")
        for key, path in settings.items()
        if key.startswith("submodule.") and key.endswith(".path")
    }


def locate(address: str | None, parent: Remote) -> Remote:
    if not address:
        raise Failure(Problem(f"{_FILE} gives it no URL", "add it with git submodule add, or git rm it"))
    if address.startswith(("./", "../")):
        address = _beside(parent, address)
    remote = Remote(address, top=parent.top)
    remote.check()
    if remote.is_local and not parent.is_local:
        message = "its URL is a local path, which only a local repository may name"
        raise Failure(Problem(message, f"give it a relative, https:// or SSH URL in {_FILE}"))
    return remote


def _beside(parent: Remote, relative: str) -> str:
    if parent.local_path:
        return posixpath.normpath(parent.local_path / relative)
    parts = _SERVER_AND_PATH.fullmatch(parent.url)
    assert parts  # the parent's address passed its check
    server, path = parts[1], posixpath.normpath(posixpath.join(parts[2], relative))
    if path.split("/")[0] == "..":
        raise Failure(Problem(f"its relative URL leads out of {server}", f"correct it in {_FILE}"))
    return f"{server}/{path}" if "://" in server and not server.endswith("/") else server + path
