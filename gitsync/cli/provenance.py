"""Where a live object came from. It reads metadata and records only, and never a Secret's values."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from gitsync.cli.app_status import commit_of
from gitsync.cluster.client import Cluster
from gitsync.model.annotations import COPY_OF, ORIGIN, OWNER, policy_of
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, Ref, dicts, group_kind_of
from gitsync.model.problems import Failure
from gitsync.model.record import Entry, Inventory
from gitsync.model.redact import without_credentials
from gitsync.model.status import ApiModel, CommitStatus
from gitsync.status.reader import recorded_summary
from gitsync.store.record import Record
from gitsync.store.store import Store

_MOST_OWNERS = 10
# Where other tools name what deployed an object, with the key of its name and of its namespace.
_OTHER_TOOLS = (
    ("Argo CD application", "argocd.argoproj.io/tracking-id", ""),
    ("Flux Kustomization", "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"),
    ("Flux HelmRelease", "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"),
    ("Helm release", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
)


class Trace(ApiModel):
    object: str
    managed: bool | None = False  # None where an owner cannot be read
    owners: list[str] = Field(default_factory=list)  # nearest first, up to the object that Git declares
    copy_of: str | None = None
    app: str | None = None
    state_namespace: str | None = None
    repo: str | None = None
    ref: str | None = None
    file: str | None = None
    line: int | None = None
    revision: str | None = None  # the app's applied commit; none for an object that has left Git
    revision_commit: CommitStatus | None = None
    managed_by: list[str] = Field(default_factory=list)  # other tools, by their marks
    field_managers: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


class _Link(NamedTuple):
    ref: Ref
    metadata: Json

    def annotation(self, key: str) -> str:
        return str((self.metadata.get("annotations") or {}).get(key, ""))


def trace_object(cluster: Cluster, ref: Ref, metadata: Json) -> Trace:
    """The record decides, since controllers and people copy our annotations onto other objects."""
    notes: list[str] = []
    chain: list[_Link] = []
    unconfirmed: Trace | None = None
    is_whole = True
    for link in _with_owners(cluster, _Link(ref, metadata), notes):
        if link is None:
            is_whole = False
            break
        chain.append(link)
        if not (owner := re.fullmatch("([a-z0-9-]{1,63})/([a-z0-9-]{1,63})", link.annotation(OWNER))):
            continue
        store, app = Store(cluster, owner[1]), owner[2]
        try:
            inventory = Record(store, app).load()
            if entry := inventory.entries.get(link.ref):
                return _with_record(_marked(chain, store, app), link, entry, inventory, store, app)
        except Failure as failure:
            doubt = f"This is from its annotations alone. The record cannot be read: {failure}"
            unconfirmed = _marked(chain, store, app).model_copy(update={"notes": [doubt]})
        else:
            notes.append(f"{link.ref} is annotated as {owner[0]}'s, but that app has no record of it.")
    managers = _field_managers(chain[-1])
    if MANAGER in managers and not notes:
        notes.append("No app declares it. gitsync made it as a namespace or a record, or has let go of it.")
    return unconfirmed or Trace(
        object=str(ref),
        managed=False if is_whole else None,
        owners=[str(link.ref) for link in chain[1:]],
        managed_by=list(dict.fromkeys(tool for link in chain for tool in _other_tools(link))),
        field_managers=managers,
        notes=notes,
    )


def _with_owners(cluster: Cluster, link: _Link, notes: list[str]) -> Iterator[_Link | None]:
    """Ends with None where an owner cannot be read."""
    for _ in range(_MOST_OWNERS):
        yield link
        owners = dicts(link.metadata.get("ownerReferences"))
        if not owners:
            return
        owner = next((owner for owner in owners if owner.get("controller")), owners[0])
        kind, name = group_kind_of(owner), f"{owner['kind']}/{owner['name']}"
        try:
            ref = kind.ref(link.ref.namespace if cluster.resource(kind).namespaced else "", owner["name"])
            body = cluster.get(ref, metadata_only=True)
        except Failure as failure:
            notes.append(f"Its owner {name} cannot be read, and may be gitsync's: {failure}")
            yield None
            return
        if body is None or body["metadata"]["uid"] != owner["uid"]:
            notes.append(f"Its owner {name} is gone.")
            return
        link = _Link(ref, body["metadata"])


def _marked(chain: list[_Link], store: Store, app: str) -> Trace:
    top = chain[-1]
    repo, _, file = top.annotation(ORIGIN).partition("#")
    config = top.annotation(COPY_OF)
    return Trace(
        object=str(chain[0].ref),
        managed=True,
        owners=[str(link.ref) for link in chain[1:]],
        copy_of=str(top.ref._replace(name=config)) if config else None,
        app=app,
        state_namespace=store.namespace,
        repo=without_credentials(repo) or None,
        file=file or None,
    )


def _with_record(
    found: Trace, link: _Link, entry: Entry, inventory: Inventory, store: Store, app: str
) -> Trace:
    fields: Json = {"ref": inventory.ref, "notes": list(_caveats(link, entry))}
    if inventory.source:
        fields["repo"] = inventory.source.repo
    if not entry.left_at:
        declared = inventory.entries.get(link.ref._replace(name=link.annotation(COPY_OF)), entry)
        fields |= {"file": declared.file or found.file, "line": declared.line or None}
        summary = recorded_summary(store, app)
        commit = commit_of(summary, inventory.revision) if summary else None
        fields |= {"revision": inventory.revision, "revision_commit": commit}
    return found.model_copy(update=fields)


def _caveats(link: _Link, entry: Entry) -> Iterator[str]:
    if entry.left_at and entry.collected:
        yield "It holds config from an earlier commit, and is deleted once nothing uses it."
    elif entry.left_at:
        yield "It has left Git" + (", and its prune waits for approval." if entry.approval == "held" else ".")
    if policy_of(link.metadata).paused:
        yield f"{link.ref} is paused, so it may differ from Git."


def _other_tools(link: _Link) -> Iterator[str]:
    marks = (link.metadata.get("labels") or {}) | (link.metadata.get("annotations") or {})
    for tool, name_key, namespace_key in _OTHER_TOOLS:
        if name := marks.get(name_key, "").partition(":")[0]:  # Argo CD's goes on to name the object
            yield f"{tool} " + "/".join(filter(None, (marks.get(namespace_key), name)))
    if (label := marks.get("app.kubernetes.io/managed-by")) and "meta.helm.sh/release-name" not in marks:
        yield label


def _field_managers(link: _Link) -> list[str]:
    entries = dicts(link.metadata.get("managedFields"))
    return sorted(
        {entry.get("manager", "") for entry in entries if entry.get("subresource") != "status"} - {""}
    )
