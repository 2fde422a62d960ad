"""Slows the repair of an object that someone keeps changing back. Pure: the caller brings the time."""

from __future__ import annotations

from typing import NamedTuple

from gitsync.apply.ssa.adoption import is_by_hand
from gitsync.apply.ssa.drift import Drift
from gitsync.model.objects import Ref
from gitsync.model.report import Note

_REPAIRS_AT_FULL_SPEED = 5
_REPAIRS_AT_FULL_SPEED_BY_HAND = 25  # a person is no controller, but a script that runs kubectl can be one
_LONGEST_PAUSE = 300.0
_QUIET_THAT_ENDS_A_FIGHT = 60.0


class _Streak(NamedTuple):
    repairs: int
    last_at: float


class DriftBackoff:
    def __init__(self) -> None:
        self._streaks: dict[Ref, _Streak] = {}

    def why_wait(self, ref: Ref, drift: Drift, now: float) -> Note | None:
        """None where the repair may go ahead, which then counts toward the streak."""
        repairs, last_at = self._streaks.get(ref, (0, now))
        by_hand = all(map(is_by_hand, drift.managers))
        beyond = repairs - (
            _REPAIRS_AT_FULL_SPEED_BY_HAND if by_hand and drift.managers else _REPAIRS_AT_FULL_SPEED
        )
        pause = min(_LONGEST_PAUSE, 2.0 ** min(beyond, 30)) if beyond >= 0 else 0.0
        if now - last_at < pause:
            fix = "drop the field from Git or name it in gitsync.io/ignore-fields"
            return Note(
                "OutOfSync", f"conflict: {drift} again and again, so repair is slowed; {fix}", revisit=True
            )
        ended = now - last_at > pause + _QUIET_THAT_ENDS_A_FIGHT
        self._streaks[ref] = _Streak(1 if ended else repairs + 1, now)
        return None

    def forget(self, now: float) -> None:
        longest = _LONGEST_PAUSE + _QUIET_THAT_ENDS_A_FIGHT
        self._streaks = {
            ref: streak for ref, streak in self._streaks.items() if now - streak.last_at <= longest
        }
