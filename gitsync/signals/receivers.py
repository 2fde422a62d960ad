"""Sends one message to Slack, a webhook or GitHub. Their addresses are secret, so no error quotes one."""

from __future__ import annotations

import json
import re
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from http.client import HTTPException
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import urllib3
from urllib3 import exceptions
from urllib3.exceptions import InvalidHeader, LocationParseError
from urllib3.util import Retry, Url, parse_url

from gitsync.config import AppSpec
from gitsync.config.addresses import github_api_of
from gitsync.config.sections import Notify
from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.pools import basic_login, pool_manager
from gitsync.runtime.proxies import InvalidProxy, proxy_for

_GITHUB_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_GITHUB_WAIT = 60.0  # seconds, after a rate limit that names no time
_GITHUB_FIX = "give the token write access to that repository's commit statuses"
_SHORTEST_SECRET_PATH = 16  # a shorter one is a word such as /hooks

_LONGEST_REPLY = 2000
_NETWORK_ERRORS: tuple[tuple[type[Exception], str, str | None], ...] = (
    (exceptions.ProxyError, "the proxy failed", "check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"),
    (exceptions.NameResolutionError, "its host name is not known", None),
    (exceptions.NewConnectionError, "it does not accept connections", None),
    (exceptions.TimeoutError, "it did not answer in time", None),
    (exceptions.SSLError, "TLS failed", "if its certificate is from a private CA, set caFile"),
)


class Receiver(NamedTuple):
    """Where messages go. Apps that name the same one share its queue and its rate limit."""

    type: str
    url_file: Path | None
    token_file: Path | None
    ca_file: Path | None
    api_url: str | None

    @classmethod
    def of(cls, notify: Notify, app: AppSpec) -> Receiver:
        api_url = notify.api_url or (github_api_of(app.repo) if notify.type == "github" else None)
        return cls(notify.type, notify.url_file, notify.token_file, notify.ca_file, api_url)

    def __str__(self) -> str:
        return f"{self.type} ({self.url_file or self.api_url or self.token_file})"

    def send(self, body: Json, path: str, seconds: float) -> None:
        """Sends one message, or raises Failure. `path` is the part after the address of GitHub's API."""
        headers = {"User-Agent": f"gitsync/{version('gitsync')}"}
        if self.url_file:
            url = _secret_url(self.url_file)
        elif self.api_url and path:
            url = _parsed(self.api_url + path, "apiUrl")
            headers |= _GITHUB_HEADERS
        else:
            fix = "set apiUrl if the server runs GitHub, or give this app its own notify section"
            raise Failure(Problem("the app's repo is not a GitHub repository", fix))
        if self.token_file:
            headers["Authorization"] = f"Bearer {_secret('tokenFile', self.token_file)}"
        if self.ca_file:
            _read("caFile", self.ca_file)
        reply = _post(url, headers, body, ca_file=self.ca_file, seconds=seconds)
        if not 200 <= reply.status < 300:
            raise Failure(self._problem(reply))

    def _problem(self, reply: Reply) -> Problem:
        detail, fix, wait = "", None, _retry_after(reply)
        # A webhook's reply is never quoted, since many servers repeat the path that they were asked for.
        if self.type == "slack" and re.fullmatch(r"[a-z_]{1,40}", reply.text):
            detail = reply.text
        elif self.type == "github":
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                detail = REDACTOR.text(str(json.loads(reply.text)["message"]))[:200]
            wait = wait or _github_wait(reply)
            fix = _GITHUB_FIX if reply.status in (401, 403, 404) and not wait else None
        if 300 <= reply.status < 400:
            fix = "name the final address, since redirects are not followed"
        message = f"it answered {reply.status}" + (f" ({detail})" if detail else "")
        # A token that has expired may be replaced at any moment.
        transient = bool(wait) or reply.status in (401, 408, 425, 429) or reply.status >= 500
        return Problem(message, fix, transient=transient, retry_after=wait)


def github_repository(repo: str) -> str | None:
    """OWNER/NAME, from the end of the address."""
    found = re.search(r"[/:](\w[\w.-]*/(?!\.+(?:git)?/*$)[\w.-]+?)(?:\.git)?/*$", repo, re.ASCII)
    return found[1] if found else None


