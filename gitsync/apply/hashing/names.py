"""The names of hashed copies. They are a stored format: changing one restarts every user's Pods."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection

from gitsync.model.digests import digest
from gitsync.model.kinds import SECRET
from gitsync.model.objects import Json, Ref

SUFFIX_LENGTH = 10
_LONGEST_STEM = 253 - 1 - SUFFIX_LENGTH
_KUSTOMIZE_ALPHABET = str.maketrans("013ae", "ghkmt")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def content_of(ref: Ref, body: Json) -> Json:
    """The part of a normalised or live ConfigMap or Secret that a Pod can read."""
    if ref.group_kind == SECRET:
        return {"type": body.get("type") or "Opaque", "data": body.get("data") or {}}
    return {field: body[field] for field in ("data", "binaryData") if body.get(field)}


def is_sensitive(ref: Ref, body: Json, secrets: Collection[str]) -> bool:
    """Whether it is a Secret, or a ConfigMap that contains a decrypted value or a Secret's variable."""
    texts = (body.get("data") or {}).values()
    return ref.group_kind == SECRET or any(secret in text for secret in secrets if secret for text in texts)


def hashed_name(ref: Ref, body: Json, salt: bytes, secrets: Collection[str] = ()) -> str:
    if is_sensitive(ref, body, secrets):
        # The namespace is included, so that the names do not reveal that two Secrets are equal.
        covered = [ref.kind, ref.namespace, ref.name, content_of(ref, body)]
        suffix = digest(covered, key=salt, length=SUFFIX_LENGTH)
    else:
        suffix = digest([ref.kind, ref.name, content_of(ref, body)], length=SUFFIX_LENGTH)
    return f"{stem(ref.name)}-{suffix}"


def stem(name: str) -> str:
    return name[:_LONGEST_STEM].rstrip(".-")


def stem_of(copy: Ref) -> Ref:
    """The part of the name that all copies of one object share. It is empty if there is no suffix."""
    match = re.fullmatch(rf"(.+)-[a-z2-7]{{{SUFFIX_LENGTH}}}", copy.name)
    return copy._replace(name=match[1] if match else "")


def kustomize_stem(name: str) -> str:
    """The name without Kustomize's hash suffix. It is empty if there is no such suffix."""
    match = re.fullmatch(rf"(.+)-[2456789bcdfghkmt]{{{SUFFIX_LENGTH}}}", name)
    return match[1] if match else ""


def suffixed_by_kustomize(ref: Ref, body: Json) -> bool:
    """Whether the name ends in Kustomize's hash of this content, and does not only look like it."""
    covered = {"kind": ref.kind, "name": "", "data": "", **content_of(ref, body)}
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    suffix = hashlib.sha256(text.translate(_GO_ESCAPES).encode()).hexdigest()[:SUFFIX_LENGTH]
    return ref.name.endswith(f"-{suffix.translate(_KUSTOMIZE_ALPHABET)}")
