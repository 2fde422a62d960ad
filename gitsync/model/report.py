"""What apply and prune report about objects: changes, sync states and problems."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitsync.model.objects import Ref
from gitsync.model.problems import Problem

ObjectSync = Literal[
    "Synced", "OutOfSync", "Failed", "Paused", "Ignored", "Unknown", "Held", "Deleting", "Kept"
]
Verb = Literal["created", "updated", "replaced", "repaired", "started", "pruned", "released", "collected"]


class Change(NamedTuple):
    """One write that has happened."""

    verb: Verb
    ref: Ref
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.ref}" + (f" ({self.detail})" if self.detail else "")


OnChange = Callable[[Change], None]


class Note(NamedTuple):
    """One object's sync state, and the reason for it."""

    sync: ObjectSync
    message: str | None = None
    recheck: bool = False  # check it again later, since what it waits for triggers no sync
    deleting_since: str = ""
    fix: str = ""  # with one, the status lists the message as a warning too
    has_other_data: bool = False  # someone has edited the data of a ConfigMap or Secret
    advice: str = ""  # follows the message, for as long as the object's Pods give cause for it


SYNCED = Note("Synced")


@dataclass
class Report:
    notes: dict[Ref, Note] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
