"""Points the config references in ignored fields at the current copies, which only gitsync can name."""

from __future__ import annotations

from gitsync.apply.declare import content_part
from gitsync.apply.hashing.names import kustomize_stem, stem_of
from gitsync.cluster.client import Cluster
from gitsync.model.annotations import COPY_OF
from gitsync.model.desired import Desired
from gitsync.model.objects import Json, Ref, dig
from gitsync.model.pod_templates import mounted_config, with_config_names
from gitsync.model.record import Entry


def with_current_config(
    cluster: Cluster, desired: Desired, entry: Entry | None, body: Json, live: Json
) -> Json:
    """`body` holds the live values of the ignored fields.

    A reference changes only with Git, and only to a name that the workload does not mount yet. So what
    someone else has put in such a field never causes a restart.
    """
    if not (desired.policy.ignore_fields and desired.needs):
        return body
    if entry and entry.fingerprint and content_part(entry.digest) == content_part(desired.digest):
        return body
    namespace = desired.ref.namespace
    new = desired.needs - mounted_config(live, namespace)
    names = {}
    for used in mounted_config(body, namespace) - desired.needs if new else ():
        if (current := _current_name(cluster, desired, used)) and used._replace(name=current) in new:
            names[used] = current
    return with_config_names(body, namespace, names)


def _current_name(cluster: Cluster, desired: Desired, used: Ref) -> str | None:
    """The name under which the workload should now mount the config that `used` is, or is a copy of."""
    copies = dict(desired.copies)
    if used in copies:
        return copies[used]
    if generator := kustomize_stem(used.name):
        generated = (need for need in sorted(desired.needs) if kustomize_stem(need.name) == generator)
        if need := next((need for need in generated if need.kind == used.kind), None):
            return need.name
    if not (stem := stem_of(used).name):
        return None
    # A name such as `settings-production` only looks like a copy's.
    found = cluster.get(used, metadata_only=True)
    original = dig(found, "metadata", "annotations", COPY_OF) if found else stem
    return copies.get(used._replace(name=original), original) if original else None
