"""Digests of JSON values. Records and hashed names store them, so the encoding must never change."""

import base64
import hashlib
import hmac
import json
from typing import Any


def digest(value: Any, *, key: bytes | None = None, length: int = 20) -> str:
    """Lower-case base32 of SHA-256, or of its HMAC where there is a key."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    raw = hashlib.sha256(text).digest() if key is None else hmac.digest(key, text, "sha256")
    return base64.b32encode(raw[:15]).decode().lower()[:length]


def salted_digest(value: Any, salt: bytes) -> str:
    """A keyed digest with a prefix that identifies the salt, so that a lost salt can be detected."""
    return f"{digest('', key=salt, length=4)}-{digest(value, key=salt)}"


def have_other_salts(first: str, second: str) -> bool:
    return bool(first and second) and first.partition("-")[0] != second.partition("-")[0]


def content_part(object_digest: str) -> str:
    """The part of an object's digest that stays the same when its file moves."""
    return object_digest.partition(".")[0]
