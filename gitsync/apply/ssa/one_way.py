"""Values that the cluster moves one way only. The server refuses to move them back, so they stay. Pure."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from gitsync.apply.ssa.pairing import Place, describe, rewritten
from gitsync.model import kinds
from gitsync.model.field_paths import parse_path
from gitsync.model.objects import GroupKind, Json, dicts, dig, group_kind_of, with_value

_SIZES = {
    kinds.PVC: parse_path("spec.resources.requests.storage"),
    kinds.STATEFUL_SET: parse_path("spec.volumeClaimTemplates[*].spec.resources.requests.storage"),
}
# The cluster assigns these fields of a spec once. Each has the values with which Git leaves it open.
_ASSIGNED_ONCE: dict[GroupKind, dict[str, tuple[str | None, ...]]] = {
    kinds.PVC: {"volumeName": ("", None), "storageClassName": (None,)},
    kinds.POD: {"nodeName": ("", None)},
}
_QUANTITY = re.compile(r"(?P<number>\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?)(?P<unit>[KMGTPE]i|[mkMGTPE])?")
_UNITS = (
    {"m": Decimal("0.001")}
    | {unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)}
    | {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}
)


def keep_one_way_values(
    body: Json, live: Json, *, is_commit: bool, may_replace: bool
) -> tuple[Json, list[str]]:
    """The body to apply, and a sentence for each value in it that is not Git's."""
    kind, remarks = group_kind_of(body), []
    capacity = quantity(dig(live, "status", "capacity", "storage"))

    def larger(ours: Any, theirs: Any, place: Place) -> Any:
        wanted, size = quantity(ours), quantity(theirs)
        if wanted is None or size is None or wanted >= size:
            return ours
        # A commit may lower an expansion that has not happened yet, which is how a failed one is retried.
        if is_commit and capacity is not None and wanted > capacity:
            return ours
        remarks.append(f"{describe(place)} is {theirs}, not {ours} as in Git, and it cannot shrink")
        return theirs

    if kind in _SIZES and (kind in kinds.HOLD_DATA or not may_replace):
        body = rewritten(body, live, _SIZES[kind], larger)
    for field, open_values in _ASSIGNED_ONCE.get(kind, {}).items():
        spec, assigned = body.get("spec"), dig(live, "spec", field)
        if assigned and isinstance(spec, dict) and field in spec and spec[field] in open_values:
            body = {**body, "spec": {**spec, field: assigned}}
    if kind == kinds.CRD and (versions := _versions_stored_later(body, live)):
        body = with_value(body, ("spec", "versions"), [*body["spec"]["versions"], *versions])
        names = ", ".join(version["name"] for version in versions)
        remarks.append(f"it keeps the version {names} without serving it, since objects may be stored in it")
    return body, remarks


def _versions_stored_later(crd: Json, live: Json) -> list[Json]:
    """The versions that a rollback would remove although they have been the storage version since."""
    declared = dicts(dig(crd, "spec", "versions"))
    stored = dig(live, "status", "storedVersions") or []  # oldest first
    storage = next((version.get("name") for version in declared if version.get("storage")), None)
    # An older webhook cannot convert what is stored in a version that it does not know.
    converts = any(dig(each, "spec", "conversion", "strategy") == "Webhook" for each in (crd, live))
    if storage not in stored or converts:
        return []
    later = set(stored[stored.index(storage) :]).difference(str(version.get("name")) for version in declared)
    versions = (version for version in live["spec"]["versions"] if version["name"] in later)
    return [version | {"served": False, "storage": False} for version in versions]


def quantity(value: Any) -> Decimal | None:
    """The number that a size such as `5Gi` stands for, or None where it is no size."""
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match["number"]) * _UNITS.get(match["unit"], 1) if match else None
