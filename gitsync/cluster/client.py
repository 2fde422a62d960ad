"""Reads and writes objects as plain JSON, and rides out the briefest faults."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from typing import Any, TypeVar

from gitsync.cluster.connection import APPLY, JSON, Connection, Dropped, WriteGuard, unguarded
from gitsync.cluster.discovery import AGGREGATED, Catalog, Discovery, Resource
from gitsync.cluster.errors import ApiError
from gitsync.model.kinds import NAMESPACE
from gitsync.model.live import MANAGER, Live
from gitsync.model.objects import GroupKind, Json, Ref, dig
from gitsync.runtime.cancellation import Interrupt, backoff

Item = TypeVar("Item")
Result = TypeVar("Result")

METADATA = f"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_THREADS = 8  # more only queue up in the server
_METADATA_PAGE, _FULL_PAGE = 250, 50
_QUICK_RETRIES = 4
_LONGEST_QUICK_WAIT = 5.0


class Cluster:
    def __init__(self, connection: Connection, scope: Sequence[str] = ()) -> None:
        """With a scope, a request for anything outside those namespaces is refused here, and never sent."""
        self.connection = connection
        self.interrupt = Interrupt()
        self.scope = tuple(dict.fromkeys(scope))
        self.user: str | None = None  # whom we impersonate
        self._guard: WriteGuard = unguarded
        self._discovery = Discovery()
        self._identity = cache(self._read_identity)  # shared with the copies that `_with` makes

    @property
    def is_confined(self) -> bool:
        """It cannot count on being allowed to list a kind in all namespaces at once."""
        return bool(self.scope or self.user)

    def interrupted_by(self, interrupt: Interrupt) -> Cluster:
        return self._with(interrupt=interrupt)

    def guarded_by(self, guard: WriteGuard) -> Cluster:
        return self._with(_guard=guard)

    def as_user(self, user: str | None, scope: tuple[str, ...]) -> Cluster:
        return self._with(user=user, scope=scope)

    def as_gitsync(self, state_namespace: str) -> Cluster:
        """Returns a client that impersonates no account, and may also reach the state namespace."""
        return self.as_user(None, self.scope and tuple(dict.fromkeys((*self.scope, state_namespace))))

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Longer faults are left to the caller, which can wait without holding a worker."""
        options.setdefault("as_user", self.user)
        if method != "GET" and "dryRun" not in options.get("query", ()):
            options["guard"] = self._guard
        for failures in count():
            self.interrupt.last_progress = time.monotonic()
            try:
                return self.connection.send(method, path, **options)
            except (Dropped, ApiError) as error:
                asked = error.problems[0].retry_after
                passing = isinstance(error, Dropped) or error.status == 429 or asked
                if not passing or failures >= _QUICK_RETRIES or asked > _LONGEST_QUICK_WAIT:
                    raise
                self.interrupt.sleep(max(asked, backoff(failures, first=0.05, longest=1.0)))
        raise AssertionError("count() does not end")

    def in_parallel(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Results in order. After an exception no more items start, and it is raised once the rest end."""
        results: list[Any] = [None] * len(items)
        queue = iter(enumerate(items))
        failed = threading.Event()

        def drain() -> None:
            try:
                for index, item in queue:
                    if failed.is_set():
                        return
                    self.interrupt.raise_if_stopping()
                    results[index] = work(item)
            except BaseException:
                failed.set()
                raise

        if len(items) <= 1:
            drain()
            return results
        with ThreadPoolExecutor(_THREADS, "request") as pool:
            try:
                for future in [pool.submit(drain) for _ in items[:_THREADS]]:
                    future.result()
            finally:
                failed.set()
        return results

    def catalog(self, *, max_age: float = float("inf")) -> Catalog:
        return self._discovery.catalog(self._discover, max_age=max_age)

    def catalog_with(self, kinds: Iterable[tuple[GroupKind, str | None]]) -> Catalog:
        return self._discovery.catalog_with(self._discover, kinds)

    def identity(self) -> str:
        """The UID of kube-system, which lasts as long as the cluster. Empty where it may not be read."""
        return "" if self.is_confined else self._identity()

    def lacks(self, kind: GroupKind, *, max_age: float = 0) -> bool:
        """The kind is gone, rather than moved to another version or unavailable."""
        catalog = self.catalog(max_age=max_age)
        return not catalog.find(kind) and kind.group not in catalog.unavailable_groups

    def resource(self, kind: GroupKind, version: str | None = None) -> Resource:
        catalog = self.catalog_with([(kind, version)])
        if resource := catalog.find(kind, version):
            return resource
        if kind.group in catalog.unavailable_groups:
            raise ApiError(503, f"the API {kind.group} is unavailable")
        raise ApiError(
            404, f"the cluster does not serve {kind}" + (f" in version {version}" if version else "")
        )

    def path(self, kind: GroupKind, namespace: str, name: str = "", version: str | None = None) -> str:
        resource = self.resource(kind, version)
        if self.scope and not (resource.namespaced and namespace in self.scope):
            raise ApiError(403, f"{kind.ref(namespace, name)} is outside --scope")
        return resource.path(namespace, name)

    def live(self, ref: Ref, body: Json) -> Live:
        return Live.of(body["metadata"], has_status=self.resource(ref.group_kind).has_status)

    def get(self, ref: Ref, version: str | None = None, *, metadata_only: bool = False) -> Json | None:
        try:
            found: Json = self.request(
                "GET", self._path(ref, version), accept=METADATA if metadata_only else JSON
            )
        except ApiError as error:
            if error.status == 404 and not error.kind_not_served:
                return None
            raise
        return found

    def pages(
        self,
        kind: GroupKind,
        namespace: str = "",
        *,
        labels: str = "",
        metadata_only: bool = False,
        version: str | None = None,
    ) -> Iterator[Json]:
        if self.scope and not namespace and self.resource(kind).namespaced:
            for each in self.scope:
                yield from self.pages(kind, each, labels=labels, metadata_only=metadata_only, version=version)
            return
        path = self.path(kind, namespace, version=version)
        query = {
            "limit": str(_METADATA_PAGE if metadata_only else _FULL_PAGE),
            **({"labelSelector": labels} if labels else {}),
        }
        while True:
            page = self.request("GET", path, query=query, accept=METADATA_LIST if metadata_only else JSON)
            token = dig(page, "metadata", "continue")
            yield page
            if not token:
                return
            page.clear()  # the caller still holds it while the next one loads
            query = {**query, "continue": token}

    def items(
        self, kind: GroupKind, namespace: str = "", *, labels: str = "", metadata_only: bool = False
    ) -> Iterator[Json]:
        for page in self.pages(kind, namespace, labels=labels, metadata_only=metadata_only):
            yield from page.get("items") or ()

    def items_in_any_version(
        self, kind: GroupKind, namespace: str, *, metadata_only: bool = False
    ) -> Iterator[Json]:
        """Nothing where the kind is gone. An object may come twice, after a version has failed midway.

        With a conversion webhook down, only the version in which the objects are stored can be listed.
        """
        versions: list[str | None] = [None, *list(self.catalog().resources.get(kind, ()))[1:]]
        for version in versions:
            try:
                for page in self.pages(kind, namespace, metadata_only=metadata_only, version=version):
                    yield from page.get("items") or ()
            except ApiError as error:
                if error.kind_not_served and self.lacks(kind):
                    return
                if error.status != 500 or version == versions[-1]:
                    raise
            else:
                return

    def apply(self, ref: Ref, body: Json, *, dry_run: bool = False, metadata_only: bool = False) -> Json:
        query = {"force": "true", **_write_query(dry_run)}
        accept = METADATA if metadata_only else JSON
        path = self._path(ref, version_of(body))
        reply: Json = self.request("PATCH", path, query=query, body=body, content_type=APPLY, accept=accept)
        return reply

    def create(self, ref: Ref, body: Json, *, dry_run: bool = False) -> Json:
        path = self.path(ref.group_kind, ref.namespace, version=version_of(body))
        reply: Json = self.request("POST", path, query=_write_query(dry_run), body=body)
        return reply

    def update(self, ref: Ref, body: Json) -> Json:
        reply: Json = self.request("PUT", self._path(ref), query=_write_query(), body=body, accept=METADATA)
        return reply

    def merge_patch(
        self,
        ref: Ref,
        patch: Json,
        version: str | None = None,
        *,
        subresource: str = "",
        dry_run: bool = False,
        metadata_only: bool = True,
    ) -> Json:
        options = {
            "query": _write_query(dry_run),
            "content_type": "application/merge-patch+json",
            "accept": METADATA if metadata_only else JSON,
        }
        path = f"{self._path(ref, version)}/{subresource}".removesuffix("/")
        reply: Json = self.request("PATCH", path, body=patch, **options)
        return reply

    def delete(self, ref: Ref, uid: str, resource_version: str | None = None) -> Json | None:
        """Deletes that very object. Returns it if it lingers, as it does with a finalizer."""
        preconditions = {"uid": uid, **({"resourceVersion": resource_version} if resource_version else {})}
        options = {"propagationPolicy": "Background", "preconditions": preconditions}
        try:
            reply: Json = self.request("DELETE", self._path(ref), body=options)
        except ApiError as error:
            if error.status == 404 and not error.kind_not_served:
                return None
            raise
        return reply if dig(reply, "metadata", "deletionTimestamp") else None

    def ensure_namespace(self, name: str) -> None:
        ref = NAMESPACE.ref("", name)
        try:
            self.create(ref, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        except ApiError as error:
            if error.status != 409:
                raise

    def _read_identity(self) -> str:
        try:
            namespace = self.request("GET", "/api/v1/namespaces/kube-system", accept=METADATA)
        except ApiError as error:
            if error.transient:
                raise
            return ""
        return str(namespace["metadata"]["uid"])

    def _discover(self, path: str) -> Any:
        return self.request("GET", path, accept=f"{AGGREGATED},{JSON}", as_user=None)

    def _path(self, ref: Ref, version: str | None = None) -> str:
        return self.path(ref.group_kind, ref.namespace, ref.name, version)

    def _with(self, **attributes: Any) -> Cluster:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other


def version_of(body: Json) -> str:
    return str(body["apiVersion"]).rpartition("/")[2]


def ref_of(kind: GroupKind, body: Json) -> Ref:
    return kind.ref(body["metadata"].get("namespace", ""), body["metadata"]["name"])


def _write_query(dry_run: bool = False) -> dict[str, str]:
    return {"fieldManager": MANAGER, "fieldValidation": "Strict", **({"dryRun": "All"} if dry_run else {})}
