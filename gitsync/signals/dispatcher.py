"""Passes what happens to each app on to the metrics and to the app's notification receivers."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Sequence

from gitsync.config import AppSpec, Settings
from gitsync.config.sections import Event, Notify
from gitsync.model.files import Commit
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.report import Change
from gitsync.model.status import AppSummary, CommitStatus
from gitsync.signals.messages import commit_status, slack_message, webhook_message
from gitsync.signals.metrics import Metrics
from gitsync.signals.outbox import DeliveryPolicy, Message, Outbox
from gitsync.signals.receivers import Receiver, github_repository
from gitsync.signals.transitions import CommitProgress, Notification, TransitionTracker

_GOOD_EVENTS: frozenset[Event] = frozenset(("recovered", "deployed"))


class Signals:
    """The daemon's entry point for metrics and notifications. Thread-safe, and only `close` blocks."""

    def __init__(self, settings: Settings, policy: DeliveryPolicy | None = None) -> None:
        self._metrics = Metrics()
        self._page_url = settings.page_url
        self._policy = policy or DeliveryPolicy()
        self._trackers: defaultdict[str, TransitionTracker] = defaultdict(TransitionTracker)
        self._outboxes: dict[Receiver, Outbox] = {}
        self._hung: set[Receiver] = set()
        self._lock = threading.Lock()

    def changed(self, app: AppSpec, change: Change) -> None:
        self._metrics.changed(app.name, change)

    def polled(self, app: AppSpec, *, failed: bool) -> None:
        self._metrics.polled(app.name, failed=failed)
        with self._lock:
            if app.name in self._trackers:  # time alone can make a recovery due
                self._send_due(app)

    def synced(self, app: AppSpec, *, seconds: float, failed: bool, applied: Commit | None) -> None:
        """Records one pass. `applied` is a new commit that changed something, if this pass completed it."""
        self._metrics.synced(app.name, seconds=seconds, failed=failed, applied=applied)
        if applied and app.notify:
            author, subject = printable(applied.author), REDACTOR.text(applied.subject)
            commit = CommitStatus(sha=applied.sha, author=author, subject=subject, time=applied.time)
            with self._lock:
                self._trackers[app.name].applied(commit)
                self._send_due(app)

    def noticed(self, app: AppSpec, summary: AppSummary, before: AppSummary | None) -> None:
        """Records a new status. Call it in order for each app, first with the stored status as `before`."""
        self._metrics.begin(app.name, [notify.type for notify in app.notify])
        with self._lock:
            if app.notify:
                self._trackers[app.name].see(summary, before)
                self._send_due(app)
            else:
                self._trackers.pop(app.name, None)

    def forget(self, name: str) -> None:
        """Drops an app that this process no longer runs. Its queued messages are still sent."""
        with self._lock:
            self._trackers.pop(name, None)
        self._metrics.forget(name)

    def close(self, timeout: float) -> None:
        """Waits for the queued messages. Later messages are still sent, except to a receiver that hung."""
        deadline = time.monotonic() + timeout
        with self._lock:
            closing, self._outboxes = self._outboxes, {}
        for outbox in closing.values():
            outbox.begin_closing()
        hung = [receiver for receiver, outbox in closing.items() if not outbox.finish_closing(deadline)]
        with self._lock:
            self._hung.update(hung)

    def metrics(self, summaries: Sequence[AppSummary], *, config_errors: int = 0) -> bytes:
        return self._metrics.text(summaries, config_errors)

    def _send_due(self, app: AppSpec) -> None:
        for item in self._trackers[app.name].due(time.monotonic()):
            # Two entries for one receiver make one message.
            chosen = {Receiver.of(notify, app): notify for notify in app.notify if _wants(notify, item)}
            for receiver, notify in chosen.items():
                if receiver not in self._hung:
                    self._outbox(receiver).put(self._message(app, notify, item))

    def _message(self, app: AppSpec, notify: Notify, item: Notification | CommitProgress) -> Message:
        link = f"{self._page_url.rstrip('/')}/#/apps/{app.name}" if self._page_url else None
        if isinstance(item, Notification):
            write = slack_message if notify.type == "slack" else webhook_message
            return Message(app.name, write(item, notify.environment, link))
        body = commit_status(app.name, item, notify.environment, link)
        repository = github_repository(app.source.repo)
        path = f"/repos/{repository}/statuses/{item.sha}" if repository else ""
        return Message(app.name, body, path, topic=app.source.repo, key=(app.name, path))

    def _outbox(self, receiver: Receiver) -> Outbox:
        def failed(app: str) -> None:
            if app in self._trackers:
                self._metrics.undelivered(app, receiver.type)

        if receiver not in self._outboxes:
            self._outboxes[receiver] = Outbox(receiver, self._policy, failed)
        return self._outboxes[receiver]


def _wants(notify: Notify, item: Notification | CommitProgress) -> bool:
    if isinstance(item, CommitProgress) or notify.type == "github":
        return isinstance(item, CommitProgress) and notify.type == "github"
    alerts = set(notify.events) - _GOOD_EVENTS
    ends_only_unwanted = item.event == "recovered" and bool(alerts) and alerts.isdisjoint(item.ends)
    return item.event in notify.events and not ends_only_unwanted
