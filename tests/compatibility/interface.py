"""Loads the list of the released interface, and compares with it."""

import os
from pathlib import Path

import yaml

RELEASED = yaml.safe_load(Path(__file__).with_name("interface.yaml").read_text())
# Tests the list in place of the product: the first release must have exactly what is listed.
CHECKS_FIRST_RELEASE = bool(os.environ.get("CHECK_FIRST_RELEASE"))


def assert_has_all(found, listed, where):
    """The current version may have more than the list."""
    found, listed = set(found), set(listed)
    missing, unlisted = sorted(listed - found), sorted(found - listed)
    assert not missing, f"{where} lacks {missing}"
    if CHECKS_FIRST_RELEASE:
        assert not unlisted, f"interface.yaml lacks {unlisted} for {where}"
