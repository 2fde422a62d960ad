"""Asks the cluster what already runs, so that hashing by itself never restarts a Pod or reruns a Job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial

from gitsync.apply import jobs
from gitsync.apply.declare import with_digest
from gitsync.apply.hashing.copies import Grants, Naming, choose_names, hash_config, is_outdated, outdated
from gitsync.apply.hashing.names import content_of, stem, stem_of, suffixed_by_kustomize
from gitsync.apply.ssa.adoption import gives_up_fields
from gitsync.apply.ssa.controller_values import keep_controller_values
from gitsync.apply.ssa.dry_run import dry_run, keeps_templates
from gitsync.apply.ssa.managed_fields import entries_of, is_ours, paths_of
from gitsync.apply.ssa.preserved import (
    keep_irreversible_values,
    keep_live_values,
    keep_random_values,
    without_random_values,
)
from gitsync.cluster.client import Cluster, ref_of, version_of
from gitsync.cluster.errors import ApiError
from gitsync.cluster.observer import Observer
from gitsync.config import AppSpec
from gitsync.model import kinds
from gitsync.model.annotations import COPY_OF, OWNER
from gitsync.model.desired import Desired, DesiredSet
from gitsync.model.digests import digest, have_other_salts, salted_digest
from gitsync.model.objects import GroupKind, Json, Ref, dig
from gitsync.model.pod_templates import mounted_config, templates, with_config_names
from gitsync.model.problems import Failure
from gitsync.model.record import ConfigPin, Entry
from gitsync.store.record import Record, inventory_of_owner


def cleans_up_after_itself(job: Desired) -> bool:
    return dig(job.body, "spec", "ttlSecondsAfterFinished") is not None


def is_same_job(recorded: ConfigPin | None, desired: ConfigPin | None) -> bool:
    """After a lost salt there is no telling, and not running a Job again is the safer guess."""
    if recorded is None or desired is None:
        return False
    return recorded.basis == desired.basis or have_other_salts(recorded.basis, desired.basis)


class ConfigPinning:
    """Chooses the hashed names for one sync, and pins the workloads that must keep the names they have."""

    def __init__(
        self, cluster: Cluster, app: AppSpec, observer: Observer, record: Record, salt: bytes
    ) -> None:
        self._cluster = cluster
        self._app = app
        self._observer = observer
        self._observed = observer.observed
        self._inventory = record.inventory
        self._entries = record.inventory.entries
        self._salt = salt
        self._config = cache(cluster.get)
        self._other_inventory = cache(partial(inventory_of_owner, record.store))
        self._copies_in = cache(self._list_copies)

    def desired_set(
        self, declared: DesiredSet, previous: DesiredSet, secrets: Collection[str], grants: Grants
    ) -> dict[Ref, Desired]:
        """The observer should have looked at the copies in use already."""
        live = self._observer.look(declared).live
        declared = {
            ref: self._settled(item, previous.get(ref)) if item.random_fields else item
            for ref, item in declared.items()
        }
        config = [item for ref, item in declared.items() if ref.group_kind in kinds.CONFIG]
        naming = choose_names(
            declared,
            self._salt,
            enabled=self._app.hash,
            paused={item.ref for item in config if item.ref in live and live[item.ref].policy.paused},
            foreign_keys={item.ref for item in config if self._has_foreign_keys(item)},
            secrets=secrets,
            grants=grants,
        )
        names = {ref: self._name_in_use(declared[ref], name) for ref, name in naming.names.items()}
        # Config that we have made immutable could be made mutable again only by deleting it.
        frozen = (item for item in config if item.ref in self._entries and self._entries[item.ref].collected)
        names |= {item.ref: item.ref.name for item in frozen if suffixed_by_kustomize(item.ref, item.body)}
        reasons = {ref: reason for ref, reason in naming.reasons.items() if ref not in names}
        naming = replace(naming, names=names, reasons=reasons)
        workloads = [
            item
            for ref, item in declared.items()
            if (item.needs or ref.group_kind == kinds.JOB) and not item.is_hook
        ]
        found = self._cluster.in_parallel(lambda workload: self._pin(workload, naming, declared), workloads)
        pins = {workload.ref: pin for workload, pin in zip(workloads, found, strict=True) if pin}
        desired = hash_config(declared, naming, pins, self._salt)
        self._observer.look(desired)
        return desired

    @cached_property
    def _recorded_copies(self) -> dict[Ref, list[Ref]]:
        copies = defaultdict(list)
        for ref, entry in self._entries.items():
            if entry.collected and not entry.left_at:
                copies[stem_of(ref)].append(ref)
        return copies

    def _settled(self, item: Desired, previous: Desired | None) -> Desired:
        """Gives random fields the values that they already have."""
        live = self._live(item) if self._may_exist(item.ref) else None
        body = keep_random_values(item.body, live or (previous or item).body, item.random_fields)
        return with_digest(replace(item, body=body), self._salt)

    def _has_foreign_keys(self, config: Desired) -> bool:
        """Decided on adoption, and again when Git changes the config."""
        entry = self._entries.get(config.ref)
        if entry and (not entry.foreign_keys or entry.digest == config.digest):
            return entry.foreign_keys
        live = self._config(config.ref) if config.ref in self._observed.live else None
        if live is None:
            return False
        is_secret = config.ref.group_kind == kinds.SECRET
        removable = {
            path
            for owner in entries_of(live)
            if is_ours(owner) or (not is_secret and gives_up_fields(owner, adopting=True))
            for path in paths_of(owner)
        }
        has_others = any(
            key not in config.body.get(field, {}) and (f"f:{field}", f"f:{key}") not in removable
            for field in ("data", "binaryData")
            for key in live.get(field) or ()
        )
        # With a copy, it was another app's and its Pods have never seen those keys.
        return has_others and (entry is not None or self._equal_copy(config) is None)

    def _name_in_use(self, config: Desired, name: str) -> str:
        """An equal copy keeps its name, though it was made with another salt."""
        ref, live = config.ref, self._observed.live
        if ref not in live or ref._replace(name=name) in live:
            return name
        return (self._equal_copy(config) or ref._replace(name=name)).name

    def _equal_copy(self, config: Desired) -> Ref | None:
        ref = config.ref
        copies = (
            self._recorded_copies if ref in self._entries else self._copies_in(ref.group_kind, ref.namespace)
        )
        candidates = sorted(copies.get(ref._replace(name=stem(ref.name)), ()))
        return next((copy for copy in candidates if self._holds_content_of(copy, config)), None)

    def _list_copies(self, kind: GroupKind, namespace: str) -> dict[Ref, list[Ref]]:
        copies = defaultdict(list)
        try:
            for body in self._cluster.items(kind, namespace, metadata_only=True):
                if dig(body, "metadata", "annotations", COPY_OF):
                    copies[stem_of(ref_of(kind, body))].append(ref_of(kind, body))
        except ApiError as error:
            if error.status != 403:
                raise
        return copies

    def _holds_content_of(self, ref: Ref, config: Desired) -> bool:
        live = self._config(ref)
        return live is not None and content_of(ref, live) == content_of(ref, config.body)

    def _pin(self, workload: Desired, naming: Naming, declared: DesiredSet) -> ConfigPin | None:
        ref, names = workload.ref, naming.for_workload(workload)
        entry = self._entries.get(ref)
        old = entry.pin if entry else None
        if ref.group_kind == kinds.JOB:
            return self._job_pin(workload, names, entry)
        if not self._may_exist(ref):
            return None
        if not names:  # its config may be hashable again, as after a pause
            return None if old and old.names else old
        basis = digest([list(templates(workload.body).values()), _spelt(names)], key=self._salt)
        if old and old.basis == basis:
            return old
        if old and is_outdated(old):
            if old != outdated(old._replace(basis=basis)):
                return None
            # The change was reverted before the workload rolled. The pin is good once the config is back.
            is_restored = all(self._is_unchanged(declared[config]) for config in names)
            return old._replace(basis=basis) if is_restored else old
        # A recorded workload with no pin takes copies, but not of config that only now comes into the app.
        candidates = (c for c in names if old or not entry or not self._inventory.declares(c))
        unchanged = {config for config in candidates if self._is_unchanged(declared[config])}
        running = self._names_it_runs_with(workload) if unchanged else None
        if running is None or running == names or not running.items() <= names.items():
            return None
        plain = names.keys() - running.keys()
        if not plain <= unchanged or self._last_app_owes_it_a_roll(workload, plain):
            return None
        return ConfigPin(basis, _spelt(running))

    def _last_app_owes_it_a_roll(self, workload: Desired, plain: Collection[Ref]) -> bool:
        """Whether the app that it comes from changed that config, and did not get as far as the workload."""
        owner = workload.body["metadata"]["annotations"][OWNER]
        live = self._observed.live.get(workload.ref)
        inventory = self._other_inventory(live.owner) if live and live.owner not in ("", owner) else None
        if inventory is None or workload.ref not in inventory.entries:
            return False
        if pin := inventory.entries[workload.ref].pin:
            return is_outdated(pin)
        return any(inventory.entries.get(config, Entry()).hashed_name for config in plain)

    def _may_exist(self, ref: Ref) -> bool:
        return ref in self._observed.live or ref in self._observed.unknown

    def _is_unchanged(self, config: Desired) -> bool:
        return self._may_exist(config.ref) and self._holds_content_of(config.ref, config)

    def _job_pin(self, job: Desired, names: dict[Ref, str], entry: Entry | None) -> ConfigPin:
        basis = salted_digest(without_random_values(job.body, job.random_fields).get("spec"), self._salt)
        old, exists = entry.pin if entry else None, self._may_exist(job.ref)
        has_run = entry is not None and bool(entry.uid) and cleans_up_after_itself(job)
        if old and (old.basis == basis if exists else has_run and is_same_job(old, ConfigPin(basis))):
            return old._replace(basis=basis)
        with _no_guessing(job):
            live = self._live(job) if exists and job.needs else None
            if live is None:
                return ConfigPin(basis, _spelt(names))
            running, body = _as_running(job, live, self._is_copy)
            if jobs.is_started_by(body, live):
                # A plain name needs no new Job to give its Pods the current config.
                current = {config: names[config] for config in running if config in names}
                if current != running:
                    return ConfigPin(basis, _spelt(names))
            pinned = replace(job, pin=ConfigPin(basis, _spelt(running)))
            if jobs.keeps_template(self._cluster, pinned, entry, body, live):
                return ConfigPin(basis, _spelt(running))
        return ConfigPin(basis, _spelt(names))

    def _names_it_runs_with(self, workload: Desired) -> dict[Ref, str] | None:
        """The copies that the live templates mount, if those are as declared in every other way.

        Only the server can tell, since it fills in defaults and respells quantities.
        """
        with _no_guessing(workload):
            if live := self._live(workload):
                names, body = _as_running(workload, live, self._is_copy)
                result = dry_run(self._cluster, workload.ref, body, live).result
                return names if keeps_templates(self._cluster, workload.ref, body, live, result) else None
        return None

    def _is_copy(self, ref: Ref) -> bool:
        """A name such as `settings-production` only looks like a copy's. A missing one may have been one."""
        if entry := self._entries.get(ref):
            return entry.collected and not entry.hashed_name
        live = self._config(ref)
        return live is None or bool(dig(live, "metadata", "annotations", COPY_OF))

    def _live(self, workload: Desired) -> Json | None:
        return self._cluster.get(workload.ref, version_of(workload.body))


