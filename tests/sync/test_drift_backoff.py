"""Repairs of an object that another controller keeps changing."""

from gitsync.apply.ssa.drift import Drift
from gitsync.model.kinds import CONFIG_MAP
from gitsync.sync.drift import DriftBackoff

REF = CONFIG_MAP.ref("shop", "a")


def test_a_fight_slows_down_and_is_forgotten_after_a_quiet_minute():
    fights, drift = DriftBackoff(), Drift(("data.key",), ("operator",))
    repaired_at = [now / 2 for now in range(60) if fights.why_wait(REF, drift, now / 2) is None]
    assert repaired_at == [0, 0.5, 1, 1.5, 2, 3, 5, 9, 17]
    assert [fights.why_wait(REF, drift, 100) for _ in range(5)] == [None] * 5
