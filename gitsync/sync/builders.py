"""An app's release builders: the one for today's definition, and those that restore a stored one."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gitsync.cluster.target import Target
from gitsync.config import AppSpec, Settings
from gitsync.model.problems import Failure
from gitsync.model.redact import REDACTOR, Redactor
from gitsync.store.record import Record
from gitsync.sync.definitions import Restoration
from gitsync.sync.release import ReleaseBuilder


class ReleaseBuilders:
    """Used on one thread at a time, but any thread may call `close`."""

    def __init__(
        self,
        app: AppSpec,
        settings: Settings,
        record: Record,
        target: Target,
        *,
        read_only_with: Redactor | None = None,
    ) -> None:
        """With `read_only_with`, they store nothing, and tell their secrets only to that redactor."""
        self._redactor = read_only_with or REDACTOR
        self._builder = partial(
            ReleaseBuilder, settings=settings, record=record, target=target, read_only=bool(read_only_with)
        )
        self.today = self._builder(app, redactor=self._redactor)
        self._kept: tuple[Restoration, ReleaseBuilder] | None = None
        self._lock = threading.Lock()
        self._open = {self.today}
        self._is_closed = False

    def for_applying(self, restoration: Restoration) -> ReleaseBuilder:
        """The builder for a release that is applied or enforced. It is kept, and so is its last render."""
        if restoration.restored is None:
            return self.today
        restoration = restoration._replace(entry=None)
        if self._kept is None or self._kept[0] != restoration:
            self.drop_restored()
            self._kept = restoration, self._new(restoration, self._redactor)
        return self._kept[1]

    @contextmanager
    def for_comparing(self, restoration: Restoration) -> Iterator[ReleaseBuilder]:
        """A builder whose secrets do not replace those that the daemon masks for the app."""
        redactor = Redactor()
        builder = self._new(restoration, redactor)
        try:
            yield builder
        except Failure as failure:
            raise type(failure)(*map(redactor.problem, failure.problems)) from None
        finally:
            self._discard(builder)

    def drop_restored(self) -> None:
        if self._kept:
            self._discard(self._kept[1])
            self._kept = None

    def have_inputs_changed(self) -> bool:
        builders = [self.today, self._kept[1]] if self._kept else [self.today]
        return any(builder.renderer.have_inputs_changed() for builder in builders)

    def close(self) -> None:
        """Ends any render that is under way, and makes all later ones fail."""
        with self._lock:
            self._is_closed = True
            for builder in self._open:
                builder.renderer.close()

    def _new(self, restoration: Restoration, redactor: Redactor) -> ReleaseBuilder:
        app, restored, _ = restoration
        builder = self._builder(app, redactor=redactor, restored=restored)
        with self._lock:
            self._open.add(builder)
            if self._is_closed:
                builder.renderer.close()
        return builder

    def _discard(self, builder: ReleaseBuilder) -> None:
        with self._lock:
            self._open.discard(builder)
        builder.renderer.close()
