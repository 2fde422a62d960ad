"""Finds the other objects that would be deleted together with an object."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.errors import ApiError
from gitsync.model import kinds
from gitsync.model.annotations import OWNER, RECORD_LABEL, policy_of
from gitsync.model.live import MANAGER
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig, group_kind_of

# Controllers make these, copy their owner's annotations onto some, and make them again when they are gone.
_DERIVED = frozenset(
    {
        *(kinds.EVENT, GroupKind("events.k8s.io", "Event"), kinds.LEASE, GroupKind("", "Endpoints")),
        GroupKind("discovery.k8s.io", "EndpointSlice"),
    }
)
_MADE_BY_WORKLOADS = frozenset({kinds.POD, kinds.REPLICA_SET, kinds.CONTROLLER_REVISION})
# What Kubernetes, OpenShift and Istio put into every namespace.
_IN_EVERY_NAMESPACE = {
    kinds.SERVICE_ACCOUNT: ("default", "builder", "deployer"),
    kinds.CONFIG_MAP: ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"),
    kinds.ROLE_BINDING: ("system:deployers", "system:image-builders", "system:image-pullers"),
}


class Dependent(NamedTuple):
    ref: Ref
    protection: str | None = None  # why this app must never cause its deletion
    is_foreign: bool = False  # it is neither the app's, nor made for one of the app's objects


class _Owned(NamedTuple):
    by_owner: dict[str, list[Dependent]]  # by the uid of each owner, however far up
    hides_claims: bool


@dataclass(eq=False)
class Dependents:
    """Looks up the dependents of objects. It caches what it reads, so use one for each pass."""

    cluster: Cluster
    owner: str
    thorough: bool = False  # otherwise, only PersistentVolumeClaims are looked for under a built-in kind

    def __post_init__(self) -> None:
        self._contents = cache(self._find_contents)
        self._owned = cache(self._find_owned)
        self._metadata = cache(lambda ref: dig(self.cluster.get(ref, metadata_only=True), "metadata"))

    def of(self, ref: Ref, uid: str) -> list[Dependent]:
        """Returns what would be deleted with it, except what its controller can create again."""
        contents = self._contents(ref) if ref.group_kind in kinds.FOUNDATIONS else []
        owned = self._owned_near(ref).by_owner.get(uid, [])
        containers = (each.ref for each in owned if each.ref.group_kind in kinds.FOUNDATIONS)
        return [*contents, *owned, *(inner for each in containers for inner in self._contents(each))]

    def may_own_unseen_claims(self, ref: Ref) -> bool:
        """Whether it could own PersistentVolumeClaims that gitsync may not list, or trace to their owner."""
        can_own = ref.group_kind == kinds.STATEFUL_SET or kinds.is_custom(ref.group_kind)
        return can_own and self._owned_near(ref).hides_claims

    def is_going(self, ref: Ref) -> bool:
        """Whether it is gone or being deleted, or the garbage collector is about to delete it."""
        return self.goes_with((), ref, self._metadata(ref))

    def goes_with(self, deleted: Collection[Ref], ref: Ref, metadata: Json | None) -> bool:
        """Whether it would be going once those objects are deleted."""
        if ref in deleted or metadata is None or metadata.get("deletionTimestamp"):
            return True
        owners = [owner for owner, _ in self._owners(metadata) if owner != ref]
        return bool(owners) and all(self.goes_with(deleted, each, self._metadata(each)) for each in owners)

    def everything_in(self, container: Ref) -> list[Ref]:
        """Lists a Namespace's or a CRD's objects, except those that Kubernetes itself makes."""
        return [
            ref
            for ref, metadata in self._list_contents(container).items()
            if ref.name not in _IN_EVERY_NAMESPACE.get(ref.group_kind, ())
            and not (ref.group_kind in _MADE_BY_WORKLOADS and _is_controlled(metadata))
        ]

    def _owned_near(self, ref: Ref) -> _Owned:
        return self._owned(ref.namespace, self.thorough or kinds.is_custom(ref.group_kind))

    def _list_contents(self, container: Ref) -> dict[Ref, Json]:
        catalog = self.cluster.catalog(max_age=0)
        if container.group_kind == kinds.CRD:
            plural, _, group = container.name.partition(".")
            its_kinds = [r.kind for r in catalog.deletable() if (r.plural, r.kind.group) == (plural, group)]
            return self._list(its_kinds, "")
        if catalog.unavailable_groups:
            raise ApiError(503, f"the API {min(catalog.unavailable_groups)} is unavailable")
        return self._list([r.kind for r in catalog.deletable() if r.namespaced], container.name)

    def _find_contents(self, container: Ref) -> list[Dependent]:
        """Returns the protected and foreign objects in a Namespace, or of a CRD's kind."""
        found, contents = self._list_contents(container), []
        for ref, metadata in found.items():
            # If all its owners are deleted too, they are reported in its place.
            owners = [owner for owner, _ in self._owners(metadata)]
            is_covered = bool(owners) and all(owner in found and owner != ref for owner in owners)
            protection = self._protection(ref, metadata)
            is_foreign = not is_covered and self._is_foreign(ref, metadata, frozenset())
            if protection or is_foreign:
                contents.append(Dependent(ref, protection, is_foreign))
        return contents

    def _find_owned(self, namespace: str, every_kind: bool) -> _Owned:
        candidates = [kinds.PVC]
        if every_kind:
            stored = self.cluster.catalog().deletable()
            in_reach = (r.kind for r in stored if (r.namespaced if namespace else r.kind in kinds.HOLD_DATA))
            candidates = [kind for kind in in_reach if kind not in _MADE_BY_WORKLOADS]
        hidden: set[GroupKind] = set()
        owned: dict[str, list[Dependent]] = defaultdict(list)
        for ref, metadata in self._list(candidates, namespace, hidden.add).items():
            protection = self._protection(ref, metadata)
            if protection or ref.group_kind in kinds.HOLD_DATA or not _is_controlled(metadata):
                try:
                    for uid in self._ancestors(metadata):
                        owned[uid].append(Dependent(ref, protection))
                except ApiError as error:
                    if error.status != 403:
                        raise
                    hidden.add(ref.group_kind)
        return _Owned(owned, kinds.PVC in hidden)

    def _list(
        self, wanted: list[GroupKind], namespace: str, on_forbidden: Callable[[GroupKind], None] | None = None
    ) -> dict[Ref, Json]:
        """Lists the metadata of these kinds, without the objects that are already being deleted."""

        def list_kind(kind: GroupKind) -> list[tuple[Ref, Json]]:
            try:
                bodies = self.cluster.items_in_any_version(kind, namespace, metadata_only=True)
                return [(ref_of(kind, body), body["metadata"]) for body in bodies]
            except ApiError as error:
                if error.status != 403 or on_forbidden is None:
                    raise
                on_forbidden(kind)
                return []

        lists = self.cluster.in_parallel(list_kind, sorted(set(wanted) - _DERIVED))
        return {ref: meta for pairs in lists for ref, meta in pairs if not meta.get("deletionTimestamp")}

    def _ancestors(self, metadata: Json) -> Iterator[str]:
        """Yields the UID of each direct or indirect owner, nearest first."""
        seen: set[str] = set()
        pending = [metadata]
        while pending:
            owners = [(ref, uid) for ref, uid in self._owners(pending.pop()) if uid not in seen]
            seen.update(uid for _, uid in owners)
            yield from (uid for _, uid in owners)
            # A Pod's own claim is an ephemeral volume, which every restart loses anyway.
            pending += filter(None, (self._metadata(ref) for ref, _ in owners if ref.group_kind != kinds.POD))

    def _is_foreign(self, ref: Ref, metadata: Json | None, below: frozenset[Ref]) -> bool:
        if metadata is None or metadata.get("deletionTimestamp"):
            return False
        if dig(metadata, "annotations", OWNER) == self.owner:
            return False
        if owners := [owner for owner, _ in self._owners(metadata) if owner not in {ref, *below}]:
            return any(self._is_foreign(owner, self._metadata(owner), below | {ref}) for owner in owners)
        return ref.name not in _IN_EVERY_NAMESPACE.get(ref.group_kind, ())

    def _protection(self, ref: Ref, metadata: Json) -> str | None:
        if ref.group_kind in _MADE_BY_WORKLOADS and metadata.get("ownerReferences"):
            return None
        other = dig(metadata, "annotations", OWNER)
        # An operator may have copied that annotation from an owner which has since moved to this app.
        managers = {entry.get("manager") for entry in dicts(metadata.get("managedFields"))}
        if other not in (None, self.owner) and (MANAGER in managers or not _is_controlled(metadata)):
            return f"belongs to the app {other}"
        if dig(metadata, "labels", RECORD_LABEL):
            return "is one of gitsync's records"
        return "is marked to be kept" if policy_of(metadata).prune == "no" else None

    def _owners(self, metadata: Json) -> Iterator[tuple[Ref, str]]:
        for owner in dicts(metadata.get("ownerReferences")):
            if resource := self.cluster.catalog().find(group_kind_of(owner)):
                namespace = metadata.get("namespace", "") if resource.namespaced else ""
                yield resource.kind.ref(namespace, owner["name"]), owner["uid"]


def _is_controlled(metadata: Json) -> bool:
    return any(reference.get("controller") for reference in dicts(metadata.get("ownerReferences")))
