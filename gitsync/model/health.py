"""The health of an object or an app."""

from __future__ import annotations

from typing import Literal, NamedTuple

Health = Literal["Healthy", "Progressing", "Unknown", "Degraded"]
_BEST_TO_WORST: tuple[Health, ...] = ("Healthy", "Progressing", "Unknown", "Degraded")


class Verdict(NamedTuple):
    health: Health
    reason: str = ""  # one line

    def adding(self, detail: str) -> Verdict:
        return self._replace(reason=f"{self.reason}; {detail}") if detail else self


def severity(health: Health) -> int:
    return _BEST_TO_WORST.index(health)
