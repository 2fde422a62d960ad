"""Reads and writes the state namespace: the ConfigMaps that hold records, the salt, and Events."""

from __future__ import annotations

import base64
import json
import logging
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.connection import Connection, WriteGuard
from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.cluster.watch import Watch, WatchHandler
from gitsync.model.annotations import PREFIX, RECORD_LABEL, STATE_PREFIX
from gitsync.model.kinds import CONFIG_MAP, EVENT, SECRET
from gitsync.model.objects import GroupKind, Json, Ref, dig
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import printable
from gitsync.store.record_format import FORMAT, OLDEST_READER

PART_LABEL = f"{PREFIX}record-part"
INVENTORY, CONTROLS, STATUS, HISTORY = "inventory", "controls", "status", "history"
_SALT_NAME = f"{STATE_PREFIX}salt"
_LONGEST_EVENT = 1000
# Each inventory's UID as it was last read or written, or empty if it was absent. Events need it.
_INVENTORY_UIDS: WeakKeyDictionary[Connection, dict[Ref, str]] = WeakKeyDictionary()

Model = TypeVar("Model", bound=BaseModel)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordPart:
    """The content of one of a record's ConfigMaps."""

    content: Json
    entries: Mapping[str, str] = field(default_factory=dict)  # compressed, in base64
    resource_version: str = ""
    created_at: str = ""

    @classmethod
    def of(cls, body: Json) -> RecordPart:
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
        metadata, entries = body["metadata"], body.get("binaryData") or {}
        return cls(content, entries, metadata["resourceVersion"], metadata["creationTimestamp"])


