"""Caches the Pods of managed workloads, trimmed. All other Pods are dropped on arrival."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from gitsync.cluster.client import Cluster
from gitsync.cluster.watch import Watch
from gitsync.model.kinds import POD
from gitsync.model.objects import GroupKind, Json, Ref

Notify = Callable[[str, Collection[Ref]], None]
_Workloads = dict[tuple[str, str], tuple[str, Ref]]  # by kind and name: the app and the workload


class Trimmer(NamedTuple):
    """The functions that cut objects down to what health needs. They come from a higher layer."""

    needs_body: Callable[[GroupKind], bool]
    trim: Callable[..., Json]
    trim_pod: Callable[[Json], Json]
    workloads_of: Callable[[Json], Iterable[tuple[str, str]]]  # the kind and name of a Pod's owners


class _NamespacePods:
    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        workloads: _Workloads,
        timeout: float,
        trimmer: Trimmer,
        notify: Notify,
    ) -> None:
        self.workloads = workloads
        self.pods: dict[Ref, dict[str, Json]] = {}  # by workload, then by name
        self.error: str | None = None
        self._trimmer = trimmer
        self._notify = notify
        self._holders: dict[str, list[Ref]] = {}
        self.watch = Watch(cluster, POD, self, timeout=timeout, namespace=namespace)

    def listed(self, bodies: Iterator[Json]) -> None:
        pods: dict[Ref, dict[str, Json]] = defaultdict(dict)
        holders = {}
        for pod in bodies:
            if owners := self._owners(pod):
                name, trimmed = pod["metadata"]["name"], self._trimmer.trim_pod(pod)
                holders[name] = owners
                for owner in owners:
                    pods[owner][name] = trimmed
        self.pods, self._holders, self.error = dict(pods), holders, None
        self._tell([ref for _, ref in self.workloads.values()])

    def changed(self, body: Json, *, deleted: bool) -> None:
        name = body["metadata"]["name"]
        before, now = self._holders.pop(name, []), [] if deleted else self._owners(body)
        # Each map is replaced rather than changed, since other threads read them.
        for owner in set(before) - set(now):
            self.pods[owner] = {other: pod for other, pod in self.pods[owner].items() if other != name}
        if now:
            self._holders[name], trimmed = now, self._trimmer.trim_pod(body)
            for owner in now:
                self.pods[owner] = {**self.pods.get(owner, {}), name: trimmed}
        self._tell({*before, *now})

    def failed(self, cause: str) -> None:
        if cause != self.error:
            self.error, self.pods, self._holders = cause, {}, {}
            self._tell([ref for _, ref in self.workloads.values()])

    def _owners(self, pod: Json) -> list[Ref]:
        workloads = self.workloads
        return [workloads[key][1] for key in self._trimmer.workloads_of(pod) if key in workloads]

    def _tell(self, refs: Collection[Ref]) -> None:
        by_app: dict[str, list[Ref]] = defaultdict(list)
        for ref in refs:
            if found := self.workloads.get((ref.kind, ref.name)):
                by_app[found[0]].append(ref)
        for app, its_refs in by_app.items():
            self._notify(app, its_refs)


class PodCache:
    def __init__(self, cluster: Cluster, timeout: float, trimmer: Trimmer, notify: Notify) -> None:
        self._cluster = cluster
        self._timeout = timeout
        self._trimmer = trimmer
        self._notify = notify
        self._wanted: dict[str, frozenset[Ref]] = {}
        self._namespaces: dict[str, _NamespacePods] = {}

    def follow(self, app: str, workloads: frozenset[Ref]) -> None:
        """Sets the workloads whose Pods the app needs. One caller at a time."""
        if self._wanted.get(app, frozenset()) == workloads:
            return
        self._wanted[app] = workloads
        if not workloads:
            del self._wanted[app]
        wanted: dict[str, _Workloads] = defaultdict(dict)
        for name, refs in self._wanted.items():
            for ref in refs:
                wanted[ref.namespace][ref.kind, ref.name] = name, ref
        for namespace in self._namespaces.keys() - wanted.keys():
            self._namespaces.pop(namespace).watch.stop()
        for namespace, owners in wanted.items():
            if (pods := self._namespaces.get(namespace)) is None:
                self._namespaces[namespace] = _NamespacePods(
                    self._cluster, namespace, owners, self._timeout, self._trimmer, self._notify
                )
                continue
            grew, pods.workloads = not owners.keys() <= pods.workloads.keys(), owners
            if grew:  # the new workload's Pods were dropped as foreign
                pods.watch.list_again()

    def pods_of(self, workload: Ref) -> list[Json]:
        pods = self._namespaces.get(workload.namespace)
        return list(pods.pods.get(workload, {}).values()) if pods else []

    def errors(self, app: str) -> set[str]:
        down = {name: error for name, pods in self._namespaces.copy().items() if (error := pods.error)}
        workloads = self._wanted.get(app, ()) if down else ()
        return {down[ref.namespace] for ref in workloads if ref.namespace in down}

    def stop(self) -> None:
        for pods in self._namespaces.values():
            pods.watch.stop()
