"""Kubernetes quantities, such as 500m and 1Gi."""

import re
from typing import Any

_QUANTITY = re.compile(r"[+-]?[0-9]*\.?[0-9]*([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?")


def is_quantity(value: Any) -> bool:
    if isinstance(value, str):
        return bool(value.strip() and _QUANTITY.fullmatch(value.strip()))
    return isinstance(value, int | float) and not isinstance(value, bool)
