"""Which spellings of a repository's address are taken for the same without asking Git."""

import pytest

from gitsync.config.addresses import is_same_repository


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("https://Example.com:443/Team/shop/", True),
        ("https://example.com/team/shop/.git", True),
        ("git@example.com:team/shop.git", True),
        ("ssh://git@example.com:22/team/shop", True),
        ("https://example.com:8443/team/shop.git", False),
        ("https://example.com/other/shop.git", False),
        ("/team/shop.git", False),
    ],
)
def test_protocol_user_case_and_suffix_do_not_make_another_repository(other, is_same):
    assert is_same_repository("https://example.com/team/shop.git", other) is is_same