def _retry_after(reply: Reply) -> float:
    with suppress(InvalidHeader, ValueError, OverflowError):
        return float(Retry().parse_retry_after(reply.headers.get("Retry-After", "0")))
    return 0.0


def _github_wait(reply: Reply) -> float:
    if reply.status not in (403, 429):
        return 0.0
    if reply.headers.get("X-RateLimit-Remaining") == "0":
        with suppress(ValueError, OverflowError):
            return max(1.0, int(reply.headers.get("X-RateLimit-Reset", "")) - time.time())
    return _GITHUB_WAIT if reply.status == 429 or "rate limit" in reply.text else 0.0


def _read(key: str, file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        fix = "check the path, and that its Secret is mounted"
        cause = f"{key} {file} cannot be read: {error.strerror}"
        raise Failure(Problem(cause, fix, transient=True)) from None


def _secret(key: str, file: Path) -> str:
    text = _read(key, file)
    if not re.fullmatch(r"[!-~]+", text):
        cause = f"{key} {file} must hold one line of ASCII with no spaces"
        raise Failure(Problem(cause, transient=True))
    REDACTOR.remember(f"notify {file}", [text])
    return text


def _secret_url(file: Path) -> Url:
    url = _parsed(_secret("urlFile", file), f"urlFile {file}")
    path = [url.request_uri] if len(url.request_uri) >= _SHORTEST_SECRET_PATH else []
    REDACTOR.remember(f"notify path {file}", path)
    return url


def _parsed(text: str, source: str) -> Url:
    with suppress(LocationParseError):
        url = parse_url(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise Failure(Problem(f"{source} holds no http or https address", transient=True))


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


def _post(url: Url, headers: Mapping[str, str], body: Json, *, ca_file: Path | None, seconds: float) -> Reply:
    """Sends one POST with a deadline, and follows no redirect. Raises Failure if there is no reply."""
    deadline = time.monotonic() + seconds
    try:
        with ExitStack() as stack:
            manager = stack.enter_context(_manager(url, ca_file))
            address = url._replace(auth=None).url
            pool = stack.enter_context(manager.connection_from_url(address))
            _close_at(pool, deadline, stack)
            response = manager.request(
                "POST",
                address,
                body=json.dumps(body).encode(),
                headers={"Content-Type": "application/json", **_login(url), **headers},
                timeout=seconds,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            stack.callback(response.close)
            text = b""
            with suppress(exceptions.HTTPError):  # the status is the answer, and the rest only explains it
                text = response.read(_LONGEST_REPLY, decode_content=False) if response.status >= 400 else b""
            return Reply(response.status, response.headers, text.decode(errors="replace"))
    except (exceptions.HTTPError, HTTPException, OSError, ValueError) as error:
        cause = exceptions.TimeoutError() if time.monotonic() >= deadline else error
        found = (known[1:] for known in _NETWORK_ERRORS if isinstance(cause, known[0]))
        raise Failure(Problem(*next(found, ("the connection broke", None)), transient=True)) from None


def _manager(url: Url, ca_file: Path | None) -> urllib3.PoolManager:
    try:
        return pool_manager(proxy_for(url.url), ca_certs=str(ca_file) if ca_file else None)
    except InvalidProxy as error:
        raise Failure(Problem(str(error), "correct that variable, and restart gitsync")) from None


def _login(url: Url) -> dict[str, str]:
    return {"Authorization": basic_login(url.auth)} if url.auth else {}


def _close_at(pool: urllib3.HTTPConnectionPool, deadline: float, stack: ExitStack) -> None:
    """Closes the connection at the deadline. urllib3's timeout applies only to each single read."""

    def shut_down(connected: socket.socket) -> None:
        with suppress(OSError, AttributeError):  # TLS inside a proxy's TLS has no shutdown
            connected.shutdown(socket.SHUT_RDWR)

    class DeadlineConnection(pool.ConnectionCls):  # type: ignore[name-defined, misc]
        def connect(self) -> None:
            super().connect()
            timer = threading.Timer(deadline - time.monotonic(), shut_down, (self.sock,))
            timer.daemon = True
            timer.start()
            stack.callback(timer.cancel)

    pool.ConnectionCls = DeadlineConnection
