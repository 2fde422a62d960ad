"""GET /api/v1/events: one task turns the daemon's notes into frames, which all clients share."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from gitsync.controller.service import Service
from gitsync.model.status import AppList
from gitsync.server.access import caller_of
from gitsync.server.connections import connection_limit
from gitsync.server.listener import is_stopping
from gitsync.server.replies import as_json
from gitsync.server.shared_secret import SharedSecret

log = logging.getLogger(__name__)

_MOST_CLIENTS = 200
_ROUND_SECONDS = 0.25
_PING_SECONDS = 5.0
_REST_PER_SECOND_OF_WORK = 4
# Keys of frames, beside the names of apps, which hold no colon.
_LIST, _PING = ":list", ":ping"


def events_router(service: Service, token: SharedSecret) -> APIRouter:
    router = APIRouter()
    broadcast = _Broadcast(service, token)

    @router.get("/api/v1/events", response_class=StreamingResponse)
    async def events(request: Request) -> Response:
        return _Stream(request, broadcast)

    return router


class _Client:
    """Keeps only the newest frame of each app, so that a slow reader costs bounded memory."""

    def __init__(self, may_stay: Callable[[bytes | None], bool]) -> None:
        self.may_stay = may_stay
        self.has_list = False
        self._is_ended = False
        self._pending: dict[str, bytes] = {}
        self._news = asyncio.Event()

    def offer(self, key: str, frame: bytes) -> None:
        self._pending.pop(key, None)  # to the back, so that nothing older follows it
        self._pending[key] = frame
        self._news.set()

    def end(self) -> None:
        self._is_ended = True
        self._news.set()

    def __aiter__(self) -> _Client:
        return self

    async def __anext__(self) -> bytes:
        await self._news.wait()
        if self._is_ended:
            raise StopAsyncIteration
        self._news.clear()
        pending, self._pending = self._pending, {}
        return b"".join(pending.values())


class _Stream(StreamingResponse):
    def __init__(self, request: Request, broadcast: _Broadcast) -> None:
        caller = caller_of(request)
        self._broadcast = broadcast
        self._client = _Client(lambda token: caller.is_still_admitted(token) and not is_stopping(request))
        headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
        super().__init__(self._client, headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._broadcast.join(self._client)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._broadcast.clients.discard(self._client)


class _Broadcast:
    """Runs only while there are clients."""

    def __init__(self, service: Service, token: SharedSecret) -> None:
        self.clients: set[_Client] = set()
        # Streams never end by themselves, so they must leave connections for other requests.
        self._most_clients = min(_MOST_CLIENTS, connection_limit() // 2)
        self._service = service
        self._token = token
        self._task: asyncio.Task[None] | None = None
        self._noted: set[str] = set()
        self._lock = threading.Lock()

    def join(self, client: _Client) -> None:
        if len(self.clients) >= self._most_clients:
            message = f"{self._most_clients} clients follow events already"
            raise HTTPException(429, message, {"Retry-After": "30"})
        self.clients.add(client)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    def _note(self, name: str | None) -> None:
        with self._lock:
            self._noted.add(name or _LIST)

    async def _run(self) -> None:
        unsubscribe = self._service.subscribe(self._note)
        pinged_at = rest_until = time.monotonic()
        try:
            while self.clients:
                token = await run_in_threadpool(self._token.read)
                for client in self.clients:
                    if not client.may_stay(token):
                        client.end()
                if (now := time.monotonic()) - pinged_at >= _PING_SECONDS:
                    pinged_at = now
                    self._offer({_PING: _frame("ping", b"{}")})
                if now >= rest_until or not all(client.has_list for client in self.clients):
                    rest_until = now + await self._send_news() * _REST_PER_SECOND_OF_WORK
                await asyncio.sleep(_ROUND_SECONDS)
        except Exception:
            log.exception("the stream of events broke")
        finally:
            unsubscribe()
            for client in self.clients:  # they reconnect, and start from the whole list
                client.end()

    async def _send_news(self) -> float:
        """Returns the seconds of CPU that it took."""
        with self._lock:
            noted, self._noted = self._noted, set()
        newcomers = [client for client in self.clients if not client.has_list]
        if not (noted or newcomers):
            return 0
        frames, seconds = await run_in_threadpool(self._frames, noted | {_LIST} if newcomers else noted)
        for client in newcomers:
            client.has_list = True
            client.offer(_LIST, frames[_LIST])
        self._offer({key: frame for key, frame in frames.items() if key != _LIST or _LIST in noted})
        return seconds

    def _offer(self, frames: Mapping[str, bytes]) -> None:
        for client in self.clients:
            for key, frame in frames.items() if client.has_list else ():
                client.offer(key, frame)

    def _frames(self, keys: set[str]) -> tuple[dict[str, bytes], float]:
        started, frames = time.thread_time(), {}
        if _LIST in keys:
            listed = AppList(apps=self._service.summaries(), errors=self._service.config_errors)
            frames[_LIST] = _frame("apps", as_json(listed, "apps"))
        for summary in filter(None, map(self._service.summary, keys - {_LIST})):
            frames[summary.name] = _frame("app", as_json(summary))
        return frames, time.thread_time() - started


def _frame(event: str, data: bytes) -> bytes:
    """JSON has no raw line break, so no text in it can start an event of its own."""
    return b"event: %s\ndata: %s\n\n" % (event.encode(), data)
