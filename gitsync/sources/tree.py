"""A cached commit as a Tree, which all apps of the repository share."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Generic, TypeVar

from gitsync.model.files import MANIFEST_SUFFIXES, File
from gitsync.model.limits import MIB
from gitsync.model.problems import Failure
from gitsync.sources import objects
from gitsync.sources.cache import Cache
from gitsync.sources.client import GitClient, GitError
from gitsync.sources.objects import CommitListing

_ATTEMPTS = 3
# Each read starts a git process. This many reads suggest many small apps, so reading ahead is cheaper.
_READS_BEFORE_READING_AHEAD = 8
_READ_AHEAD_BYTES = 4 * MIB
_LARGEST_FILE_READ_AHEAD = MIB // 16
T = TypeVar("T")
V = TypeVar("V")


class CommitTree:
    """A commit's files, without submodules. It pins the commit, and rebuilds a damaged cache."""

    def __init__(
        self, git: GitClient, cache: Cache, sha: str, *, tip_of: str | None, like: CommitTree | None = None
    ) -> None:
        """Fetches and lists the commit. `like` is another commit that probably has mostly the same files."""
        self._git = git
        self._cache = cache
        self._sha = sha
        self._tip_of = tip_of
        self._store = cache.store(sha).path
        base = like._listing if like else None
        [listed] = self._repairing(lambda: self._list(base))
        self._listing: CommitListing = listed
        self._in_memory = self._listing.contents  # replaced rather than changed
        self._reads = 0
        self._reading_ahead = threading.Lock()
        self.files = self._listing.files
        self.raw_commit = self._listing.raw_commit
        self.commit = objects.describe_commit(sha, self.raw_commit)
        self.submodules = sorted([file for file in self.files.values() if file.kind == "submodule"])

    def read(self, files: Sequence[File]) -> Iterator[bytes]:
        self._git.check_open()
        if any(file.blob not in self._in_memory for file in files):
            self._read_ahead_if_due(files[0].path)
        in_memory = self._in_memory
        blobs = [file.blob for file in files if file.blob not in in_memory]
        done = 0

        def read_the_rest() -> Generator[tuple[str, bytes], None, None]:
            return objects.read_objects(self._git, self._store, blobs[done:])

        with closing(self._repairing(read_the_rest)) as contents:
            for file in files:
                if (content := in_memory.get(file.blob)) is None:
                    _, content = next(contents)
                    done += 1
                yield content

    def mark_used(self) -> None:
        self._pin.mark_used()

    def _list(self, base: CommitListing | None) -> Generator[CommitListing, None, None]:
        place = self._git, self._store, self._sha
        yield (base and objects.list_from_diff(*place, base)) or objects.list_commit(*place)

    def _read_ahead_if_due(self, path: str) -> None:
        """Loads small manifests into memory, once per commit, starting with the top folder of `path`."""
        with self._reading_ahead, suppress(GitError):  # reading the file itself will report the damage
            self._reads += 1
            if self._reads != _READS_BEFORE_READING_AHEAD:
                return
            top, room, blobs = path.partition("/")[0], _READ_AHEAD_BYTES, []
            for file in sorted(self.files.values(), key=lambda file: not file.path.startswith(top)):
                is_small = file.kind == "file" and file.size <= min(room, _LARGEST_FILE_READ_AHEAD)
                if is_small and file.path.endswith(MANIFEST_SUFFIXES):
                    blobs.append(file.blob)
                    room -= file.size
            contents = [content for _, content in objects.read_objects(self._git, self._store, blobs)]
            self._in_memory = {**self._in_memory, **dict(zip(blobs, contents, strict=True))}

    def _repairing(self, attempt: Callable[[], Generator[T, None, None]]) -> Generator[T, None, None]:
        for attempts_left in reversed(range(_ATTEMPTS)):
            pin = self._pin = self._cache.obtain(self._sha, tip_of=self._tip_of)
            try:
                yield from attempt()
                return
            except GitError as error:
                if not attempts_left:
                    raise self._cache.unusable(error, transient=True) from None
                self._cache.discard_damaged(self._sha, pin)


class SharedCache(Generic[V]):
    """Creates each value once for all callers, and keeps it for as long as any of them does."""

    def __init__(self, *, keep: Callable[[V], bool] = lambda value: True) -> None:
        self._keep = keep
        self._made: weakref.WeakValueDictionary[str, V] = weakref.WeakValueDictionary()
        self._pending: dict[str, Future[V]] = {}
        self._lock = threading.Lock()

    def get(self, key: str, make: Callable[[], V]) -> V:
        """Returns the value, calling `make` if needed. Concurrent callers share its result or its Failure."""
        with self._lock:
            if (value := self._made.get(key)) is not None:
                return value
            own: Future[V] = Future()
            first = self._pending.setdefault(key, own)
        if first is not own:
            if isinstance(error := first.exception(), Failure):
                raise Failure(*error.problems)
            return first.result()
        try:
            value = make()
        except BaseException as error:
            own.set_exception(error)
            raise
        else:
            own.set_result(value)
            return value
        finally:
            with self._lock:
                del self._pending[key]
                if value is not None and self._keep(value):
                    self._made[key] = value
