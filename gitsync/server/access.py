"""Decides who may do what. Every request passes here before routing, so a new route is protected too.

A login cookie is a signed expiry time and a random ID, so it works on every replica and after a restart.
Only logouts are stored.
Forwarded headers can be forged, so they never grant anything.
"""

from __future__ import annotations

import codecs
import hashlib
import hmac
import logging
import os
import re
import secrets
import time
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from gitsync.config import Settings
from gitsync.model.digests import digest
from gitsync.model.redact import REDACTOR

TOKEN = "GITSYNC_API_TOKEN"
# Probes and scrapers use any host name, and a webhook carries its own signature.
_OPEN = ("/healthz", "/readyz", "/metrics", "/webhook")
_CALLER = "gitsync.caller"
_SIGNS_OF_A_PROXY = ("forwarded", "x-forwarded-", "x-real-ip", "via")
LOGIN_SECONDS = 12 * 3600

log = logging.getLogger(__name__)


class CookieLogin(NamedTuple):
    id: str  # the cookie cannot be made from it
    expiry: int


@dataclass(frozen=True)
class Caller:
    request: Request
    token: bytes | None = field(repr=False)  # the daemon's token when this request arrived
    logouts: Container[str] = ()  # the IDs of the logins that were ended

    @property
    def has_bearer(self) -> bool:
        return has_bearer(self.request.headers, self.token or b"")

    @property
    def login(self) -> CookieLogin | None:
        """The cookie's login, unless it has ended."""
        login = has_login(self.request.cookies, self.token or b"", time.time())
        return login if login and login.id not in self.logouts else None

    @property
    def is_logged_in(self) -> bool:
        return self.has_bearer or self.login is not None

    @property
    def may_read(self) -> bool:
        return self.token is None or self.is_logged_in

    @property
    def may_diff(self) -> bool:
        if self.token is not None:
            return self.is_logged_in
        return is_local(self.request.client.host if self.request.client else "", self.request.headers)


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[_CALLER]
    return caller


def unauthorized(token: bytes | None, cause: str) -> HTTPException:
    if token == b"":
        cause = f"all requests are refused, because the daemon's {TOKEN} is empty or unreadable; see its log"
    return HTTPException(401, cause, {"WWW-Authenticate": 'Bearer realm="gitsync"'})


def read_only() -> HTTPException:
    return HTTPException(403, f"this daemon is read-only: set {TOKEN} or {TOKEN}_FILE")


