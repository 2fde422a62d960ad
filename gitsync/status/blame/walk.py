"""Walks back through Git's history to the last commit that changed something. It does no I/O itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

_STEPS_ONE_BY_ONE = 16  # beyond these it takes long steps, and then bisects
MOST_ANCESTORS = 1000


class CutShort(Exception):
    """The search has reached a limit. The text completes "the search was cut short, since …"."""


class Ancestry(Protocol):
    def parents(self, sha: str) -> Sequence[str]: ...

    def first_parents(self, sha: str, limit: int) -> Sequence[str]:
        """The commit, its first parent, that one's first parent, and so on."""


class LastChange(NamedTuple):
    # The oldest commit that is known to be the same, then any older ones that cannot be compared.
    commits: Sequence[str]
    before: str | None  # the newest commit that differs, or none if the history ends first


def last_change(start: str, ancestry: Ancestry, is_same: Callable[[str], bool | None]) -> LastChange:
    """Follows first parents. `is_same` compares a commit with `start`, and gives None where it cannot."""
    chain, same = [start], 0
    while len(chain) <= _STEPS_ONE_BY_ONE:
        if not (parents := ancestry.parents(chain[-1])):
            return LastChange(chain[same:], None)
        if (answer := is_same(parents[0])) is False:
            return LastChange(chain[same:], parents[0])
        chain.append(parents[0])
        same = len(chain) - 1 if answer else same
    compared = len(chain)
    chain += ancestry.first_parents(chain[-1], MOST_ANCESTORS)[1:]
    untried, other = list(range(compared, len(chain))), None
    while untried:
        index = untried[min(same, len(untried) - 1) if other is None else len(untried) // 2]
        untried.remove(index)
        if answer := is_same(chain[index]):
            same, untried = index, [each for each in untried if each > index]
        elif answer is False:
            other, untried = index, [each for each in untried if each < index]
    if other is None and ancestry.parents(chain[-1]):
        raise CutShort(f"the change is more than {MOST_ANCESTORS:,} commits back")
    return LastChange(chain[same:other], None if other is None else chain[other])
