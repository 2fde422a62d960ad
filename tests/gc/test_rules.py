"""The pure rules of holding a prune, slowing a fight and masking a secret."""

import pytest

from gitsync.apply.ssa.drift import Drift
from gitsync.gc.rules import PruneCandidate, why_hold
from gitsync.model.annotations import Policy
from gitsync.model.desired import Desired
from gitsync.model.kinds import CONFIG_MAP, SECRET
from gitsync.model.live import Live
from gitsync.model.objects import Origin
from gitsync.model.problems import Problem
from gitsync.model.record import Entry
from gitsync.model.redact import Redactor, without_credentials
from gitsync.sync.drift import DriftBackoff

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


def test_a_fight_slows_down_and_is_forgotten_after_a_quiet_minute():
    fights, drift = DriftBackoff(), Drift(("data.key",), ("operator",))
    repaired_at = [now / 2 for now in range(60) if fights.why_wait(REF, drift, now / 2) is None]
    assert repaired_at == [0, 0.5, 1, 1.5, 2, 3, 5, 9, 17]
    assert [fights.why_wait(REF, drift, 100) for _ in range(5)] == [None] * 5


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("correct horse", "got Y29ycmVjdCBob3JzZQ==", "got ***"),
        ('say "hi"\nsecond line', r'value "say \"hi\"\nsecond line" is bad', 'value "***" is bad'),
        ("first line\nsecond line", "near second line", "near ***"),
        ("port", "port 80 is unsupported", "*** 80 is unsupported"),
        ("1", "1 of 1 ready", "1 of 1 ready"),
        ("x", "fatal: https://me:p@ss@example.com/a", "fatal: https://***@example.com/a"),
        ("x", 'last-applied-configuration":"{\\"data\\": 1}', 'last-applied-configuration":"***'),
        ("x", "\x1b[2Jgone\r", "\\x1b[2Jgone\\r"),
    ],
)
def test_a_message_loses_its_secrets_and_control_characters(secret, text, masked):
    redactor = Redactor()
    redactor.remember("app", [secret])
    assert redactor.text(text) == masked


def test_short_secret_that_is_joined_to_another_is_masked():
    assert Redactor.of(["long-password", "pin77"]).text("got long-passwordpin77") == "got ******"


def test_even_a_short_value_is_masked_in_an_error_about_a_secret():
    redactor = Redactor()
    redactor.remember("app", ["42"])
    assert (
        redactor.problem(Problem("pin 42 is weak", ref=SECRET.ref("shop", "a"))).message == "pin *** is weak"
    )


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://token@example.com/a@b.git", "https://example.com/a@b.git"),
        ("ssh://git:password@example.com/a", "ssh://git@example.com/a"),
        ("git@example.com:a.git", "git@example.com:a.git"),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, shown):
    assert without_credentials(url) == shown


def test_a_takeover_by_another_app_changes_the_fingerprint_though_no_managed_field_does():
    first, second = (
        Live.of({"uid": "1", "annotations": {"gitsync.io/owner": owner}}, has_status=True) for owner in "ab"
    )
    assert first.fingerprint != second.fingerprint
