"""Marks a cached commit as in use, for every process that shares the cache.

The mark is a shared lock on the commit's ref file, so it ends with its holder even after a crash.
The file's modification time says when the commit was last used.
"""

from __future__ import annotations

import fcntl
import os
import time
import weakref
from contextlib import suppress
from pathlib import Path


class CommitPin:
    """Keeps a commit in the cache until this object is garbage collected."""

    def __init__(self, ref: Path) -> None:
        self._ref = ref
        self._descriptor = os.open(ref, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    @classmethod
    def take(cls, ref: Path) -> CommitPin | None:
        """Pins a commit. Returns None if it is not cached, or is being removed."""
        try:
            pin = cls(ref)
        except (FileNotFoundError, NotADirectoryError, BlockingIOError):
            return None
        return pin if pin.is_current() else None

    def is_current(self) -> bool:
        """Whether the pin is still valid. It is not after the cache was deleted or rebuilt."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._ref.stat())
        except OSError:
            return False

    def mark_used(self) -> None:
        now = time.time_ns()  # finer than the file system's own clock
        os.utime(self._descriptor, ns=(now, now))


def drop_all_but_recent(refs: Path, recent: int) -> None:
    """Removes the ref files in a folder that are neither pinned nor recently used."""
    for ref in sorted(refs.glob("*"), key=lambda ref: ref.stat().st_mtime_ns, reverse=True)[recent:]:
        with ref.open("r+b") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ref.unlink()


def start_of_recent(refs: Path, recent: int) -> int:
    """The time at which the oldest of the `recent` most recently used commits was used."""
    return min(sorted(ref.stat().st_mtime_ns for ref in refs.glob("*"))[-recent:], default=0)


def is_wanted(ref: Path, since: int) -> bool:
    """Whether the commit is pinned, or was used at the time `since` or later."""
    try:
        with ref.open("r+b") as file:
            if os.fstat(file.fileno()).st_mtime_ns >= since:
                return True
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
