"""Each annotation that another tool documents works or gives a warning, and the docs list it."""

from pathlib import Path

import pytest

from gitsync.model.annotation_table import ANNOTATIONS
from gitsync.model.annotation_warnings import unfollowed_annotations
from gitsync.model.annotations import policy_of

PAGE = (Path(__file__).parents[2] / "docs/reference/annotations.md").read_text()
ARGO, FLUX, HELM = "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.sh/"

# From each tool's reference.
FOLLOWED = {
    f"{ARGO}hook": "PreSync Sync PostSync SyncFail Skip",
    f"{ARGO}hook-delete-policy": "HookSucceeded HookFailed BeforeHookCreation",
    f"{ARGO}sync-wave": "-1",
    f"{ARGO}sync-options": "Prune=false Prune=confirm Delete=false Delete=confirm PruneLast=true Force=true "
    "SkipDryRunOnMissingResource=true ServerSideApply=true ApplyOutOfSyncOnly=true CreateNamespace=true "
    "FailOnSharedResource=true RespectIgnoreDifferences=true Replace=false",
    f"{ARGO}compare-options": "IgnoreExtraneous ServerSideDiff=true IncludeMutationWebhook=true",
    f"{ARGO}ignore-healthcheck": "true",
    f"{ARGO}ignore-resource-updates": "true",
    f"{ARGO}ignore-default-links": "true",
    f"{FLUX}ssa": "Override Merge IfNotPresent Ignore",
    **{
        f"{FLUX}{name}": "enabled Disabled"
        for name in ("force", "prune", "reconcile", "substitute", "decrypt")
    },
    "reconcile.fluxcd.io/watch": "Enabled",
    f"{HELM}hook": "pre-install post-install pre-upgrade post-upgrade test crd-install",
    f"{HELM}hook-weight": "5",
    f"{HELM}hook-delete-policy": "before-hook-creation hook-succeeded hook-failed",
    f"{HELM}resource-policy": "keep",
}
WARNED = {
    f"{ARGO}hook": "PreDelete PostDelete",
    f"{ARGO}sync-options": "Replace=true Validate=false ServerSideApply=false ClientSideApplyMigration=false "
    "PrunePropagationPolicy=orphan PrunePropagationPolicy=foreground ApplyOutOfSyncOnly=false",
    f"{ARGO}ignore-restart-policy": "true",
    f"link.{ARGO}dashboard": "https://example.com",
    "helm.toolkit.fluxcd.io/driftDetection": "disabled",
    f"{HELM}hook": "pre-delete post-delete pre-rollback post-rollback",
    f"{HELM}hook-output-log-policy": "hook-failed",
    f"{HELM}hook-delete-timeout": "60",
}


def each(table):
    return [(key, value) for key, values in table.items() for value in values.split()]


def warnings(key, value, section="annotations", **options):
    return list(unfollowed_annotations({section: {key: value}}, **options))


def test_what_is_followed_is_in_the_table_and_gives_no_warning():
    assert FOLLOWED.keys() <= {row.key for row in ANNOTATIONS}
    assert [pair for pair in each(FOLLOWED) if warnings(*pair)] == []


@pytest.mark.parametrize(("key", "value"), each(WARNED))
def test_the_rest_gives_a_warning_that_names_it(key, value):
    (found,) = warnings(key, value)
    assert found.message.startswith((f"{key}: {value} has no effect", f"{key} has no effect"))
    assert found.path == ("metadata", "annotations", key)


def test_only_the_unfollowed_part_of_a_list_is_named():
    (found,) = warnings(f"{ARGO}sync-options", "Prune=false, Validate=false,")
    assert "Validate=false" in found.message
    assert "Prune" not in found.message


def test_an_unknown_value_is_not_quoted_and_gets_a_suggestion():
    (found,) = warnings(f"{ARGO}sync-options", "Prune=flase")
    assert ("flase" in found.message, found.fix) == (False, "write Prune=false")


def test_only_flux_reads_labels():
    assert warnings("helm.toolkit.fluxcd.io/driftDetection", "disabled", "labels")
    assert not warnings(f"{HELM}hook", "pre-delete", "labels")


def test_of_an_object_that_is_not_applied_only_the_hook_counts():
    assert warnings(f"{HELM}hook", "pre-delete", is_applied=False)
    assert not warnings(f"{HELM}hook-output-log-policy", "hook-failed", is_applied=False)


def test_flux_can_forbid_a_replacement_unless_our_own_annotation_allows_it():
    forbidden = {f"{FLUX}force": "Disabled", f"{ARGO}sync-options": "Force=true"}
    assert policy_of({"annotations": forbidden}).replace is False
    assert policy_of({"annotations": forbidden | {"gitsync.io/replace": "true"}}).replace is True


def test_the_docs_list_every_value_and_say_which_give_a_warning():
    def is_listed(row):
        lines = (line for line in PAGE.splitlines() if line.startswith(f"| `{row.key}` |"))
        return any(
            all(word in line for word in row.values.split()) and ("**Warning:**" in line) == bool(row.fix)
            for line in lines
        )

    assert [row for row in ANNOTATIONS if not is_listed(row)] == []
