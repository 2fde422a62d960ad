"""What people, or an automatic rollback, have told an app to do."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field


class _Stored(BaseModel):
    # Keys that a later version adds are kept when this one rewrites the controls.
    model_config = ConfigDict(frozen=True, extra="allow")


class Rollback(_Stored):
    to: str
    reason: str
    # The pin lasts while Git's output is that of one of these commits.
    away_from: str | None = None  # Git's head, which the first sync to see the pin fills in
    undone: tuple[str, ...] = ()
    outputs: dict[str, str] = Field(default_factory=dict)  # theirs; empty for one that does not render
    id: str = ""
    actor: str | None = None
    output: str = ""  # that of `to` when it was released, if it ever was
    checked: bool = False  # a sync has tried to render `to`
    ended_suspension: str | None = None  # its reason, until `to` is checked
    refused: str | None = None  # why it does not render


class Controls(_Stored):
    approved: str | None = None  # the id of a hold
    approved_by: dict[str, str] = Field(default_factory=dict)  # by that id, since older versions keep the key
    suspended: bool = False
    suspended_because: str | None = None
    rollback: Rollback | None = None
    resumes: int = 0  # each one gives a release whose hook failed another run
