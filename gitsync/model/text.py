"""Checks and formats the small values that commands and messages share."""

import re

SHA_FORMAT = "a commit's SHA, or at least its first 7 digits"


def is_sha(text: str) -> bool:
    """Returns whether the text is a commit's SHA, or at least its first 7 digits."""
    return re.fullmatch("[0-9a-fA-F]{7,64}", text) is not None


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 app" or "2,000 apps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
