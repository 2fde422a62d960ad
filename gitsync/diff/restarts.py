"""Whether a change restarts Pods, and which config is behind that. Pure."""

from __future__ import annotations

from collections.abc import Collection

from gitsync.diff.finding import Finding
from gitsync.diff.own_names import OwnNames
from gitsync.model import kinds
from gitsync.model.objects import Json, Ref, dig
from gitsync.model.pod_templates import mounted_config, templates

_ROLL_THEIR_PODS = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)


def restarts(finding: Finding) -> bool:
    kind, before, after = finding.ref.group_kind, finding.before, finding.after
    if not (before and after) or finding.action not in ("change", "replace"):
        return False
    if kind == kinds.POD:
        return finding.action == "replace" or dig(before, "spec", "containers") != dig(
            after, "spec", "containers"
        )
    if not (kind in _ROLL_THEIR_PODS or kinds.is_custom(kind)) or not templates(after):
        return False
    if 0 in (dig(before, "spec", "replicas"), dig(after, "spec", "replicas")):
        return False
    return finding.action == "replace" or (templates(before) != templates(after) and _follows_template(after))


def config_behind(finding: Finding, names: OwnNames, changed: Collection[Ref]) -> str | None:
    """Says what has become of the config that it names, since no field shows a hashed name."""
    before, after, namespace = finding.before, finding.after, finding.ref.namespace
    if not (before and after):
        return None
    old, new = mounted_config(before, namespace), mounted_config(after, namespace)
    moved = {names.ref(ref) for ref in new - old} & {names.ref(ref) for ref in old}
    if causes := sorted(str(ref) for ref in moved if ref in changed):
        return f"{' and '.join(causes)} {'changes' if len(causes) == 1 else 'change'}"
    if before != after and names.within(before) == names.within(after):
        return f"it moves to another copy of {' and '.join(sorted(map(str, moved))) or 'its config'}"
    return None


def _follows_template(body: Json) -> bool:
    return (
        dig(body, "spec", "updateStrategy", "type") != "OnDelete" and dig(body, "spec", "paused") is not True
    )
