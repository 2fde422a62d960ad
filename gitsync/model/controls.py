"""What people, or an automatic rollback, have told an app to do."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field

from gitsync.model.problems import Problem


class _Stored(BaseModel):
    # Keys that a later version adds are kept when this one rewrites the controls.
    model_config = ConfigDict(frozen=True, extra="allow")


class Rollback(_Stored):
    """Keeps an app at the commit `to`, in place of Git's head."""

    to: str
    reason: str
    # The rollback lasts while Git renders the same output as one of these commits.
    away_from: str | None = None  # Git's head, filled in by the first sync that sees the rollback
    undone: tuple[str, ...] = ()
    outputs: dict[str, str] = Field(default_factory=dict)  # by commit; empty if it does not render
    id: str = ""
    actor: str | None = None
    output: str = ""  # the output of `to` when it was released, if it ever was
    checked: bool = False  # a sync has tried to render `to`
    ended_suspension: str | None = None  # the reason of the suspension that it ended, until `to` is checked
    refused: str | None = None  # why `to` does not render

    def refusal(self, app: str) -> Problem:
        fix = f"commit a fix, or choose another commit from `gitsync history {app}` and pass it with --to"
        return Problem(f"{app} cannot be rolled back to {self.to[:10]}: {self.refused}", fix)


class Controls(_Stored):
    approved: str | None = None  # the id of a hold
    approved_by: dict[str, str] = Field(default_factory=dict)  # by that id, since older versions keep the key
    suspended: bool = False
    suspended_because: str | None = None
    rollback: Rollback | None = None
    resumes: int = 0  # each resume runs a release again if its hook failed
