"""Durations as users write them: 300ms, 10s, 1h30m."""

import re

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"
_LONGEST = 3650 * _UNITS["d"]


def parse_duration(text: str) -> float:
    """Returns the duration in seconds. Raises ValueError with the cause."""
    if not re.fullmatch(f"(?:{_PART})+|0", text):
        raise ValueError("is no duration: write a number with a unit, such as 300ms, 10s, 5m or 1h")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError("is longer than ten years")
    return seconds


def format_duration(seconds: float) -> str:
    """Formats seconds in the largest unit that fits, rounded down."""
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "s")
    return f"{max(0, int(seconds / _UNITS[unit]))}{unit}"
