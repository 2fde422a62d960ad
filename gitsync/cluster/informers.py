"""Caches the managed objects: one watch for each kind in use, shared by the apps of one account."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.pod_informers import PodCache, Trimmer
from gitsync.cluster.watch import Watch
from gitsync.config import AppSpec, Settings
from gitsync.model.annotations import APP_LABEL, OWNER
from gitsync.model.kinds import POD, is_custom
from gitsync.model.live import Live
from gitsync.model.objects import GroupKind, Json, Ref, dig


class WatchKey(NamedTuple):
    """What one watch covers."""

    kind: GroupKind
    namespace: str = ""  # empty for all


class CachedObject(NamedTuple):
    app: str
    live: Live
    body: Json | None  # trimmed, and only for kinds whose health needs it


class Subscriber(Protocol):
    """Receives events on the watch threads, so it must not block."""

    def objects_changed(self, refs: Collection[Ref], *, edited: bool) -> None:
        """Reports changed objects. `edited` is False if only their status or their Pods have changed."""

    def relisted(self, key: WatchKey) -> None:
        """Reports that a watch has listed everything again, or has failed."""


class Informer:
    def __init__(self, cache: InformerCache, key: WatchKey, *, keep_spec: bool) -> None:
        self.objects: dict[Ref, CachedObject] | None = None  # None until the first list
        self.error: str | None = None
        self.keep_spec = keep_spec
        self.skipped_apps: set[str] = set()  # apps whose objects were dropped as foreign
        self._cache = cache
        self._key = key
        self._kind = kind = key.kind
        self._with_body = keep_spec or cache.trimmer.needs_body(kind)
        self.watch = Watch(
            cache.cluster,
            kind,
            self,
            timeout=cache.timeout,
            namespace=key.namespace,
            labels=APP_LABEL,
            metadata_only=not self._with_body,
        )

    def listed(self, bodies: Iterator[Json]) -> None:
        self.objects = {ref_of(self._kind, body): seen for body in bodies if (seen := self._seen(body))}
        self.error = None
        self._cache.tell_all(self._key)

    def changed(self, body: Json, *, deleted: bool) -> None:
        assert self.objects is not None
        ref, new = ref_of(self._kind, body), None if deleted else self._seen(body)
        old = self.objects.get(ref)
        if new:
            self.objects[ref] = new
        else:
            self.objects.pop(ref, None)
        edited = not (old and new and old.live.fingerprint == new.live.fingerprint)
        for app in {seen.app for seen in (old, new) if seen}:
            if subscriber := self._cache.subscribers.get(app):
                subscriber.objects_changed([ref], edited=edited)

    def failed(self, cause: str) -> None:
        if cause != self.error:
            self.error = cause
            self._cache.tell_all(self._key)

    def _seen(self, body: Json) -> CachedObject | None:
        app = dig(body, "metadata", "labels", APP_LABEL)
        owner = dig(body, "metadata", "annotations", OWNER)
        if owner and owner.partition("/")[0] != self._cache.installation:
            return None
        if app not in self._cache.app_names:
            self.skipped_apps.add(app)
        if app not in self._cache.app_names:  # asked again, as `serve` may have just missed the note
            return None
        live = self._cache.cluster.live(ref_of(self._kind, body), body)
        return CachedObject(
            app, live, self._cache.trimmer.trim(body, keep_spec=self.keep_spec) if self._with_body else None
        )


class InformerCache:
    def __init__(self, cluster: Cluster, settings: Settings, trimmer: Trimmer) -> None:
        self.cluster = cluster
        self.trimmer = trimmer
        self.timeout = settings.watch_timeout
        self.installation = settings.state_namespace
        self.app_names: frozenset[str] = frozenset()
        self.subscribers: dict[str, Subscriber] = {}
        self.informers: dict[WatchKey, Informer] = {}
        self.pods = PodCache(cluster, self.timeout, trimmer, self._pods_changed)
        self._checked: set[GroupKind] = set()
        self._wanted: dict[str, frozenset[WatchKey]] = {}
        self._lock = threading.Lock()
        self._stopped = False

    def serve(self, apps: Collection[AppSpec]) -> None:
        """Keeps the objects of these apps from now on, with as much of each as their health checks need."""
        with self._lock:
            self.app_names = frozenset(app.name for app in apps)
            self._checked = {GroupKind(c.group, c.kind) for app in apps for c in app.health_checks}
            for key, informer in () if self._stopped else list(self.informers.items()):
                if key.kind in self._checked and not informer.keep_spec:
                    informer.watch.stop()
                    self.informers[key] = Informer(self, key, keep_spec=True)
                elif missed := informer.skipped_apps & self.app_names:
                    informer.skipped_apps -= missed
                    informer.watch.list_again()

    def subscribe(
        self, app: str, subscriber: Subscriber, keys: frozenset[WatchKey], workloads: frozenset[Ref]
    ) -> None:
        with self._lock:
            self.subscribers[app] = subscriber
            self._wanted[app] = keys
            self._cover(app, workloads)

    def unsubscribe(self, app: str) -> None:
        with self._lock:
            self._wanted.pop(app, None)
            self.subscribers.pop(app, None)
            self._cover(app, frozenset())

    def _cover(self, app: str, workloads: frozenset[Ref]) -> None:
        """Starts and stops watches so that they cover what every app wants, and no more."""
        if self._stopped:
            return
        wanted = frozenset().union(*self._wanted.values())
        for key in self.informers.keys() - wanted:
            self.informers.pop(key).watch.stop()
        for key in wanted - self.informers.keys():
            self.informers[key] = Informer(self, key, keep_spec=key.kind in self._checked)
        self.pods.follow(app, workloads)

    def _pods_changed(self, app: str, refs: Collection[Ref]) -> None:
        if subscriber := self.subscribers.get(app):
            subscriber.objects_changed(refs, edited=False)

    def key_of(self, ref: Ref) -> WatchKey:
        return WatchKey(ref.group_kind, ref.namespace if self.cluster.is_confined else "")

    def informer_of(self, ref: Ref) -> Informer | None:
        return self.informers.get(self.key_of(ref))

    def pods_of(self, ref: Ref) -> list[Json]:
        """Returns a workload's Pods, or a Pod itself."""
        cached = self.get(ref) if ref.group_kind == POD else None
        return [cached.body] if cached and cached.body else self.pods.pods_of(ref)

    def get(self, ref: Ref) -> CachedObject | None:
        informer = self.informer_of(ref)
        return informer.objects.get(ref) if informer and informer.objects else None

    def wake_custom_kinds(self) -> None:
        """Retries the watches of custom kinds at once, after a CRD has come back."""
        for key, informer in list(self.informers.items()):
            if is_custom(key.kind) and not informer.objects:
                informer.watch.list_again()

    def tell_all(self, key: WatchKey) -> None:
        for app, keys in list(self._wanted.items()):
            if key in keys and (subscriber := self.subscribers.get(app)):
                subscriber.relisted(key)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for informer in self.informers.values():
                informer.watch.stop()
            self.pods.stop()
