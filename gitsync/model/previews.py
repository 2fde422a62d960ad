"""What a control would do, as the API gives it. Every text in it has passed the redactor."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from gitsync.model.diff import Diff
from gitsync.model.status import ApiModel, CommitStatus, ErrorStatus, HoldStatus

PreviewedControl = Literal["sync", "resume", "approve", "rollback"]


class Preview(ApiModel):
    app: str
    control: PreviewedControl
    plan: str = ""  # an ID. A control that is sent with it is refused if the plan has changed
    refusal: str | None = None  # why the control is not possible
    head: str | None = None  # Git's newest commit
    commit: CommitStatus | None = None  # the one that would be synced
    held: HoldStatus | None = None  # what an approval covers
    effect: Diff | None = None  # what happens at once, if anything does
    deferred: Diff | None = None  # what happens once `obstacles` are gone
    fallback: Diff | None = None  # the repairs of the applied release, which follow if a pre hook fails
    obstacles: list[str] = Field(default_factory=list)
    errors: list[ErrorStatus] = Field(default_factory=list)  # why a commit does not render
    notes: list[str] = Field(default_factory=list)
