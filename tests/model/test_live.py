"""What gitsync remembers about a live object."""

from gitsync.model.live import Live


def test_a_takeover_by_another_app_changes_the_fingerprint_though_no_managed_field_does():
    first, second = (
        Live.of({"uid": "1", "annotations": {"gitsync.io/owner": owner}}, has_status=True) for owner in "ab"
    )
    assert first.fingerprint != second.fingerprint