class Store:
    """gitsync's own state. It is on the home cluster, whichever cluster an app deploys to."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster = cluster.as_gitsync(namespace)
        self.namespace = namespace
        self._inventory_uids = _INVENTORY_UIDS.setdefault(cluster.connection, {})

    def guarded_by(self, guard: WriteGuard) -> Store:
        return Store(self.cluster.guarded_by(guard), self.namespace)

    def ref(self, app: str, part: str) -> Ref:
        """Names a part of an app's record. With no `app`, it is a part that all apps share."""
        return CONFIG_MAP.ref(self.namespace, f"{STATE_PREFIX}{app}.{part}" if app else STATE_PREFIX + part)

    def apps(self) -> list[str]:
        return [head["labels"][RECORD_LABEL] for head in self._list(f"{PART_LABEL}={INVENTORY}")]

    def parts(self, app: str) -> dict[str, str]:
        """Lists the parts of an app's record, each with its UID."""
        prefix = self.ref(app, "").name
        uids = {each["name"]: each["uid"] for each in self._list(f"{RECORD_LABEL}={app}")}
        return {name.removeprefix(prefix): uid for name, uid in uids.items() if name.startswith(prefix)}

    def read(self, app: str, part: str) -> RecordPart | None:
        body = self.cluster.get(ref := self.ref(app, part))
        self._note_uid(ref, body)
        return None if body is None else RecordPart.of(body)

    def items(self, kind: GroupKind, labels: str) -> list[Json]:
        return list(self.cluster.items(kind, self.namespace, labels=labels))

    def parse(self, model: type[Model], app: str, part: str, content: Json) -> Model:
        """Validates the content of a part, and raises Failure if it is damaged."""
        try:
            return model.model_validate(content)
        except ValidationError:
            raise damaged(self.ref(app, part)) from None

    def write(self, app: str, part: str, value: RecordPart) -> str:
        """Writes a part, and returns its new version. Raises a 409 unless `value` has the current one."""
        data = {"format": str(OLDEST_READER), "writtenAs": str(FORMAT), "content": json.dumps(value.content)}
        fields = {"data": data, "binaryData": dict(value.entries) or None}
        return self.save(self.ref(app, part), labels_of(app, part), fields, value.resource_version)

    def save(self, ref: Ref, labels: dict[str, str], fields: Json, version: str) -> str:
        """Replaces that version of a ConfigMap or Secret, or creates it if `version` is empty."""
        metadata = {"name": ref.name, "labels": labels} | ({"resourceVersion": version} if version else {})
        body = {"apiVersion": "v1", "kind": ref.kind, "metadata": metadata, **fields}
        reply = self.cluster.update(ref, body) if version else self.create(ref, body)
        self._note_uid(ref, reply)
        return str(reply["metadata"]["resourceVersion"])

    def change(
        self, app: str, part: str, edit: Callable[[Json], Json], known: RecordPart | None = None
    ) -> RecordPart:
        """Reads, edits and writes a small part. It retries if another process wrote it in between.

        `known` is what an earlier call returned, and saves the first read.
        """
        for _ in self.cluster.interrupt.attempts(5):
            old, known = known or self.read(app, part) or RecordPart({}), None
            if (content := edit(old.content)) == old.content:
                return old
            try:
                version = self.write(app, part, RecordPart(content, {}, old.resource_version))
                return RecordPart(content, {}, version)
            except ApiError as error:
                if error.status != 409 and not (error.status == 404 and old.resource_version):
                    raise
        message = "it cannot be written, because other processes keep changing it"
        raise Failure(Problem(message, ref=self.ref(app, part), transient=True))

    def salt(self, *, create: bool = True) -> bytes:
        """Returns the key for digests, and makes it on first use. Without `create`, it is not stored."""
        ref = SECRET.ref(self.namespace, _SALT_NAME)
        body = self.cluster.get(ref)
        if body is None and not create:
            return secrets.token_bytes(32)
        if body is None:
            data = {"salt": base64.b64encode(secrets.token_bytes(32)).decode()}
            fresh = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": ref.name}, "immutable": True}
            with suppress_status(409):  # another process has just created it
                body = self.create(ref, {**fresh, "data": data})
            body = body or self.cluster.get(ref)
        if not (salt := dig(body, "data", "salt")):
            fix = "restore it, or delete it so that gitsync creates a new one"
            raise Failure(Problem("it holds no salt", fix, ref=ref))
        return base64.b64decode(salt)

    def record_event(self, app: str, reason: str, message: str, *, warning: bool = False) -> None:
        """Records a redacted message as an Event. A failure is only logged, so that it fails no sync."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        ref = self.ref(app, INVENTORY)
        head = {"apiVersion": "v1", "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{STATE_PREFIX}{app}-", "labels": {RECORD_LABEL: app}},
            # `kubectl describe` finds an object's Events by its UID.
            "involvedObject": {**head, "uid": self._inventory_uids.get(ref, "")},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": f"{app}: {printable(message)}"[:_LONGEST_EVENT],
            "source": {"component": "gitsync"},
            "reportingComponent": "gitsync",  # what the events.k8s.io API shows in place of `source`
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self.cluster.create(EVENT.ref(self.namespace, ""), event)
        except Failure as failure:
            log.debug("an Event was not recorded: %s", failure, extra={"app": app})

    def create(self, ref: Ref, body: Json) -> Json:
        """Creates an object, and the state namespace if that is missing."""
        try:
            return self.cluster.create(ref, body)
        except ApiError as error:
            if error.details.get("kind") != "namespaces":
                raise
        self.cluster.ensure_namespace(self.namespace)
        return self.cluster.create(ref, body)

    def watch(
        self,
        kind: GroupKind,
        labels: str,
        handler: WatchHandler,
        timeout: float,
        *,
        metadata_only: bool = False,
    ) -> Watch:
        return Watch(
            self.cluster,
            kind,
            handler,
            timeout=timeout,
            namespace=self.namespace,
            labels=labels,
            metadata_only=metadata_only,
        )

    def _note_uid(self, ref: Ref, body: Json | None) -> None:
        if ref.name.endswith(f".{INVENTORY}"):
            self._inventory_uids[ref] = body["metadata"]["uid"] if body else ""

    def _list(self, labels: str) -> list[Json]:
        found = self.cluster.items(CONFIG_MAP, self.namespace, labels=labels, metadata_only=True)
        return [body["metadata"] for body in found]


def labels_of(app: str, part: str) -> dict[str, str]:
    return ({RECORD_LABEL: app} if app else {}) | {PART_LABEL: part.partition(".")[0]}


def damaged(ref: Ref) -> Failure:
    fix = "restore it, or delete it: gitsync then adopts what Git declares, and prunes nothing older"
    return Failure(Problem("the record is damaged", fix, ref=ref))
