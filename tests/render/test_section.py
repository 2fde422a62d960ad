"""Plain and Helm manifests on their way through the app's own kustomize section."""

import pytest

from gitsync.render.context import Context
from tests.render.trees import bodies, build, chart_yaml, manifest, refusal

pytestmark = pytest.mark.usefixtures("tools")

HOOK = """\
apiVersion: batch/v1
kind: Job
metadata:
  generateName: migrate-${ENV}-
  annotations: {gitsync.io/hook: pre}
"""
RENAME = "- {op: replace, path: /metadata/generateName, value: other-}"


@pytest.mark.parametrize(
    "files", [{"app/a.yaml": HOOK}, {"app/Chart.yaml": chart_yaml(), "app/templates/a.yaml": HOOK}]
)
@pytest.mark.parametrize(
    ("section", "prefix"),
    [
        ({"namespace": "shop"}, "migrate-prod-"),
        ({"components": ["../blue"]}, "blue-migrate-prod-"),
        ({"patches": [{"target": {"kind": "Job"}, "patch": RENAME}]}, "other-"),
    ],
)
def test_hook_still_goes_by_its_generate_name(files, section, prefix):
    entries = {**files, "blue/kustomization.yaml": "kind: Component\nnamePrefix: blue-"}
    context = Context(variables={"ENV": "prod"})
    (found,) = build(entries, context, path="app", kustomize=section, labels={"a": "b"}).manifests
    metadata = found.body["metadata"]
    assert (metadata["name"], metadata["generateName"], metadata["labels"]) == (prefix, prefix, {"a": "b"})


def test_local_config_is_listed_as_skipped():
    local = manifest("local") + "  annotations: {config.kubernetes.io/local-config: 'true'}"
    result = build({"a.yaml": local, "b.yaml": manifest()}, kustomize={"namespace": "shop"})
    assert list(bodies(result)) == ["web"]
    assert [skipped.file for skipped in result.skipped] == ["a.yaml"]


def test_object_that_kustomize_would_unpack_is_refused():
    entries = {"a.yaml": manifest().replace("Thing", "AllowList") + "items: []"}
    problem = refusal(entries, kustomize={"namespace": "shop"})
    assert (problem.file, problem.line, "as a List" in problem.message) == ("a.yaml", 1, True)
