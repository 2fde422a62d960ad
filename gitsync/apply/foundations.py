"""Namespaces and CRDs, without which the objects in them cannot even be checked."""

from __future__ import annotations

from collections.abc import Sequence

from gitsync.apply.identify import defined_kind, served_versions
from gitsync.apply.steps import Step
from gitsync.cluster.client import Cluster
from gitsync.cluster.errors import ApiError
from gitsync.model.desired import Desired
from gitsync.model.kinds import NAMESPACE
from gitsync.model.objects import dicts, dig
from gitsync.model.problems import Failure

_SECONDS_TO_BE_SERVED = 15


def missing_namespace(cluster: Cluster, name: str, steps: Sequence[Step]) -> str | None:
    """The app's namespace, if an object is about to be created in it and nothing else would make it."""
    ref = NAMESPACE.ref("", name)
    needed = any(
        step.ref.namespace == name
        and not step.live
        and (isinstance(step.verdict, str) or step.desired.is_hook)
        for step in steps
    )
    if not needed or any(step.ref == ref for step in steps):
        return None
    try:
        return None if cluster.get(ref, metadata_only=True) else name
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def wait_until_served(cluster: Cluster, crds: Sequence[Desired]) -> None:
    """Also waits for old versions to leave discovery, or we would read and delete objects in one of them."""

    def listed(crd: Desired) -> set[str]:
        return set(catalog.resources.get(defined_kind(crd.body), ()))

    if not crds:
        return
    for _ in cluster.interrupt.attempts(_SECONDS_TO_BE_SERVED):
        catalog = cluster.catalog(max_age=0)
        crds = [crd for crd in crds if listed(crd) != set(served_versions(crd.body))]
        if not crds:
            return
    if not (crds := [crd for crd in crds if not listed(crd).issuperset(served_versions(crd.body))]):
        return
    conditions = dicts(dig(cluster.get(crds[0].ref), "status", "conditions"))
    causes = "".join(f": {item.get('message')}" for item in conditions if item.get("status") == "False")
    raise Failure(crds[0].problem(f"the server does not serve it yet{causes}", transient=True))
