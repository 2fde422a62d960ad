"""The annotations that users set on objects: gitsync's own, and those of other tools.

This one table decides what each does, which give a warning, and what docs/reference/annotations.md lists.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Tool = Literal["gitsync", "Argo CD", "Flux", "Helm", "Gardener"]
# "sync" is Argo's: such a hook runs within its wave.
Phase = Literal["pre", "sync", "post", "fail"]
HookEvent = tuple[Phase, bool | None]  # and whether it is for an install, an upgrade, or with None both

PREFIX = "gitsync.io/"
ARGO, HELM = "argocd.argoproj.io/", "helm.sh/"
FLUX, FLUX_HELM = "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/"
SYNC_OPTIONS = f"{ARGO}sync-options"
DECRYPT = f"{FLUX}decrypt"
_GARDENER = "resources.gardener.cloud/"
_TOOLS: dict[str, Tool] = {
    PREFIX: "gitsync",
    ARGO: "Argo CD",
    "fluxcd.io/": "Flux",
    HELM: "Helm",
    _GARDENER: "Gardener",
}


@dataclass(frozen=True)
class Annotation:
    key: str  # a final * stands for any name
    values: str  # separated by spaces; empty if the value is free
    meaning: str  # for the docs; with a `fix`, it is also the warning's cause
    sets: Mapping[str, Any] = field(default_factory=dict)  # fields of the Policy
    event: HookEvent | None = None
    deletes: str = ""  # as in Hook.delete_when
    fix: str = ""  # with one, gitsync does not do what the tool does, and warns

    @property
    def tool(self) -> Tool:
        return next(tool for domain, tool in _TOOLS.items() if domain in self.key)


def _like(own: str) -> str:
    return f"Same as `{PREFIX}{own}`."


def _hook(key: str, value: str, phase: Phase, when: str, *, install: bool | None = None) -> Annotation:
    return Annotation(key, value, f"A [hook](releases.md#hooks) that runs {when}.", event=(phase, install))


def _deletions(key: str, values: str) -> tuple[Annotation, ...]:
    times = {"before": "before it runs again", "succeeded": "when it has succeeded", "failed": "if it fails"}
    return tuple(
        Annotation(key, value, f"[Delete the hook](releases.md#deleting-hooks) {when}.", deletes=name)
        for value, (name, when) in zip(values.split(), times.items(), strict=True)
    )


_KEEP = _like('prune: "false"'), {"prune": "no"}
_CREATE_ONLY = _like("mode: create-only"), {"mode": "create-only"}
_IGNORE = _like("mode: ignore"), {"mode": "ignore"}
_REPLACE = _like('replace: "true"'), {"replace": True}
_NO_HEALTH = _like("health: skip"), {"skip_health": True}
_DEFAULT = "What gitsync does without the annotation."
_NO_DELETE_HOOKS = "gitsync runs no hook when an app is uninstalled"
_RUN_BY_HAND = "run it yourself before or after `gitsync uninstall`"
_REMOVE = "remove the annotation"
_REMOVE_OPTION = "remove the option"

_OWN = (
    Annotation(
        f"{PREFIX}hash",
        "false",
        "Use no [hashed copy](hashed-copies.md#turning-hashed-copies-off). "
        "Set it on a ConfigMap, a Secret or a workload.",
        {"hash": False},
    ),
    Annotation(
        f"{PREFIX}health",
        "skip",
        "Leave the object out of the app's [health](health.md).",
        {"skip_health": True},
    ),
    _hook(f"{PREFIX}hook", "pre", "pre", "before the app's objects change"),
    _hook(f"{PREFIX}hook", "post", "post", "after the prune, when the app is healthy"),
    _hook(f"{PREFIX}hook", "fail", "fail", "when the release has failed"),
    *_deletions(f"{PREFIX}hook-delete", "before succeeded failed"),
    Annotation(
        f"{PREFIX}ignore-fields",
        "",
        "Paths of [fields](applying.md#ignored-fields) that are set only when the object is created.",
    ),
    Annotation(
        f"{PREFIX}mode",
        "create-only",
        "Create the object if it is missing, and never update it.",
        {"mode": "create-only"},
    ),
    Annotation(f"{PREFIX}mode", "ignore", "Neither apply nor prune the object.", {"mode": "ignore"}),
    Annotation(
        f"{PREFIX}paused",
        "true",
        "Neither write nor prune the object until the annotation is removed. Use it for a "
        "[hotfix](../guides/hotfix.md). Set it on the live object. In Git it is an error.",
        {"paused": True},
    ),
    Annotation(
        f"{PREFIX}prune",
        "false",
        "[Keep the object](deleting.md#prune) when it is removed from Git. "
        "It works in Git and on the live object.",
        {"prune": "no"},
    ),
    Annotation(
        f"{PREFIX}replace",
        "true",
        "Delete and recreate the object when an [immutable field](applying.md#immutable-fields) changes.",
        {"replace": True},
    ),
    Annotation(f"{PREFIX}replace", "false", "Never delete and recreate the object.", {"replace": False}),
    Annotation(
        f"{PREFIX}substitute",
        "false",
        "Do not fill in [variables](templates.md#variables) in this object. It also works as a label.",
    ),
    Annotation(f"{PREFIX}wave", "", "A whole number. Put the object in this [wave](releases.md#waves)."),
)

_ARGO_CD = (
    Annotation(
        f"{ARGO}compare-options",
        "IgnoreExtraneous",
        "Always so: an object that is not in Git, and is not pruned, leaves the app `Synced`.",
    ),
    Annotation(
        f"{ARGO}compare-options",
        "ServerSideDiff=true ServerSideDiff=false IncludeMutationWebhook=true",
        "Argo CD reads these only on an Application.",
    ),
    _hook(f"{ARGO}hook", "PreSync", "pre", "before the app's objects change"),
    _hook(f"{ARGO}hook", "Sync", "sync", "after its wave is written"),
    _hook(f"{ARGO}hook", "PostSync", "post", "after the prune, when the app is healthy"),
    _hook(f"{ARGO}hook", "SyncFail", "fail", "when the release has failed"),
    Annotation(f"{ARGO}hook", "Skip", "The object is not applied."),
    Annotation(f"{ARGO}hook", "PreDelete PostDelete", _NO_DELETE_HOOKS, fix=_RUN_BY_HAND),
    *_deletions(f"{ARGO}hook-delete-policy", "BeforeHookCreation HookSucceeded HookFailed"),
    Annotation(f"{ARGO}ignore-default-links", "", "Always so: the status page links to no Ingress."),
    Annotation(f"{ARGO}ignore-healthcheck", "true", *_NO_HEALTH),
    Annotation(f"{ARGO}ignore-healthcheck", "false", _DEFAULT),
    Annotation(f"{ARGO}ignore-resource-updates", "", "It only saves Argo CD work, and changes no result."),
    Annotation(
        f"{ARGO}ignore-restart-policy",
        "true",
        "gitsync judges a Pod by its own health rules",
        fix=f"{_REMOVE}, and add {PREFIX}health: skip if the Pod holds up the app",
    ),
    Annotation(f"{ARGO}ignore-restart-policy", "false", _DEFAULT),
    Annotation(SYNC_OPTIONS, "Prune=false Delete=false", *_KEEP),
    Annotation(
        SYNC_OPTIONS,
        "Prune=confirm Delete=confirm",
        "A prune of the object needs [approval](deleting.md#approval).",
        {"prune": "confirm"},
    ),
    Annotation(
        SYNC_OPTIONS,
        "PruneLast=true",
        "A [prune](deleting.md#prune) that deletes the object waits until the app is healthy.",
        {"prune_last": True},
    ),
    Annotation(SYNC_OPTIONS, "Force=true", *_REPLACE),
    Annotation(
        SYNC_OPTIONS,
        "SkipDryRunOnMissingResource=true",
        "If the cluster lacks the object's kind, its wave [waits for the kind](releases.md#waves).",
        {"waits_for_kind": True},
    ),
    Annotation(
        SYNC_OPTIONS,
        "ServerSideApply=true ApplyOutOfSyncOnly=true ClientSideApplyMigration=true Validate=true "
        "Prune=true Delete=true PruneLast=false Force=false Replace=false SkipDryRunOnMissingResource=false "
        "PrunePropagationPolicy=background FailOnSharedResource=true",
        _DEFAULT,
    ),
    Annotation(
        SYNC_OPTIONS,
        "CreateNamespace=true CreateNamespace=false FailOnSharedResource=false "
        "RespectIgnoreDifferences=true RespectIgnoreDifferences=false",
        "Argo CD reads these only in an Application's `syncPolicy`.",
    ),
    Annotation(
        SYNC_OPTIONS,
        "Replace=true",
        "gitsync updates the object in place, whatever its size, and only when it differs",
        fix=f"{_REMOVE_OPTION}; to run a Job with each release, make it a hook",
    ),
    Annotation(
        SYNC_OPTIONS,
        "Validate=false",
        "the server always validates the object, and refuses unknown fields",
        fix=f"{_REMOVE_OPTION}, and any field that the server refuses",
    ),
    Annotation(
        SYNC_OPTIONS, "ServerSideApply=false", "gitsync always uses server-side apply", fix=_REMOVE_OPTION
    ),
    Annotation(
        SYNC_OPTIONS,
        "ApplyOutOfSyncOnly=false",
        "gitsync writes an object only when it differs",
        fix=_REMOVE_OPTION,
    ),
    Annotation(
        SYNC_OPTIONS,
        "ClientSideApplyMigration=false",
        "gitsync takes over the fields that kubectl set",
        fix=f"use {FLUX}ssa: Merge to keep them",
    ),
    Annotation(
        SYNC_OPTIONS,
        "PrunePropagationPolicy=foreground PrunePropagationPolicy=orphan",
        "after a prune, Kubernetes deletes what the object owned in the background",
        fix=f'{_REMOVE_OPTION}, or add {PREFIX}prune: "false" and delete the object yourself',
    ),
    Annotation(f"{ARGO}sync-wave", "", _like("wave")),
    Annotation(f"link.{ARGO}*", "", "the status page shows no such link", fix=_REMOVE),
)

_FLUX = (
    Annotation(DECRYPT, "Disabled", "The object is [applied encrypted](templates.md#sops)."),
    Annotation(DECRYPT, "Enabled", _DEFAULT),
    Annotation(f"{FLUX}force", "Enabled", *_REPLACE),
    Annotation(f"{FLUX}force", "Disabled", _like('replace: "false"'), {"replace": False}),
    Annotation(f"{FLUX}prune", "Disabled", *_KEEP),
    Annotation(f"{FLUX}prune", "Enabled", _DEFAULT),
    Annotation(
        f"{FLUX}reconcile",
        "Disabled",
        f"In Git, same as `{PREFIX}mode: ignore`. On the live object, same as `{PREFIX}paused`.",
        {"paused": True},
    ),
    Annotation(f"{FLUX}reconcile", "Enabled", _DEFAULT),
    Annotation(
        f"{FLUX}ssa",
        "Merge",
        "Fields that were added with kubectl stay, and are not [drift](applying.md#drift).",
        {"keeps_added_fields": True},
    ),
    Annotation(f"{FLUX}ssa", "IfNotPresent", *_CREATE_ONLY),
    Annotation(f"{FLUX}ssa", "Ignore", *_IGNORE),
    Annotation(f"{FLUX}ssa", "Override", _DEFAULT),
    Annotation(f"{FLUX}substitute", "Disabled", _like('substitute: "false"')),
    Annotation(f"{FLUX}substitute", "Enabled", _DEFAULT),
    Annotation(
        f"{FLUX_HELM}driftDetection",
        "disabled",
        "gitsync finds and repairs the drift of this object too",
        fix=f"use {PREFIX}ignore-fields for the fields that others change, or {PREFIX}mode: create-only",
    ),
    Annotation(f"{FLUX_HELM}driftDetection", "enabled", _DEFAULT),
    Annotation(
        "reconcile.fluxcd.io/watch",
        "",
        "Always so: gitsync follows what `varsFrom` and `helm.valuesFrom` read.",
    ),
)

_HELM = (
    _hook(f"{HELM}hook", "pre-install", "pre", "before an install", install=True),
    _hook(f"{HELM}hook", "pre-upgrade", "pre", "before an upgrade", install=False),
    _hook(f"{HELM}hook", "post-install", "post", "after an install", install=True),
    _hook(f"{HELM}hook", "post-upgrade", "post", "after an upgrade", install=False),
    Annotation(f"{HELM}hook", "crd-install", "With no other value, the object is an ordinary one."),
    Annotation(
        f"{HELM}hook", "test test-success test-failure", "The object is not applied, as in `helm install`."
    ),
    Annotation(f"{HELM}hook", "pre-delete post-delete", _NO_DELETE_HOOKS, fix=_RUN_BY_HAND),
    Annotation(
        f"{HELM}hook",
        "pre-rollback post-rollback",
        "gitsync runs no hook in a rollback",
        fix="run it yourself before or after `gitsync rollback`",
    ),
    *_deletions(f"{HELM}hook-delete-policy", "before-hook-creation hook-succeeded hook-failed"),
    Annotation(
        f"{HELM}hook-delete-timeout", "", "gitsync waits until the hook's last run is gone", fix=_REMOVE
    ),
    Annotation(
        f"{HELM}hook-output-log-policy",
        "",
        "gitsync does not print the logs of a hook",
        fix="read them with `kubectl logs`",
    ),
    Annotation(f"{HELM}hook-weight", "", f"{_like('wave')} A value that is not a number counts as 0."),
    Annotation(f"{HELM}resource-policy", "keep", *_KEEP),
)

_GARDENER_RESOURCES = (
    Annotation(f"{_GARDENER}delete-on-invalid-update", "true", *_REPLACE),
    Annotation(f"{_GARDENER}ignore", "true", *_CREATE_ONLY),
    Annotation(f"{_GARDENER}keep-object", "true", *_KEEP),
    Annotation(f"{_GARDENER}mode", "Ignore", *_IGNORE),
    Annotation(
        f"{_GARDENER}preserve-replicas",
        "true",
        "Treat `spec.replicas` as an [ignored field](applying.md#ignored-fields).",
        {"keep_replicas": True},
    ),
    Annotation(
        f"{_GARDENER}preserve-resources",
        "true",
        "Treat the `resources` of each container as an ignored field.",
        {"keep_resources": True},
    ),
    Annotation(f"{_GARDENER}skip-health-check", "true", *_NO_HEALTH),
)

ANNOTATIONS = (*_OWN, *_ARGO_CD, *_FLUX, *_HELM, *_GARDENER_RESOURCES)
