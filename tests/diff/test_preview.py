"""What `gitsync render` prints of a Secret that is not quite one."""

import pytest

from gitsync.config import AppSpec, Settings
from gitsync.diff.preview import preview
from gitsync.model.objects import Manifest, Origin, Rendered
from gitsync.model.problems import Failure
from tests.support.manifests import config_map, obj, with_metadata


def shown(body):
    return preview(Rendered((Manifest(body, Origin("a.yaml", 1)),), ()), AppSpec(repo="/r"), Settings())


@pytest.mark.parametrize("kind", ["SECRET", "Secret.", "Secrt"])
def test_a_misspelt_core_kind_is_an_error(kind):
    with pytest.raises(Failure, match="write kind: Secret"):
        shown(obj("v1", kind, "a", data={"key": "c2VjcmV0"}))


@pytest.mark.parametrize(
    ("api_version", "field"), [("core/v1", "data"), ("v1", "stringdata"), ("v1", "Data")]
)
def test_values_under_a_misspelt_group_or_field_are_masked(api_version, field):
    assert shown(obj(api_version, "Secret", "a", **{field: {"key": "c2VjcmV0"}}))[0][field] == {"key": "***"}


def test_a_decrypted_value_is_masked_in_metadata_too_but_not_in_the_name():
    body = with_metadata(config_map("hunter2-secret"), annotations={"note": "hunter2-secret"})
    rendered = Rendered((Manifest(body, Origin("a.yaml", 1)),), (), frozenset({"hunter2-secret"}))
    metadata = preview(rendered, AppSpec(repo="/r"), Settings())[0]["metadata"]
    assert (metadata["name"], metadata["annotations"]["note"]) == ("hunter2-secret", "***")
