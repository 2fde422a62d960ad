"""The rows of an app's status. Pure but for the clock."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from gitsync.apply.hashing.names import stem_of
from gitsync.gc.collector import OldCopy
from gitsync.model.desired import Desired
from gitsync.model.durations import format_duration
from gitsync.model.field_paths import format_path
from gitsync.model.files import Commit
from gitsync.model.health import Verdict
from gitsync.model.objects import Ref
from gitsync.model.redact import REDACTOR, printable
from gitsync.model.report import Note
from gitsync.model.status import CommitStatus, ObjectStatus, OldCopyStatus

_MOST_USERS_NAMED = 10


def commit_status(commit: Commit | None) -> CommitStatus | None:
    if commit is None:
        return None
    author, subject = printable(commit.author), REDACTOR.text(commit.subject)
    return CommitStatus(sha=commit.sha, author=author, subject=subject, time=commit.time)


def with_age(note: Note) -> Note:
    if not note.deleting_since:
        return note
    age = datetime.now(UTC) - datetime.fromisoformat(note.deleting_since)
    return note._replace(message=f"{note.message}, for {format_duration(age.total_seconds())}")


def object_status(
    ref: Ref, item: Desired | None, note: Note, verdict: Verdict | None, **more: Any
) -> ObjectStatus:
    return ObjectStatus.of(
        ref,
        file=printable(item.origin.file) if item else None,
        line=item.origin.line if item else None,
        sync=note.sync,
        health=verdict.health if verdict else None,
        message="; ".join(filter(None, (note.message, verdict and verdict.reason))) or None,
        uses=[printable(str(config)) for config in sorted(item.needs)] or None if item else None,
        hashed_name=item.hashed_name if item else None,
        not_hashed=item.not_hashed if item else None,
        random_fields=[printable(format_path(path)) for path in item.random_fields] or None if item else None,
        deleting_since=note.deleting_since or None,
        **more,
    )


def old_copy_status(ref: Ref, copy: OldCopy) -> OldCopyStatus:
    users = [str(user) for user in copy.kept_by[:_MOST_USERS_NAMED]]
    if copy.obstacle:
        message = REDACTOR.text(copy.obstacle)
    else:
        message = f"kept by {', '.join(users)}" if users else "unused; it is deleted after the grace period"
    since = datetime.fromtimestamp(copy.unused_since, UTC) if copy.unused_since else None
    return OldCopyStatus(
        object=str(ref), copy_of=stem_of(ref).name, kept_by=users, unused_since=since, message=message
    )
