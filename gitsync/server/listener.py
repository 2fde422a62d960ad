"""Runs uvicorn on a thread, and limits how many clients are connected and how long each may take."""

from __future__ import annotations

import asyncio
import math
import resource
import socket
import threading
import time
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import h11
import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from gitsync.model.problems import Failure, Problem

_EVERY_ADDRESS = "::"
_SECONDS_TO_FINISH_REQUESTS = 1
_MILLISECONDS_TO_TAKE_DATA = 60_000
_ACCEPTED_AT_ONCE = 4
_KERNEL_BACKLOG = 2048
_TICKS_BETWEEN_CHECKS = 2  # of 0.1 s each

_MOST_CONNECTIONS = 512
_DESCRIPTORS_PER_CONNECTION = 4  # one is its own, one may be a file of the page, and Git needs the rest
_SHARE_FOR_NEWCOMERS = 0.125
_FEWEST_NEWCOMERS = 16

Wait = Literal["head", "body", "reading", "idle"]


def is_stopping(request: Request) -> bool:
    """Returns whether the server is stopping, so that endless replies must end."""
    return bool(request.state.server.should_exit)


class _Server(uvicorn.Server):
    """Tracks the open connections. At the limit it closes an old one, since the new one may be a probe."""

    def __init__(self, config: uvicorn.Config, deadlines: Deadlines) -> None:
        super().__init__(config)
        config.http = partial(_HttpConnection, self)  # type: ignore[assignment]  # uvicorn only calls it
        self.open: dict[_HttpConnection, None] = {}  # least recently answered first
        self._limit = connection_limit()
        self._deadlines = deadlines

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio accepts a whole backlog before any of it can be counted, so it was given a small one.
        for listening in sockets or ():
            listening.listen(_KERNEL_BACKLOG)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_BETWEEN_CHECKS == 0:
            for connection in [each for each in self.open if each.is_overdue(self._deadlines)]:
                connection.abort()
        return await super().on_tick(counter)

    def admit(self, connection: _HttpConnection) -> None:
        if self.open and len(self.open) >= self._limit:
            # Prefer a client that keeps us waiting, unless those are so few that all may have just arrived.
            newcomers = max(_FEWEST_NEWCOMERS, int(self._limit * _SHARE_FOR_NEWCOMERS))
            waiting = list(islice((each for each in self.open if each.waits_for()), newcomers + 1))
            next(iter(waiting if len(waiting) > newcomers else self.open)).abort()
        self.open[connection] = None


class Listener:
    """The HTTP server. It leaves signals and shutdown to the command."""

    def __init__(self, host: str, port: int, deadlines: Deadlines | None = None) -> None:
        """Binds the port at once, so that a port in use is reported before anything is deployed."""
        try:
            self._socket = _bind(host, port)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            problem = Problem(
                f"cannot listen on {_authority(host, port)}: {cause}", "choose another --listen"
            )
            raise Failure(problem) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # ends the stream of a laptop that has gone to sleep
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _MILLISECONDS_TO_TAKE_DATA)
        self._deadlines = deadlines or Deadlines()
        bound_host, bound_port = self._socket.getsockname()[:2]
        self.url = f"http://{_authority(bound_host if host == _EVERY_ADDRESS else host, bound_port)}"
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def start(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            backlog=_ACCEPTED_AT_ONCE,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            interface="asgi3",
            server_header=False,
            proxy_headers=False,  # the peer's address decides who sees diffs, so no header may rewrite it
            timeout_keep_alive=math.ceil(self._deadlines.idle),
            timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
        )
        server = _Server(config, self._deadlines)
        thread = threading.Thread(target=server.run, args=[[self._socket]], name="http", daemon=True)
        self._running = server, thread
        thread.start()

    def stop(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join(_SECONDS_TO_FINISH_REQUESTS + 1)
        self._socket.close()


def _bind(host: str, port: int) -> socket.socket:
    """Opens the listening socket. `::` also serves IPv4, and only IPv4 where the system has no IPv6."""
    if host != _EVERY_ADDRESS:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if socket.has_dualstack_ipv6():
        return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Deadlines(NamedTuple):
    """How many seconds a client gets for each step."""

    head: float = 10  # the request line and the headers
    body: float = 35  # a route that reads the body gives up sooner, and says so
    reading: float = 60  # to take any part of a reply
    # Longer than the 60 s of common proxies, whose request fails if we hang up just as it is sent.
    idle: float = 75


def connection_limit() -> int:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if descriptors == resource.RLIM_INFINITY:
        return _MOST_CONNECTIONS
    return min(_MOST_CONNECTIONS, descriptors // _DESCRIPTORS_PER_CONNECTION)


class _HttpConnection(H11Protocol):
    """Times every wait for the client. uvicorn times only the pause between two requests."""

    _last_seen: object = None
    _unchanged_since = 0.0

    def __init__(self, server: _Server, **options: Any) -> None:
        super().__init__(**options)
        self._owner = server
        self.app_state = {"server": server}  # uvicorn passes it on as `request.state`

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._owner.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.open.pop(self, None)
        super().connection_lost(exc)

    def abort(self) -> None:
        del self._owner.open[self]
        self.transport.abort()  # `close` would wait until the client has read what is left

    def on_response_complete(self) -> None:
        self._last_seen = None
        if self in self._owner.open:
            self._owner.open[self] = self._owner.open.pop(self)
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._last_seen = None
        super().resume_writing()

    def waits_for(self) -> Wait | None:
        """Returns what the server waits for from the client, or None if the next step is the server's."""
        if self.transport.get_write_buffer_size():
            return "reading"
        if self.conn.their_state is h11.SEND_BODY:
            return "body"
        if self.conn.their_state is h11.IDLE:
            return "idle" if self.cycle and not self.conn.trailing_data[0] else "head"
        return None

    def is_overdue(self, deadlines: Deadlines) -> bool:
        """Returns whether the client took too long. Call it often: a wait is timed from when this sees it."""
        wait, now = self.waits_for(), time.monotonic()
        if (seen := (wait, self.transport.get_write_buffer_size())) != self._last_seen:
            self._last_seen, self._unchanged_since = seen, now
        return wait is not None and now - self._unchanged_since > getattr(deadlines, wait)
