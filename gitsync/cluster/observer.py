"""Looks up the metadata of an app's objects in few requests."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from gitsync.cluster.client import Cluster, ref_of
from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.model.annotations import APP_LABEL
from gitsync.model.live import Observed
from gitsync.model.objects import GroupKind, Ref

# Up to this many objects of a kind are fetched one by one rather than listed.
_FEW = 4


class Observer:
    """Collects the live metadata for one pass. It looks up each object only once."""

    def __init__(self, cluster: Cluster, app_name: str) -> None:
        self.observed = Observed()
        self._cluster = cluster
        self._selector = f"{APP_LABEL}={app_name}"
        self._started = time.monotonic()
        self._asked: set[Ref] = set()
        self._listed: set[GroupKind] = set()

    def look(self, refs: Iterable[Ref]) -> Observed:
        by_kind: dict[GroupKind, list[Ref]] = defaultdict(list)
        for ref in set(refs) - self._asked - self.observed.live.keys():
            by_kind[ref.group_kind].append(ref)
            self._asked.add(ref)
        self._cluster.in_parallel(self._look_at_kind, list(by_kind.values()))
        return self.observed

    def _look_at_kind(self, refs: list[Ref]) -> None:
        kind = refs[0].group_kind
        try:
            try:
                self._find(kind, refs)
            except ApiError as error:
                if not error.kind_not_served:
                    raise
                # Only a discovery from this pass can tell a removed kind from one in a new version.
                if not self._cluster.lacks(kind, max_age=time.monotonic() - self._started):
                    self._find(kind, refs)
        except ApiError as error:
            missing = (ref for ref in refs if ref not in self.observed.live)
            self.observed.unknown.update({ref: replace(error.problem, ref=ref) for ref in missing})

    def _find(self, kind: GroupKind, refs: list[Ref]) -> None:
        # If the kind was recreated with another scope, refs of the old scope cannot exist.
        namespaced = self._cluster.resource(kind).namespaced
        refs = [ref for ref in refs if bool(ref.namespace) == namespaced]
        if len(refs) > _FEW and kind not in self._listed:
            self._listed.add(kind)
            namespaces = {ref.namespace for ref in refs}
            for namespace in namespaces if len(namespaces) == 1 or self._cluster.is_confined else [""]:
                self._list(kind, namespace, None)
        # The rest are new, or lack our label.
        by_namespace: dict[str, set[Ref]] = defaultdict(set)
        for ref in refs:
            if ref not in self.observed.live:
                by_namespace[ref.namespace].add(ref)
        for namespace, wanted in by_namespace.items():
            if len(wanted) <= _FEW or not self._list(kind, namespace, wanted):
                for ref in wanted:
                    if body := self._cluster.get(ref, metadata_only=True):
                        self.observed.live[ref] = self._cluster.live(ref, body)

    def _list(self, kind: GroupKind, namespace: str, wanted: set[Ref] | None) -> bool:
        """Lists the wanted objects, or all with the app's label. Returns False if that is not allowed."""
        with suppress_status(403, 405):
            labels = "" if wanted else self._selector
            for body in self._cluster.items(kind, namespace, labels=labels, metadata_only=True):
                ref = ref_of(kind, body)
                if wanted is None or ref in wanted:
                    self.observed.live[ref] = self._cluster.live(ref, body)
            return True
        return False
