"""An object as it would be after a write, with what the dry run of an apply alone does not show."""

from __future__ import annotations

from gitsync.apply.ssa.adoption import Takeover
from gitsync.apply.ssa.dry_run import dry_run_patch, patch_between, strategy_patch
from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import Json, Ref, with_value, without


def merged(
    cluster: Cluster, ref: Ref, body: Json, live: Json, result: Json, takeover: Takeover | None
) -> Json:
    """`result` is the dry run of applying `body`."""
    for field in (strategy_patch(ref, body, live) or {}).get("spec", ()):
        result = with_value(result, ("spec", field), without(body["spec"][field], "rollingUpdate"))
    if not (takeover and takeover.removes):
        return result
    stripped = takeover.strip(result)
    # The tool before us owned the server's defaults too, and only the server knows which of them come back.
    try:
        return dry_run_patch(cluster, ref, live, patch_between(live, stripped))
    except ApiError:
        return stripped
