"""When a prune is held for approval."""

import pytest

from gitsync.gc.rules import PruneCandidate, why_hold
from gitsync.model.annotations import Policy
from gitsync.model.desired import Desired
from gitsync.model.kinds import CONFIG_MAP
from gitsync.model.live import Live
from gitsync.model.objects import Origin
from gitsync.model.record import Entry

REF = CONFIG_MAP.ref("shop", "a")


@pytest.mark.parametrize(
    ("leaving", "size", "declared", "is_held"),
    [
        (4, 5, 1, False),
        (5, 10, 5, False),
        (5, 9, 4, True),
        (10, 10, 10, True),
        (1, 1, 1, False),
        (1, 1, 0, True),
    ],
)
def test_a_prune_is_held_when_it_takes_everything_or_five_that_are_over_half(
    leaving, size, declared, is_held
):
    doomed = [PruneCandidate(REF, Entry(), Live("uid"))] * leaving
    assert (
        bool(why_hold(doomed, declared=[Desired(REF, {}, Origin("a", 1), Policy())] * declared, size=size))
        is is_held
    )
