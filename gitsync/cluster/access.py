"""Recognises the objects that gitsync itself depends on, so that no commit can lock it out."""

from __future__ import annotations

from functools import cached_property
from itertools import product

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.errors import suppress_status
from gitsync.cluster.target import Target
from gitsync.model import kinds
from gitsync.model.annotations import STATE_PREFIX
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig

_SELF_REVIEW = GroupKind("authentication.k8s.io", "SelfSubjectReview")
_RULE_KEYS = ("verbs", "apiGroups", "resources", "nonResourceURLs", "resourceNames")
_EVERYONE = frozenset({"system:authenticated", "system:serviceaccounts", "system:masters"})


class OwnAccess:
    """Finds who gitsync is on the target cluster, and what that user needs. It caches for one sync."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._cluster = target.cluster.as_gitsync(target.state_namespace)

    def why_needed(self, ref: Ref) -> str | None:
        kind = ref.group_kind
        home = self._target.state_namespace
        is_record = ref.namespace == home and kind in kinds.CONFIG and ref.name.startswith(STATE_PREFIX)
        if is_record or ref == kinds.NAMESPACE.ref("", home):
            return "it holds gitsync's own state"
        if kind in (kinds.SERVICE_ACCOUNT, kinds.NAMESPACE):
            account = self._account
            needed = account is not None and ref in (account, kinds.NAMESPACE.ref("", account.namespace))
        elif kind in kinds.BINDINGS:
            needed = self._binds_us(self._target.cluster.get(ref) or {}, ref.namespace)
        else:
            needed = kind in kinds.ROLES and ref in self._roles
        return "gitsync's own access depends on it" if needed else None

    def is_narrowed_by(self, ref: Ref, live: Json, result: Json) -> bool:
        """Whether a change takes rights from gitsync. RBAC would not let a later commit restore them."""
        if ref.group_kind in kinds.BINDINGS:
            remaining = dicts(result.get("subjects"))
            if all(subject in remaining for subject in dicts(live.get("subjects"))):
                return False
            return self._binds_us(live, ref.namespace) and not self._binds_us(result, ref.namespace)
        return ref.group_kind in kinds.ROLES and not _covers(result, live) and ref in self._roles

    @cached_property
    def _user(self) -> Json:
        return who_am_i(self._cluster)

    @cached_property
    def _account(self) -> Ref | None:
        match self._user.get("username", "").split(":"):
            case ["system", "serviceaccount", namespace, name]:
                return kinds.SERVICE_ACCOUNT.ref(namespace, name)
        return None

    @cached_property
    def _roles(self) -> set[Ref]:
        roles = set()
        for kind in kinds.BINDINGS:
            for binding in self._bindings(kind):
                namespace = ref_of(kind, binding).namespace
                if self._binds_us(binding, namespace):
                    role = binding["roleRef"]
                    is_local = role["kind"] == kinds.ROLE.kind
                    roles.add(Ref(kind.group, role["kind"], namespace if is_local else "", role["name"]))
        return roles

    def _bindings(self, kind: GroupKind) -> list[Json]:
        for namespace in ("", self._target.state_namespace):
            with suppress_status(403):
                return list(self._cluster.items(kind, namespace))
        return []

    def _binds_us(self, binding: Json, namespace: str) -> bool:
        groups = set(self._user.get("groups") or ()) - _EVERYONE
        for subject in dicts(binding.get("subjects")):
            kind, name = subject.get("kind"), subject.get("name", "")
            if (
                (kind == "User" and name == self._user.get("username"))
                or (kind == "Group" and name in groups)
                or Ref("", kind or "", subject.get("namespace") or namespace, name) == self._account
            ):
                return True
        return False


def who_am_i(cluster: Cluster) -> Json:
    """Asks the API server for our `username` and `groups`."""
    resource = cluster.resource(_SELF_REVIEW)
    review = {"apiVersion": f"{_SELF_REVIEW.group}/{resource.version}", "kind": _SELF_REVIEW.kind}
    # A review stores nothing, but without dryRun it looks like a write in the audit log.
    reply = cluster.request("POST", resource.path(), query={"dryRun": "All"}, body=review)
    return dig(reply, "status", "userInfo") or {}


def _covers(role: Json, other: Json) -> bool:
    """Whether `role` grants every right of `other`. False if unsure, as with a wildcard in a URL."""

    def allows(rule: Json, right: tuple[str | None, ...]) -> bool:
        *named, name = zip(_RULE_KEYS, right, strict=True)
        is_named = all(value is None or {value, "*"} & set(rule.get(key) or ()) for key, value in named)
        return is_named and (not rule.get("resourceNames") or name[1] in rule["resourceNames"])

    rights = (
        right
        for rule in dicts(other.get("rules"))
        for right in product(*(rule.get(key) or [None] for key in _RULE_KEYS))
    )
    return all(any(allows(rule, right) for rule in dicts(role.get("rules"))) for right in rights)
