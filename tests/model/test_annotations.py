"""What users write on objects, in every dialect."""

import pytest

from gitsync.model.annotations import Policy, annotation_mistakes, policy_of
from gitsync.model.field_paths import format_path, parse_path, with_live_value

ARGO, FLUX, GARDENER = (
    "argocd.argoproj.io/sync-options",
    "kustomize.toolkit.fluxcd.io/",
    "resources.gardener.cloud/",
)


@pytest.mark.parametrize(
    ("key", "value", "meaning"),
    [
        ("gitsync.io/prune", "true", {}),
        ("gitsync.io/prune", "flase", {"prune": "no"}),
        (ARGO, "Delete=false", {"prune": "no"}),
        (ARGO, "Delete=confirm", {"prune": "confirm"}),
        (ARGO, "Prune=confirm,Delete=false", {"prune": "no"}),
        (ARGO, "Force=true,Replace=true", {"replace": True}),
        (ARGO, "PruneLast=true,Replace=true", {"prune_last": True}),
        (f"{FLUX}ssa", "IfNotPresent", {"mode": "create-only"}),
        (f"{FLUX}ssa", "Merge", {"keeps_added_fields": True}),
        (f"{FLUX}prune", "Disabled", {"prune": "no"}),
        (f"{GARDENER}ignore", "T", {"mode": "create-only"}),
        (f"{GARDENER}mode", "Ignore", {"mode": "ignore"}),
        (f"{GARDENER}delete-on-invalid-update", "true", {"replace": True}),
        (f"{GARDENER}preserve-replicas", "true", {"keep_replicas": True}),
        (f"{GARDENER}skip-health-check", "true", {"skip_health": True}),
        (
            "gitsync.io/ignore-fields",
            'spec.a, spec.b["x,y"]\nspec.c\n',
            {"ignore_fields": ("spec.a", 'spec.b["x,y"]', "spec.c")},
        ),
    ],
)
def test_an_annotation_means(key, value, meaning):
    assert policy_of({"annotations": {key: value}}) == Policy(**meaning)


def test_flux_is_also_read_from_labels_and_our_refusal_beats_its_force():
    metadata = {
        "labels": {f"{FLUX}prune": "disabled", f"{FLUX}force": "enabled"},
        "annotations": {"gitsync.io/replace": "false"},
    }
    assert policy_of(metadata) == Policy(prune="no", replace=False)


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("gitsync.io/prun", "false", "write gitsync.io/prune"),
        ("gitsync.io/hash", "off", 'write "true" or "false"'),
        ("gitsync.io/paused", "true", "use gitsync.io/mode: ignore"),
    ],
)
def test_an_annotation_of_ours_that_would_do_nothing_is_a_mistake(key, value, fix):
    assert [found for _, found in annotation_mistakes({"annotations": {key: value}})] == [fix]


GIT = {"a": {"x.y": 1, "b": 1}, "list": [{"name": "one", "v": 1}, {"name": "two", "v": 1}]}
LIVE = {"a": {"x.y": 2}, "c": {"d": 2}, "list": [{"name": "added", "v": 2}, {"name": "one", "v": 2}]}


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ('a["x.y"]', {"a": {"x.y": 2, "b": 1}}),
        ("a.b", {"a": {"x.y": 1}}),
        ("c.d", {"c": {"d": 2}}),
        ("nowhere.at[name=all].x", {}),
        ("list[*].v", {"list": [{"name": "one", "v": 2}, {"name": "two", "v": 1}]}),
        ("list[name=added]", {"list": [*GIT["list"], {"name": "added", "v": 2}]}),
    ],
)
def test_an_ignored_path_takes_the_live_value(path, changed):
    assert with_live_value(GIT, LIVE, parse_path(path)) == GIT | changed
    assert format_path(parse_path(path)) == path


@pytest.mark.parametrize("path", ["spec..a", "spec[name", "metadata", "[0]"])
def test_a_path_that_names_nothing_is_refused(path):
    with pytest.raises(ValueError, match="the field path"):
        parse_path(path)
