"""A live view of the managed objects: one watch per kind in use, shared by the apps of one account."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.pod_informers import PodCache
from gitsync.cluster.watch import Watch
from gitsync.config import AppSpec, Settings
from gitsync.health.trim import needs_body, trim
from gitsync.model.annotations import APP_LABEL, OWNER
from gitsync.model.kinds import is_custom
from gitsync.model.live import Live
from gitsync.model.objects import GroupKind, Json, Ref, dig


class Place(NamedTuple):
    """What one watch covers."""

    kind: GroupKind
    namespace: str = ""  # empty for all


class Seen(NamedTuple):
    app: str
    live: Live
    body: Json | None  # trimmed, and only for kinds whose health needs it


class Follower(Protocol):
    """Called on watch threads, so it must only take notes."""

    def noticed(self, refs: Collection[Ref], *, edited: bool) -> None:
        """`edited` is False where only the status or the Pods have changed."""

    def relisted(self, place: Place) -> None:
        """Anything there may have changed, or the watch has failed."""


class Informer:
    def __init__(self, view: InformerCache, place: Place, *, keep_spec: bool) -> None:
        self.objects: dict[Ref, Seen] | None = None  # None until the first list
        self.fault: str | None = None
        self.keep_spec = keep_spec
        self.passed_over: set[str] = set()  # apps whose objects were dropped as foreign
        self._view = view
        self._place = place
        self._kind = kind = place.kind
        self._with_body = keep_spec or needs_body(kind)
        self.watch = Watch(
            view.cluster,
            kind,
            self,
            timeout=view.timeout,
            namespace=place.namespace,
            labels=APP_LABEL,
            metadata_only=not self._with_body,
        )

    def listed(self, bodies: Iterator[Json]) -> None:
        self.objects = {ref_of(self._kind, body): seen for body in bodies if (seen := self._seen(body))}
        self.fault = None
        self._view.tell_all(self._place)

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
            if follower := self._view.followers.get(app):
                follower.noticed([ref], edited=edited)

    def failed(self, cause: str) -> None:
        if cause != self.fault:
            self.fault = cause
            self._view.tell_all(self._place)

    def _seen(self, body: Json) -> Seen | None:
        app = dig(body, "metadata", "labels", APP_LABEL)
        owner = dig(body, "metadata", "annotations", OWNER)
        if owner and owner.partition("/")[0] != self._view.installation:
            return None
        if app not in self._view.app_names:
            self.passed_over.add(app)
        if app not in self._view.app_names:  # asked again, as `serve` may have just missed the note
            return None
        live = self._view.cluster.live(ref_of(self._kind, body), body)
        return Seen(app, live, trim(body, keep_spec=self.keep_spec) if self._with_body else None)


class InformerCache:
    def __init__(self, cluster: Cluster, apps: Collection[AppSpec], settings: Settings) -> None:
        self.cluster = cluster
        self.timeout = settings.watch_timeout
        self.installation = settings.state_namespace
        self.app_names: frozenset[str] = frozenset()
        self.followers: dict[str, Follower] = {}
        self.kinds: dict[Place, Informer] = {}
        self.pods = PodCache(cluster, self.timeout, self._pods_changed)
        self._checked: set[GroupKind] = set()
        self._wanted: dict[str, frozenset[Place]] = {}
        self._lock = threading.Lock()
        self._stopped = False
        self.serve(apps)

    def serve(self, apps: Collection[AppSpec]) -> None:
        """Keeps the objects of these apps from now on, with as much of each as their health checks need."""
        with self._lock:
            self.app_names = frozenset(app.name for app in apps)
            self._checked = {GroupKind(c.group, c.kind) for app in apps for c in app.health_checks}
            for place, view in () if self._stopped else list(self.kinds.items()):
                if place.kind in self._checked and not view.keep_spec:
                    view.watch.stop()
                    self.kinds[place] = Informer(self, place, keep_spec=True)
                elif missed := view.passed_over & self.app_names:
                    view.passed_over -= missed
                    view.watch.list_again()

    def follow(
        self, app: str, follower: Follower, places: frozenset[Place], workloads: frozenset[Ref]
    ) -> None:
        with self._lock:
            self.followers[app] = follower
            self._wanted[app] = places
            self._cover(app, workloads)

    def forget(self, app: str) -> None:
        with self._lock:
            self._wanted.pop(app, None)
            self.followers.pop(app, None)
            self._cover(app, frozenset())

    def _cover(self, app: str, workloads: frozenset[Ref]) -> None:
        """Starts and stops watches so that they cover what every app wants, and no more."""
        if self._stopped:
            return
        wanted = frozenset().union(*self._wanted.values())
        for place in self.kinds.keys() - wanted:
            self.kinds.pop(place).watch.stop()
        for place in wanted - self.kinds.keys():
            self.kinds[place] = Informer(self, place, keep_spec=place.kind in self._checked)
        self.pods.follow(app, workloads)

    def _pods_changed(self, app: str, refs: Collection[Ref]) -> None:
        if follower := self.followers.get(app):
            follower.noticed(refs, edited=False)

    def place_of(self, ref: Ref) -> Place:
        return Place(ref.group_kind, ref.namespace if self.cluster.is_confined else "")

    def get(self, ref: Ref) -> Seen | None:
        view = self.kinds.get(self.place_of(ref))
        return view.objects.get(ref) if view and view.objects else None

    def wake_custom_kinds(self) -> None:
        """After a CRD has come back, its watch need not wait for its next retry."""
        for place, view in list(self.kinds.items()):
            if is_custom(place.kind) and not view.objects:
                view.watch.list_again()

    def tell_all(self, place: Place) -> None:
        for app, places in list(self._wanted.items()):
            if place in places and (follower := self.followers.get(app)):
                follower.relisted(place)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for view in self.kinds.values():
                view.watch.stop()
            self.pods.stop()
