"""When a commit starts a Job, which may then be created again to give it the current config."""

import pytest

from gitsync.apply.jobs import is_started_by
from tests.support.manifests import job, with_metadata

FAILED = {"conditions": [{"type": "Failed", "status": "True"}]}


def live(spec, status, manager):
    fields = {"f:spec": {f"f:{key}": {} for key in spec}}
    entry = {"manager": manager, "operation": "Apply", "fieldsV1": fields}
    return with_metadata(job(**spec), managedFields=[entry]) | {"status": status}


CASES = {
    "suspend is removed": ({"suspend": True}, {}, "gitsync", {}, True),
    "parallelism rises from 0": ({"parallelism": 0}, {}, "gitsync", {"parallelism": 2}, True),
    "it stays suspended": ({"suspend": True}, {}, "gitsync", {"suspend": True, "backoffLimit": 1}, False),
    "a queue holds it": ({"suspend": True}, {}, "kueue", {}, False),
    "it is running": ({"suspend": False}, {"active": 1}, "gitsync", {}, False),
    "a Pod has succeeded": ({"suspend": True}, {"succeeded": 1}, "gitsync", {}, False),
    "it has failed": ({"suspend": True}, FAILED, "gitsync", {}, False),
}


@pytest.mark.parametrize(("spec", "status", "manager", "in_git", "expected"), CASES.values(), ids=CASES)
def test_only_a_suspended_job_with_no_results_counts_as_started(spec, status, manager, in_git, expected):
    assert is_started_by(job(**in_git), live(spec, status, manager)) is expected
