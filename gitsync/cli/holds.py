"""Describes what is held for approval."""

from gitsync.model.status import HoldStatus


def held_lines(held: HoldStatus) -> list[str]:
    return [*held.objects, *(f"{name} (Kubernetes deletes it with these)" for name in held.also_deleted)]
