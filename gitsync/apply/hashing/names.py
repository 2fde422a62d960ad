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
    """All that a Pod can read from a normalised or live ConfigMap or Secret."""
    if ref.group_kind == SECRET:
        return {"type": body.get("type") or "Opaque", "data": body.get("data") or {}}
    return {field: body[field] for field in ("data", "binaryData") if body.get(field)}


def is_sensitive(ref: Ref, body: Json, secrets: Collection[str]) -> bool:
    """A Secret, or a ConfigMap into which a decrypted value or a Secret's variable has been rendered."""
    texts = (body.get("data") or {}).values()
    return ref.group_kind == SECRET or any(secret in text for secret in secrets if secret for text in texts)


def hashed_name(ref: Ref, body: Json, salt: bytes, secrets: Collection[str] = ()) -> str:
    if is_sensitive(ref, body, secrets):
        # With the namespace in it, two names do not tell that two Secrets are equal.
        covered = [ref.kind, ref.namespace, ref.name, content_of(ref, body)]
        suffix = digest(covered, key=salt, length=SUFFIX_LENGTH)
    else:
        suffix = digest([ref.kind, ref.name, content_of(ref, body)], length=SUFFIX_LENGTH)
    return f"{stem(ref.name)}-{suffix}"


def stem(name: str) -> str:
    return name[:_LONGEST_STEM].rstrip(".-")


def stem_of(copy: Ref) -> Ref:
    """What all copies of one piece of config share. A name with no suffix has an empty stem."""
    match = re.fullmatch(rf"(.+)-[a-z2-7]{{{SUFFIX_LENGTH}}}", copy.name)
    return copy._replace(name=match[1] if match else "")


def kustomize_stem(name: str) -> str:
    """The name that a generator was given, or nothing where `name` has no suffix of Kustomize's form."""
    match = re.fullmatch(rf"(.+)-[2456789bcdfghkmt]{{{SUFFIX_LENGTH}}}", name)
    return match[1] if match else ""


def suffixed_by_kustomize(ref: Ref, body: Json) -> bool:
    """Recomputes Kustomize's hash, since a name that only looks suffixed may get new content."""
    covered = {"kind": ref.kind, "name": "", "data": "", **content_of(ref, body)}
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"), ensure_ascii=False).translate(
        _GO_ESCAPES
    )
    suffix = hashlib.sha256(text.encode()).hexdigest()[:SUFFIX_LENGTH].translate(_KUSTOMIZE_ALPHABET)
    return ref.name.endswith(f"-{suffix}")
