"""Secrets are masked in messages and addresses."""

import pytest

from gitsync.model.kinds import SECRET
from gitsync.model.problems import Problem
from gitsync.model.redact import Redactor, without_credentials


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
