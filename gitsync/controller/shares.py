"""Divides apps evenly among replicas, moving as few as it can. Pure."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple


class Share(NamedTuple):
    to_take: list[str]
    too_many: int


def share_of(me: str, holders: Mapping[str, str | None], replicas: Collection[str]) -> Share:
    """`holders` has each app's live holder, and `replicas` are those that run these same apps."""
    everyone = {me, *replicas}
    counts = Counter(holder for holder in holders.values() if holder in everyone)
    free = [app for app, holder in holders.items() if holder is None]
    each, left_over = divmod(counts.total() + len(free), len(everyone))
    rank = sorted(everyone, key=lambda replica: (-counts[replica], replica)).index(me)
    room = each + (rank < left_over) - counts[me]
    # Each replica has an order of its own, so that two seldom reach for the same app.
    free.sort(key=lambda app: hashlib.sha256(f"{me}/{app}".encode()).digest())
    return Share(sorted(free[: max(0, room)]), max(0, -room))