@dataclass
class Guard:
    """Middleware that refuses the requests which the caller may not make."""

    app: ASGIApp
    token: SharedSecret
    settings: Settings
    logouts: Container[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["path"] not in _OPEN:
            token = await run_in_threadpool(self.token.read)
            scope[_CALLER] = caller = Caller(Request(scope), token, self.logouts)
            if refusal := self._refusal(caller, scope["path"].startswith("/api/")):
                app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        await app(scope, receive, send)

    def _refusal(self, caller: Caller, is_api: bool) -> HTTPException | None:
        method, headers = caller.request.method, caller.request.headers
        hosts = set(map(host_name, (*self.settings.allowed_hosts, self.settings.page_url or ""))) - {""}
        writes = method not in ("GET", "HEAD")
        # With a token, any host name is safe: a browser sends our cookie to no other name.
        if caller.token is None and not is_our_host(headers.get("host"), hosts):
            name = host_name(headers["host"])[:253] or "NAME"
            fix = f"if it is yours, start gitsync with --allow-host {name}, or set {TOKEN}"
            return HTTPException(403, f"gitsync does not answer to this host name; {fix}")
        if is_api and not caller.may_read:
            return unauthorized(caller.token, "log in, or send the API token as `Authorization: Bearer`")
        if (is_api or writes) and is_from_another_site(method, headers):
            return HTTPException(403, "the request comes from a page of another site")
        if writes and is_api and caller.token is None:
            return read_only()
        # Another site cannot make a browser send this header. A Bearer may have been added by a proxy.
        is_script = caller.has_bearer and "origin" not in headers
        if writes and not is_script and headers.get("x-requested-with") != "gitsync":
            return HTTPException(403, "this request needs the header `X-Requested-With: gitsync`")
        return None


def host_name(text: str) -> str:
    """Returns the host of a Host header or a URL, in lower case and without the port, or an empty string."""
    try:
        return (urlsplit(text if "://" in text else f"//{text}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def is_our_host(header: str | None, allowed: Collection[str]) -> bool:
    """Checks the Host header, because a hostile site can point its own name at our address."""
    if header is None:  # browsers always send it
        return True
    name = host_name(header)
    is_allowed = any(fnmatchcase(name, pattern) for pattern in allowed)
    return is_allowed or _is_loopback(name) or _address(name) is not None


def is_local(peer: str, headers: Mapping[str, str]) -> bool:
    """Returns whether the caller is on this machine. A request through a proxy never counts as local."""
    is_proxied = any(name.startswith(_SIGNS_OF_A_PROXY) for name in headers)
    return _is_loopback(peer) and _is_loopback(host_name(headers.get("host", ""))) and not is_proxied


def is_from_another_site(method: str, headers: Mapping[str, str]) -> bool:
    """Returns whether the browser says that another site sent the request. Following a link is allowed."""
    follows_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_a_link


def is_https(headers: Mapping[str, str]) -> bool:
    """Returns whether the caller reached a proxy over HTTPS. The daemon itself serves only HTTP."""
    if (origin := headers.get("origin", "")).startswith(("http://", "https://")):
        return origin.startswith("https")
    standard = re.search(r'proto="?https', headers.get("forwarded", "").partition(",")[0].lower())
    return bool(standard) or headers.get("x-forwarded-proto", "").lower().startswith("https")


def _is_loopback(name: str) -> bool:
    if (address := _address(name)) is None:
        return name == "localhost" or name.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


@dataclass
class SharedSecret:
    """A secret in an environment variable, or in a file that can be replaced while the daemon runs."""

    variable: str
    protects: str  # names the requests that need it, for the log
    _last_error: str | None = None

    def read(self) -> bytes | None:
        """Returns the secret: None if none is configured, and empty if it cannot be read.

        An empty secret must let nobody in.
        """
        value, file = os.environ.get(self.variable), os.environ.get(f"{self.variable}_FILE")
        if value is None and file is None:
            return None
        secret = os.fsencode(value or "").strip()
        source = self.variable if file is None else f"{self.variable}_FILE {file}".rstrip()
        try:
            if file and not secret:
                secret = Path(file).read_bytes().removeprefix(codecs.BOM_UTF8).strip()
        except OSError as error:
            self._log_once(f"cannot read {source}: {error.strerror}")
        else:
            self._log_once(None if secret else f"{source} is empty")
        if secret:
            REDACTOR.remember(self.variable, [secret.decode(errors="replace")])
        return secret

    def _log_once(self, error: str | None) -> None:
        if error and error != self._last_error:  # otherwise anyone could fill the log
            log.warning("%s are refused: %s", self.protects, error)
        self._last_error = error


def is_token(given: bytes, token: bytes) -> bool:
    """Compares in constant time. It compares digests, so that timing does not reveal the token's length."""
    ours, theirs = hashlib.sha256(token).digest(), hashlib.sha256(given.strip()).digest()
    return hmac.compare_digest(ours, theirs) and bool(token)


def has_bearer(headers: Mapping[str, str], token: bytes) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_token(given.encode("latin-1"), token)


def cookie_name(token: bytes) -> str:
    """Derives the cookie's name from the token, because browsers share cookies between ports."""
    return f"gitsync-{_signature(token, 'name')[:8]}"


def new_login(token: bytes, now: float) -> str:
    """The random part keeps two logins of the same second apart, so that a logout ends only one."""
    expiry, nonce = int(now) + LOGIN_SECONDS, f"{secrets.token_hex(8)}-"
    return f"{expiry}.{nonce}{_signature(token, f'login {nonce}until {expiry}')}"


def has_login(cookies: Mapping[str, str], token: bytes, now: float) -> CookieLogin | None:
    """Returns the login, if it is signed and has not expired. An older version's has no random part."""
    cookie = cookies.get(cookie_name(token), "")
    parts = re.fullmatch(r"([0-9]{1,12})\.((?:[0-9a-f]{16}-)?)([0-9a-f]{64})", cookie)
    if not (token and parts):
        return None
    expiry, nonce, signature = parts.groups()
    is_signed = hmac.compare_digest(signature, _signature(token, f"login {nonce}until {expiry}"))
    return CookieLogin(digest(cookie, length=20), int(expiry)) if is_signed and now < int(expiry) else None


def _signature(token: bytes, claim: str) -> str:
    return hmac.digest(token, f"gitsync {claim}".encode(), "sha256").hex()
