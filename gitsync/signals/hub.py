"""The daemon's one way to metrics and notifications. Any thread may call it, and only `close` waits."""

from __future__ import annotations

from collections.abc import Sequence

from gitsync.config import AppSpec, Settings
from gitsync.model.files import Commit
from gitsync.model.report import Change
from gitsync.model.status import AppSummary
from gitsync.signals.metrics import Metrics
from gitsync.signals.notifier import Notifier
from gitsync.signals.outbox import Patience


class Signals:
    def __init__(self, settings: Settings, patience: Patience | None = None) -> None:
        self._metrics = Metrics()
        self._notifier = Notifier(settings.page_url, patience or Patience(), self._metrics.undelivered)

    def changed(self, app: AppSpec, change: Change) -> None:
        self._metrics.changed(app.name, change)

    def polled(self, app: AppSpec, *, failed: bool) -> None:
        self._metrics.polled(app.name, failed=failed)
        self._notifier.time_passed(app)

    def synced(self, app: AppSpec, *, seconds: float, failed: bool, applied: Commit | None) -> None:
        """`applied` is a new commit that changed something, where this pass finished applying it."""
        self._metrics.synced(app.name, seconds=seconds, failed=failed, applied=applied)
        if applied:
            self._notifier.applied(app, applied)

    def noticed(self, app: AppSpec, summary: AppSummary, before: AppSummary | None) -> None:
        """In order for each app. On the first call, `before` is what the record held."""
        self._metrics.begin(app.name, [notify.type for notify in app.notify])
        self._notifier.noticed(app, summary, before)

    def forget(self, name: str) -> None:
        """This process no longer runs the app."""
        self._notifier.forget(name)
        self._metrics.forget(name)

    def close(self, timeout: float) -> None:
        """Waits that long at most for what is still to be delivered."""
        self._notifier.close(timeout)

    def metrics(self, summaries: Sequence[AppSummary], *, config_errors: int = 0) -> bytes:
        return self._metrics.text(summaries, config_errors)
