"""What was found out about one object, before anything is masked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from gitsync.model.desired import Desired
from gitsync.model.diff import Action
from gitsync.model.hooks import Phase
from gitsync.model.objects import Json, Origin, Ref

RELEASED = "it opted out of pruning, and is released"
COLLECTED = "it waits until nothing uses it"
_WHEN: dict[Phase, str] = {"pre": "before", "sync": "during", "post": "after"}


@dataclass(frozen=True)
class Finding:
    ref: Ref
    action: Action | Literal["match"]  # a change that alters no field becomes a match or an adoption
    reason: str | None = None
    before: Json | None = field(default=None, repr=False)
    after: Json | None = field(default=None, repr=False)
    in_git: tuple[Desired, ...] = field(default=(), repr=False)  # its versions, the newest first
    is_live: bool = False  # the bodies are the cluster's, and so can hold what Git does not
    of_unknown_past: bool = False  # what was last written to it may have held secrets that we do not know
    adopting: bool = False

    @property
    def origin(self) -> Origin | None:
        return self.in_git[0].origin if self.in_git else None


def hook_reason(runs_in: Callable[[Phase], bool]) -> str | None:
    """None for a hook that a sync which goes well does not run."""
    times = [word for phase, word in _WHEN.items() if runs_in(phase)]
    return f"it runs {' and '.join(times)} the sync" if times else None
