"""The state namespace: the ConfigMaps that hold records, the salt, and Events."""

from __future__ import annotations

import base64
import json
import logging
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.errors import ApiError
from gitsync.model.annotations import PREFIX
from gitsync.model.kinds import CONFIG_MAP, EVENT, SECRET
from gitsync.model.objects import Json, Ref, dig
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable
from gitsync.store.record_format import FORMAT, OLDEST_READER

RECORD_LABEL = f"{PREFIX}record"
PART_LABEL = f"{PREFIX}record-part"
INVENTORY, CONTROLS, STATUS, HISTORY = "inventory", "controls", "status", "history"
_NAME_PREFIX = "gitsync."
_SALT_NAME = f"{_NAME_PREFIX}salt"
_LONGEST_EVENT = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    content: Json
    entries: Mapping[str, str] = field(default_factory=dict)  # compressed, in base64
    resource_version: str = ""
    created_at: str = ""

    @classmethod
    def of(cls, body: Json) -> Part:
        ref = ref_of(CONFIG_MAP, body)
        try:
            if int(body["data"]["format"]) > FORMAT:
                cause = f"has format {body['data']['format']}, and this gitsync reads up to {FORMAT}"
                raise Failure(Problem(f"the record {cause}", "upgrade gitsync", ref=ref))
            content = json.loads(body["data"]["content"])
        except (KeyError, ValueError):
            raise damaged(ref) from None
        if not isinstance(content, dict):
            raise damaged(ref)
        metadata = body["metadata"]
        return cls(
            content, body.get("binaryData") or {}, metadata["resourceVersion"], metadata["creationTimestamp"]
        )


class State:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster = cluster  # for the app's objects
        self.store = cluster.as_gitsync(namespace)
        self.namespace = namespace

    def ref(self, app: str, part: str) -> Ref:
        return CONFIG_MAP.ref(self.namespace, f"{_NAME_PREFIX}{app}.{part}")

    def holds(self, ref: Ref) -> bool:
        return (
            ref.namespace == self.namespace and ref.group_kind in (CONFIG_MAP, SECRET) and is_state(ref.name)
        )

    def apps(self) -> list[str]:
        heads = self.store.items(
            CONFIG_MAP, self.namespace, labels=f"{PART_LABEL}={INVENTORY}", metadata_only=True
        )
        return [head["metadata"]["labels"][RECORD_LABEL] for head in heads]

    def parts(self, app: str) -> dict[str, str]:
        """The uid of each part of an app's record."""
        found = self.store.items(
            CONFIG_MAP, self.namespace, labels=f"{RECORD_LABEL}={app}", metadata_only=True
        )
        prefix = self.ref(app, "").name
        uids = {ref_of(CONFIG_MAP, body).name: body["metadata"]["uid"] for body in found}
        return {name.removeprefix(prefix): uid for name, uid in uids.items() if name.startswith(prefix)}

    def read(self, app: str, part: str) -> Part | None:
        body = self.store.get(self.ref(app, part))
        return None if body is None else Part.of(body)

    def write(self, app: str, part: str, value: Part) -> str:
        """Creates the part, or replaces the version that `value` names, or raises a 409."""
        ref = self.ref(app, part)
        metadata: Json = {"name": ref.name, "labels": {RECORD_LABEL: app, PART_LABEL: part.partition(".")[0]}}
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {
                "format": str(OLDEST_READER),
                "writtenAs": str(FORMAT),
                "content": json.dumps(value.content),
            },
            "binaryData": dict(value.entries) or None,
        }
        if value.resource_version:
            metadata["resourceVersion"] = value.resource_version
        reply = self.store.update(ref, body) if value.resource_version else self.create(ref, body)
        return str(reply["metadata"]["resourceVersion"])

    def change(self, app: str, part: str, edit: Callable[[Json], Json], known: Part | None = None) -> Part:
        """Reads, edits and writes a small part, again if someone else wrote it in between.

        `known` is what an earlier call returned, and saves the first read.
        """
        for _ in self.store.interrupt.attempts(5):
            old, known = known or self.read(app, part) or Part({}), None
            if (content := edit(old.content)) == old.content:
                return old
            try:
                return Part(content, {}, self.write(app, part, Part(content, {}, old.resource_version)))
            except ApiError as error:
                if error.status != 409 and not (error.status == 404 and old.resource_version):
                    raise
        raise Failure(Problem("others keep changing it", ref=self.ref(app, part), transient=True))

    def salt(self, *, create: bool = True) -> bytes:
        """The key of every digest of a Secret, made on first use. Without `create`, a new one is not kept."""
        ref = SECRET.ref(self.namespace, _SALT_NAME)
        body = self.store.get(ref)
        if body is None and not create:
            return secrets.token_bytes(32)
        if body is None:
            data = {"salt": base64.b64encode(secrets.token_bytes(32)).decode()}
            fresh = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": ref.name}, "immutable": True}
            try:
                body = self.create(ref, {**fresh, "data": data})
            except ApiError as error:
                if error.status != 409:
                    raise
                body = self.store.get(ref)
        if not (salt := dig(body, "data", "salt")):
            raise Failure(
                Problem("it holds no salt", "restore it, or delete it to have a new one made", ref=ref)
            )
        return base64.b64decode(salt)

    def announce(self, app: str, reason: str, message: str, *, warning: bool = False) -> None:
        """Records a redacted message as an Event. Losing one is no reason to fail a sync."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = self.ref(app, INVENTORY)
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{_NAME_PREFIX}{app}-", "labels": {RECORD_LABEL: app}},
            "involvedObject": {"apiVersion": "v1", "kind": subject.kind, "namespace": self.namespace}
            | {"name": subject.name},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": f"{app}: {printable(message)}"[:_LONGEST_EVENT],
            "source": {"component": "gitsync"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self.store.create(EVENT.ref(self.namespace, ""), event)
        except Failure as failure:
            log.debug("an Event was not recorded: %s", failure, extra={"app": app})

    def create(self, ref: Ref, body: Json) -> Json:
        """Also creates the state namespace if need be."""
        try:
            return self.store.create(ref, body)
        except ApiError as error:
            if error.details.get("kind") != "namespaces":
                raise
        self.store.ensure_namespace(self.namespace)
        return self.store.create(ref, body)


def is_state(name: str) -> bool:
    return name.startswith(_NAME_PREFIX)


def damaged(ref: Ref) -> Failure:
    fix = "restore it, or delete it: gitsync then adopts what Git declares, and prunes nothing older"
    return Failure(Problem("the record is damaged", fix, ref=ref))
