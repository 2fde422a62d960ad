"""Decides which of others' fields become ours, so that the next apply removes those Git lacks. Pure."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

from gitsync.apply.ssa.immutable import is_immutable_in_spec
from gitsync.apply.ssa.kubectl_compat import REPEATS_MANAGER, entry_holding_repeats, repeated_paths
from gitsync.apply.ssa.managed_fields import (
    UNKNOWN_MANAGER,
    Owned,
    declares,
    entries_of,
    is_ours,
    our_paths,
    paths_of,
    with_entries,
    with_paths,
    without_paths,
)
from gitsync.model.annotations import POLICY_KEYS
from gitsync.model.kinds import SECRET
from gitsync.model.live import MANAGER
from gitsync.model.objects import GroupKind, Json, group_kind_of
from gitsync.model.pod_templates import templates

# Holds what an adopted pod template has beyond Git, until that template changes anyway.
PARKED = f"{MANAGER}-adopted"
_DEPLOY_TOOLS = frozenset(
    {
        *("kubectl", "kubectl-client-side-apply", "kubectl-last-applied", UNKNOWN_MANAGER),
        *("helm", "helm-controller", "kustomize-controller"),
        *("argocd-controller", "argocd-application-controller"),
    }
)
_SPARED = (
    ("f:status",),
    ("f:immutable",),
    ("f:metadata", "f:finalizers"),
    ("f:metadata", "f:ownerReferences"),
    ("f:spec", "f:replicas"),
    ("f:spec", "f:loadBalancerIP"),
    ("f:spec", "f:restartAt"),  # `kubectl argo rollouts restart`
)
_SPARED_IN_SECRETS = ("f:data", "f:stringData", "f:type")
_SPARED_ANYWHERE = frozenset(
    {"f:kubectl.kubernetes.io/restartedAt", "f:caBundle", *(f"f:{key}" for key in POLICY_KEYS)}
)


@dataclass(frozen=True)
class Takeover:
    managed_fields: list[Json] | None  # None where nothing moves
    removes: dict[str, set[Owned]]  # by manager: fields that Git lacks

    def strip(self, body: Json) -> Json:
        """`body` without the fields that the apply will remove."""
        others = (entry for entry in self.managed_fields or () if not is_ours(entry))
        return without_paths(body, set().union(*self.removes.values()), unless_held_by=others)


def is_by_hand(manager: str) -> bool:
    return manager.startswith("kubectl") and manager != "kubectl-rollout"


def is_controller(manager: str) -> bool:
    return not (is_by_hand(manager) or manager in _DEPLOY_TOOLS or manager.startswith(MANAGER))


def gives_up_fields(entry: Json, *, adopting: bool) -> bool:
    manager = entry.get("manager", "")
    gives = is_by_hand(manager) or manager == PARKED or (adopting and manager in _DEPLOY_TOOLS)
    return gives and not entry.get("subresource")


def take_over(live: Json, body: Json, *, adopting: bool, restarts: bool) -> Takeover:
    """`restarts` says that applying `body` changes a pod template even with no takeover."""
    repeated = repeated_paths(body)
    if not repeated:
        return _take_over(live, body, adopting=adopting, restarts=restarts)
    # An apply leaves repeated items out, so they must be neither ours nor on their way to us.
    entries = [
        with_paths(entry, paths)
        for entry in entries_of(live)
        if (paths := {path for path in paths_of(entry) if not any(_under(path, item) for item in repeated)})
        and entry.get("manager") != REPEATS_MANAGER
    ]
    rest = _take_over(with_entries(live, entries), body, adopting=adopting, restarts=restarts)
    return Takeover([*(rest.managed_fields or entries), entry_holding_repeats(body)], rest.removes)


def _take_over(live: Json, body: Json, *, adopting: bool, restarts: bool) -> Takeover:
    entries = entries_of(live)
    donors = [entry for entry in entries if gives_up_fields(entry, adopting=adopting) or _is_stand_in(entry)]
    if not donors:
        return Takeover(None, {})
    ours = our_paths(live)
    kind = group_kind_of(body)
    roots = [
        tuple(f"f:{key}" for key in takewhile(lambda key: isinstance(key, str), at)) for at in templates(body)
    ]
    taken: set[Owned] = set()
    parked: set[Owned] = set()
    removes: dict[str, set[Owned]] = defaultdict(set)
    result = [entry for entry in entries if entry not in donors and not is_ours(entry)]
    moved = False
    for donor in donors:
        manager, paths = donor["manager"], paths_of(donor)
        spared: set[Owned] = set()
        for path in paths:
            if path in ours or declares(body, path):
                taken.add(path)
            elif not gives_up_fields(donor, adopting=adopting) or _is_spared(
                path, kind, spare_metadata=not (adopting and manager in _DEPLOY_TOOLS)
            ):
                spared.add(path)
            elif (
                not restarts and (adopting or manager == PARKED) and any(_under(path, root) for root in roots)
            ):
                parked.add(path)
            else:
                taken.add(path)
                removes[manager].add(path)
        # The map that holds a spared key is no addition of its own.
        removes[manager] -= {path[:length] for path in spared for length in range(len(path))}
        moved |= bool(paths & taken) if manager == PARKED else spared != paths
        result += [with_paths(donor, spared)] if spared else []
    if not moved:
        return Takeover(None, {})
    base = next((entry for entry in entries if is_ours(entry)), donors[0])
    if parked:
        result.append(with_paths({**base, "manager": PARKED, "operation": "Update"}, parked))
    result.append(with_paths({**base, "manager": MANAGER, "operation": "Apply"}, ours | taken))
    return Takeover(result, {manager: paths for manager, paths in removes.items() if paths})


def _is_stand_in(entry: Json) -> bool:
    """The server's owner of what no one owned, or a patch of ours. A field shared with it could never go."""
    is_update = entry.get("operation") == "Update" and not entry.get("subresource")
    return is_update and entry.get("manager") in (UNKNOWN_MANAGER, MANAGER)


def _is_spared(path: Owned, kind: GroupKind, *, spare_metadata: bool) -> bool:
    return (
        any(_under(path, root) for root in _SPARED)
        or path[-1] in _SPARED_ANYWHERE
        or (kind == SECRET and path[0] in _SPARED_IN_SECRETS)
        # The dry run cannot foresee that the server would refuse to remove it.
        or (path[0] == "f:spec" and len(path) > 1 and is_immutable_in_spec(kind, path[1][2:]))
        or (spare_metadata and path[0] == "f:metadata")
    )


def _under(path: Owned, root: Owned) -> bool:
    return path[: len(root)] == root
