"""Finds what in a namespace still names a ConfigMap or Secret, whoever made it."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from functools import cache, cached_property
from itertools import chain
from typing import Any

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.model import kinds
from gitsync.model.objects import GroupKind, Json, Ref, has_ended
from gitsync.model.pod_templates import pod_specs, required_objects

# Owners come before what they make, so a name that moves down the chain during a look is still seen.
_WORKLOADS = (
    kinds.CRON_JOB,
    kinds.DEPLOYMENT,
    kinds.STATEFUL_SET,
    kinds.DAEMON_SET,
    kinds.REPLICATION_CONTROLLER,
    kinds.POD_TEMPLATE,
    kinds.CONTROLLER_REVISION,
    kinds.REPLICA_SET,
    kinds.JOB,
    kinds.POD,
)


_LASTING_WORKLOADS = (kinds.CRON_JOB, kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.JOB)


def stays_while_used(ref: Ref) -> bool:
    """Whether a prune waits while Pods use it. Kubernetes itself protects claims and `default`."""
    return ref.group_kind in kinds.CONFIG or (
        ref.group_kind == kinds.SERVICE_ACCOUNT and ref.name != "default"
    )


def users_of_copies(
    cluster: Cluster, namespace: str, names: Collection[str], known_kinds: Collection[GroupKind]
) -> dict[str, list[Ref]]:
    """Finds the objects that name a hashed copy in any field. Raises Failure if a list fails.

    `known_kinds` are the kinds that the app has, or that have kept one of its copies.
    """
    users: dict[str, list[Ref]] = defaultdict(list)
    for kind in (*sorted(filter(kinds.is_custom, known_kinds)), *_WORKLOADS):
        # The built-in `admin` role cannot list PodTemplates, and Kubernetes starts no Pod from one.
        is_optional = kind == kinds.POD_TEMPLATE and kind not in known_kinds
        with suppress_status(403) if is_optional else nullcontext():
            for body in cluster.items_in_any_version(kind, namespace):
                for name in copies_named_by(body, names):
                    users[name].append(ref_of(kind, body))
    return users


def copies_named_by(body: Json, names: Collection[str]) -> set[str]:
    content = [value for key, value in body.items() if key != "metadata"]
    return {text for text in _strings(content) if text in names}


class Users:
    """Finds the Pods and workloads that need a ConfigMap, a Secret or an account. It caches for one pass."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._users = cache(self._find)

    def of(self, config: Ref) -> list[Ref]:
        """Finds the users. The costlier searches run only if the cheaper ones find nothing."""
        with self._lock:
            return (
                self._users(config.namespace, (kinds.POD,)).get(config)
                or self._users(config.namespace, _LASTING_WORKLOADS).get(config)
                or self.custom_workloads(config)
            )

    def custom_workloads(self, config: Ref) -> list[Ref]:
        """Finds the users among all custom resources, since one may have no Pod at the moment."""
        return self._users(config.namespace, self._custom_kinds).get(config, [])

    @cached_property
    def _custom_kinds(self) -> tuple[GroupKind, ...]:
        resources = self._cluster.catalog(max_age=0).deletable()
        return tuple(each.kind for each in resources if each.namespaced and kinds.is_custom(each.kind))

    def _find(self, namespace: str, wanted: tuple[GroupKind, ...]) -> dict[Ref, list[Ref]]:
        def uses(kind: GroupKind) -> list[tuple[Ref, Ref]]:
            try:
                return [
                    (config, ref_of(kind, body))
                    for body in self._cluster.items_in_any_version(kind, namespace)
                    for spec in _specs_that_can_run(kind, body)
                    for config in required_objects(spec, namespace)
                ]
            except ApiError as error:
                # A confined account may list few kinds, and would otherwise never delete any config.
                if error.status != 403 or kind == kinds.POD:
                    raise
                return []

        users: dict[Ref, list[Ref]] = defaultdict(list)
        for config, user in chain.from_iterable(self._cluster.in_parallel(uses, wanted)):
            users[config].append(user)
        return users


def _specs_that_can_run(kind: GroupKind, body: Json) -> list[Json]:
    if has_ended(body):
        return []
    if kind == kinds.POD:
        return [body["spec"]]
    if body["metadata"].get("deletionTimestamp"):
        return []
    # The items of a built-in kind's list have no type.
    return [spec for _, spec in pod_specs({"apiVersion": f"{kind.group}/", "kind": kind.kind, **body})]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)
