"""Says when Pods do not see a hand edit of a ConfigMap or Secret, because they use its hashed copy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from gitsync.apply.hashing.names import stem, stem_of
from gitsync.health.fields import is_deleting
from gitsync.health.pods import MOUNTS
from gitsync.model import kinds
from gitsync.model.annotations import PAUSED
from gitsync.model.desired import Desired
from gitsync.model.objects import Json, Ref, has_ended
from gitsync.model.redact import printable
from gitsync.sync.state import AppState

PodsOf = Callable[[Ref], list[Json]]
_MOST_NAMED = 3


def with_unread_edits(state: AppState, pods_of: PodsOf, *, self_heal: bool) -> AppState:
    """Gives advice in the note of each ConfigMap and Secret that is edited or paused, while it applies."""
    notes = state.objects.notes
    advised = {
        ref: note._replace(advice=_advice(ref, state, pods_of, self_heal=self_heal))
        for ref, note in notes.items()
        if (note.has_other_data or note.sync == "Paused") and ref.group_kind in kinds.CONFIG
    }
    if advised.items() <= notes.items():
        return state
    return replace(state, objects=replace(state.objects, notes={**notes, **advised}))


def _advice(config: Ref, state: AppState, pods_of: PodsOf, *, self_heal: bool) -> str:
    if not (readers := sorted(_readers_of_copies(config, state, pods_of))):
        return ""
    workloads = list(dict.fromkeys(workload for workload, _ in readers))
    named = ", ".join(f"{ref.kind}/{ref.name}" for ref in workloads[:_MOST_NAMED])
    more = f" and {len(workloads) - _MOST_NAMED} more" if len(workloads) > _MOST_NAMED else ""
    copies = " or ".join(sorted({copy for _, copy in readers}))
    notes = state.objects.notes
    are_paused = all(ref in notes and notes[ref].sync == "Paused" for ref in workloads)
    stays = state.controls.suspended or are_paused or not self_heal
    edit = "this edit" if notes[config].has_other_data else "edits to it"
    return printable(
        f"the Pods of {named}{more} do not read {edit}, because they use the hashed copy {copies}; "
        f"to change that, {'' if stays else f'set {PAUSED} on the workload and '}"
        f"replace that name with {config.name} in the pod template"
    )


def _readers_of_copies(config: Ref, state: AppState, pods_of: PodsOf) -> Iterator[tuple[Ref, str]]:
    """Yields each workload that uses a copy in place of `config`, and that copy's name."""
    its_stem, entries = config._replace(name=stem(config.name)), state.inventory.entries
    for item in state.release.desired.values() if state.release else ():
        copy = dict(item.copies).get(config)
        if item.is_hook or item.ref.group_kind == kinds.JOB or not (copy or config in item.needs):
            continue
        used = _used_by_pods(item, pods_of)
        if used is None:  # the template stands in for them, unless someone has changed it
            if copy and item.ref not in state.objects.notes:
                yield item.ref, copy
        elif config not in used:  # with one Pod on the original, the rollout has begun
            copies = (ref for ref in used if stem_of(ref) == its_stem and ref in entries)
            yield from ((item.ref, ref.name) for ref in copies if entries[ref].collected)


def _used_by_pods(workload: Desired, pods_of: PodsOf) -> set[Ref] | None:
    """The ConfigMaps and Secrets that its Pods use. None if it has no Pod at the moment."""
    pods = [pod for pod in pods_of(workload.ref) if not (is_deleting(pod) or has_ended(pod))]
    used = {kind.ref(workload.ref.namespace, name) for pod in pods for kind, name in pod.get(MOUNTS, ())}
    return used if pods else None
