"""POST /webhook: checks a forge's signature, and polls the repository that was pushed to."""

from __future__ import annotations

import asyncio
import base64
import hmac
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from gitsync.config.addresses import usual_location
from gitsync.server.access import SharedSecret
from gitsync.server.handling import read_body

OnPush = Callable[[Callable[[str], bool]], int]

_SECRET = "GITSYNC_WEBHOOK_SECRET"
# The signature can be checked only after the whole body is read, so anyone could fill our memory.
_LARGEST_USUAL_BODY, _MOST_LARGE_BODIES = 128 * 1024, 8

# The header that holds a hex HMAC-SHA256, and what precedes the digits.
_SIGNATURES = (
    ("x-hub-signature-256", "sha256="),  # GitHub
    ("x-hub-signature", "sha256="),  # Bitbucket; GitHub's SHA-1 in this header is not accepted
    ("x-gitea-signature", ""),
    ("x-forgejo-signature", ""),
)
_PUSH_EVENTS = {
    "x-github-event": {"push"},
    "x-gitea-event": {"push"},
    "x-forgejo-event": {"push"},
    "x-gitlab-event": {"Push Hook", "Tag Push Hook"},
    "x-event-key": {"repo:push", "repo:refs_changed", "mirror:repo_synchronized"},  # Bitbucket
}
_GITLAB_SYSTEM_PUSHES = ("push", "tag_push", "repository_update")
_URL_FIELDS = (
    "repository.clone_url",  # GitHub, Gitea and Forgejo
    "repository.ssh_url",
    "repository.html_url",
    "project.git_http_url",  # GitLab
    "project.git_ssh_url",
    "repository.links.html.href",  # Bitbucket Cloud
    "repository.links.clone.href",  # Bitbucket Data Center
    "resource.repository.remoteUrl",  # Azure DevOps
)
_ADDRESSES = (
    re.compile(r"[\w+]+://(?:[^/]*@)?(?P<host>\[[^\]]*\]|[^/:]+)(?::\d*)?/(?P<path>.*)"),
    re.compile(r"(?:[^/@:]*@)?(?P<host>\[[^\]]*\]|[^/:]+):(?!//)(?P<path>.*)"),
)


def webhook_router(on_push: OnPush, *, max_body: int) -> APIRouter:
    """Returns the route. `on_push` polls the repositories whose URL its argument accepts, and counts them."""
    router = APIRouter()
    secret = SharedSecret(_SECRET, "webhooks")
    large_bodies = asyncio.Semaphore(_MOST_LARGE_BODIES)

    def deliver(headers: Mapping[str, str], body: bytes) -> int:
        key = secret.read()
        if not key:
            raise HTTPException(401, f"webhooks are off: set {_SECRET} or {_SECRET}_FILE")
        if not is_authentic(headers, body, key):
            raise HTTPException(401, f"the signature is missing or wrong: use the secret in {_SECRET}")
        payload = _parsed(body)
        if not is_push(headers, payload):
            return 0
        addresses = (url for field in _URL_FIELDS for url in _texts_at(payload, field.split(".")))
        pushed = set(map(repository_key, addresses)) - {None}
        # A mirror or an internal host name matches nothing, and a poll is cheap.
        return on_push(lambda url: repository_key(url) in pushed) or on_push(lambda url: True)

    @router.post("/webhook")
    async def webhook(request: Request) -> dict[str, int]:
        length = request.headers.get("content-length", "0")
        is_large = "transfer-encoding" in request.headers or int(length) > _LARGEST_USUAL_BODY
        if is_large and large_bodies.locked():
            headers = {"Retry-After": "30", "Connection": "close"}
            raise HTTPException(429, "too many large webhooks are in progress; try again", headers)
        async with large_bodies if is_large else nullcontext():
            body = await read_body(request, max_body)
            return {"polled": await run_in_threadpool(deliver, request.headers, body)}

    return router


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        # A commit message in a legacy encoding is no reason to miss a push.
        payload = json.loads(json_in(body).decode(errors="replace") or "{}")
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise HTTPException(400, "the body is neither a JSON object nor a form with one in `payload`")
    return payload


def is_authentic(headers: Mapping[str, str], body: bytes, secret: bytes) -> bool:
    """Returns whether the request proves that its sender knows the secret. Headers must be in lower case."""
    return any(
        hmac.compare_digest(given.encode("latin-1"), expected)
        for given, expected in _proofs(headers, body, secret)
    )


def json_in(body: bytes) -> bytes:
    """Returns the JSON of a request: its body, or the `payload` field of a form."""
    field = re.match(rb"payload=([^&]*)", body)
    return unquote_to_bytes(field[1].replace(b"+", b" ")) if field else body


def is_push(headers: Mapping[str, str], payload: Mapping[str, Any]) -> bool:
    if headers.get("x-gitlab-event") == "System Hook":
        return payload.get("event_name") in _GITLAB_SYSTEM_PUSHES
    if payload.get("eventType") == "git.push":  # Azure DevOps names the event in no header
        return True
    return any(headers.get(header) in events for header, events in _PUSH_EVENTS.items())


def repository_key(url: str) -> str | None:
    """Returns HOST/PATH, which is the same for every URL of one repository, or None for a local path."""
    for address in _ADDRESSES:
        if parts := address.fullmatch(url):
            path = unquote(parts["path"]).lower().strip("/").removesuffix(".git")
            return "/".join(usual_location(parts["host"].lower(), path))
    return None


def _proofs(headers: Mapping[str, str], body: bytes, secret: bytes) -> Iterator[tuple[str, bytes]]:
    """Yields each signature or token in the request, with the value that the right secret would give."""
    for header, prefix in _SIGNATURES:
        if header in headers:
            yield headers[header], (prefix + hmac.digest(secret, body, "sha256").hex()).encode()
            if not prefix:  # Gitea and Forgejo sign the JSON inside a form, not the form
                yield headers[header], hmac.digest(secret, json_in(body), "sha256").hex().encode()
    yield from ((token, secret) for token in _plain_tokens(headers))
    if "webhook-signature" in headers and (key := _signing_key(secret)):
        stamp = f"{headers.get('webhook-id', '')}.{headers.get('webhook-timestamp', '')}.".encode("latin-1")
        expected = b"v1," + base64.b64encode(hmac.digest(key, stamp + body, "sha256"))
        yield from ((given, expected) for given in headers["webhook-signature"].split())


def _plain_tokens(headers: Mapping[str, str]) -> Iterator[str]:
    """GitLab can send the secret itself. Azure DevOps signs nothing, and sends a password or any header."""
    yield from (headers[name] for name in ("x-gitlab-token", "x-gitsync-token") if name in headers)
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield value.strip()
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(value).partition(b":")[2].decode("latin-1")


def _signing_key(secret: bytes) -> bytes | None:
    """Returns the key in a GitLab signing token, or None if the secret is not such a token."""
    if secret.startswith(b"whsec_"):
        with suppress(ValueError):
            return base64.b64decode(secret.removeprefix(b"whsec_"), validate=True)
    return None


def _texts_at(value: Any, path: list[str]) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if path and isinstance(item, dict):
            yield from _texts_at(item.get(path[0]), path[1:])
        elif not path and isinstance(item, str):
            yield item
