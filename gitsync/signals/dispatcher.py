"""Passes what happens to each app on to the metrics and to the app's notification receivers."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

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

_GOOD_NEWS: frozenset[Event] = frozenset(("recovered", "deployed"))


class Signals:
    def __init__(self, settings: Settings, patience: DeliveryPolicy | None = None) -> None:
        self._metrics = Metrics()
        self._notifier = Notifier(settings.page_url, patience or DeliveryPolicy(), self._metrics.undelivered)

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


class Notifier:
    def __init__(
        self, page_url: str | None, patience: DeliveryPolicy, on_failure: Callable[[str, str], None]
    ) -> None:
        self._page_url = page_url
        self._patience = patience
        self._on_failure = on_failure
        self._news: defaultdict[str, TransitionTracker] = defaultdict(TransitionTracker)
        self._outboxes: dict[Receiver, Outbox] = {}
        self._hung: set[Receiver] = set()
        self._lock = threading.Lock()

    def noticed(self, app: AppSpec, summary: AppSummary, before: AppSummary | None) -> None:
        with self._lock:
            if not app.notify:
                self._news.pop(app.name, None)
                return
            self._news[app.name].see(summary, before)
            self._tell(app)

    def applied(self, app: AppSpec, commit: Commit) -> None:
        with self._lock:
            if app.notify:
                author, subject = printable(commit.author), REDACTOR.text(commit.subject)
                status = CommitStatus(sha=commit.sha, author=author, subject=subject, time=commit.time)
                self._news[app.name].applied(status)
                self._tell(app)

    def time_passed(self, app: AppSpec) -> None:
        with self._lock:
            if app.name in self._news:
                self._tell(app)

    def forget(self, name: str) -> None:
        """What is already queued is still sent, since the app's next holder will not repeat it."""
        with self._lock:
            self._news.pop(name, None)

    def close(self, timeout: float) -> None:
        """`gitsync sync` closes after each app, so later news is sent too, unless its receiver hung."""
        deadline = time.monotonic() + timeout
        with self._lock:
            closing, self._outboxes = self._outboxes, {}
        for outbox in closing.values():
            outbox.begin_closing()
        hung = [receiver for receiver, outbox in closing.items() if not outbox.finish_closing(deadline)]
        with self._lock:
            self._hung.update(hung)

    def _tell(self, app: AppSpec) -> None:
        for item in self._news[app.name].due(time.monotonic()):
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
            if app in self._news:
                self._on_failure(app, receiver.type)

        if receiver not in self._outboxes:
            self._outboxes[receiver] = Outbox(receiver, self._patience, failed)
        return self._outboxes[receiver]


def _wants(notify: Notify, item: Notification | CommitProgress) -> bool:
    if isinstance(item, CommitProgress) or notify.type == "github":
        return isinstance(item, CommitProgress) and notify.type == "github"
    troubles = set(notify.events) - _GOOD_NEWS
    ends_only_untold = item.event == "recovered" and bool(troubles) and troubles.isdisjoint(item.ends)
    return item.event in notify.events and not ends_only_untold
