"""Polls each repository that is in use, once for all its apps, and records the commits that it sees."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from gitsync.config.app import Address, AppSpec
from gitsync.model.digests import digest
from gitsync.model.problems import Failure
from gitsync.model.redact import without_credentials
from gitsync.runtime.queue import FairPool, WorkQueue
from gitsync.sources.repository import Repository
from gitsync.store.commits import RepoAndRef, write_seen_commits
from gitsync.store.store import Store

_POLLS_AT_ONCE = 16
_SECONDS_TO_BATCH_COMMITS = 0.25
_SECONDS_AFTER_A_FAILED_WRITE = 5.0


class Poller:
    def __init__(
        self,
        address: Address,
        cache_dir: Path,
        queue: WorkQueue,
        pool: FairPool,
        poll: Callable[[Poller], None],
    ) -> None:
        self.address = address
        self.topic = (
            f"repository {digest(without_credentials(address.url), length=10)}"  # its name among replicas
        )
        self.repository = Repository(address.url, cache_dir, auth=address.auth)
        self.task = queue.task(pool, lambda: poll(self))
        self.interval: float | None = None
        self.is_polling = False


class Pollers:
    def __init__(self, cache_dir: Path, queue: WorkQueue, poll: Callable[[Poller], None]) -> None:
        self.by_address: Mapping[Address, Poller] = {}  # replaced rather than changed
        pool = FairPool(_POLLS_AT_ONCE, "poll")
        self._new = partial(Poller, cache_dir=cache_dir, queue=queue, pool=pool, poll=poll)

    def keep(self, intervals: Mapping[Address, float]) -> None:
        """Opens and closes pollers so that there are exactly these. One caller at a time."""
        before = self.by_address
        self.by_address = {address: before.get(address) or self._new(address) for address in intervals}
        for address in before.keys() - intervals.keys():
            before[address].task.close()
            before[address].repository.close()
        for address, poller in self.by_address.items():
            if poller.interval != intervals[address]:
                poller.interval = intervals[address]
                poller.task.repeat(poller.interval)


class SeenCommits:
    """Stores each new commit once for its repository and ref. Commits that come together share a write."""

    def __init__(self, store: Store, queue: WorkQueue, pool: FairPool) -> None:
        self._store = store
        self._seen: dict[RepoAndRef, tuple[str, str]] = {}  # the commit, and the replica's identity then
        self._written: dict[RepoAndRef, tuple[str, str]] = {}
        self._lock = threading.Lock()
        self.task = queue.task(pool, self._write)

    def saw(self, app: AppSpec, sha: str, replica: str) -> None:
        source = app.source.repo, app.ref
        with self._lock:
            is_new, self._seen[source] = self._seen.get(source) != (sha, replica), (sha, replica)
        if is_new:
            self.task.request(_SECONDS_TO_BATCH_COMMITS)

    def _write(self) -> float | None:
        with self._lock:
            due = dict(self._seen.items() - self._written.items())
        try:
            write_seen_commits(self._store, due)
        except Failure:
            return _SECONDS_AFTER_A_FAILED_WRITE
        self._written |= due
        return None