@contextmanager
def _no_guessing(workload: Desired) -> Iterator[None]:
    """A refusal ends the block, since it shows that the workload differs. A passing fault ends the sync."""
    try:
        yield
    except ApiError as error:
        if error.transient:  # guessing would restart it
            raise Failure(workload.problem(error.message, transient=True)) from None


def _as_running(workload: Desired, live: Json, is_copy: Callable[[Ref], bool]) -> tuple[dict[Ref, str], Json]:
    """The copies that the live templates mount, and the body to apply in order to keep them."""
    namespace = workload.ref.namespace
    copies = {stem_of(used): used for used in sorted(mounted_config(live, namespace) - workload.needs)}
    stems = {need: need._replace(name=stem(need.name)) for need in workload.needs}
    found = {need: copies[its_stem] for need, its_stem in stems.items() if its_stem in copies}
    names = {need: used.name for need, used in found.items() if is_copy(used)}
    renamed = replace(workload, body=with_config_names(workload.body, namespace, names))
    body, _ = keep_live_values(renamed, live, lambda: False)
    body, _ = keep_controller_values(body, live, is_commit=False)
    body, _ = keep_irreversible_values(body, live, is_commit=False, may_replace=bool(workload.policy.replace))
    return names, body


def _spelt(names: dict[Ref, str]) -> tuple[tuple[str, str, str], ...]:
    return tuple(sorted((config.kind, config.name, name) for config, name in names.items()))
