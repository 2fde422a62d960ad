"""What waits for approval, as a status shows it."""

from __future__ import annotations

from gitsync.config.settings import DEFAULT_STATE_NAMESPACE
from gitsync.model.record import Inventory
from gitsync.model.redact import printable
from gitsync.model.status import HoldStatus


def hold_status(inventory: Inventory, app: str, state_namespace: str) -> HoldStatus | None:
    if (waits := inventory.awaiting_approval()) is None:
        return None
    hold, lines = waits
    command = f"gitsync approve {app} --id {hold.id}"
    if state_namespace != DEFAULT_STATE_NAMESPACE:
        command += f" --state-namespace {state_namespace}"
    objects = [printable(line) for line in lines]
    return HoldStatus(id=hold.id, reason=printable(hold.reason), objects=objects, command=command)
