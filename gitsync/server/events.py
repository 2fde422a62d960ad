"""Streams status changes as server-sent events. One task makes the frames, and all clients share them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping

from fastapi import HTTPException, Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from gitsync.controller.service import Service
from gitsync.model.status import AppList
from gitsync.server.access import SharedSecret, caller_of
from gitsync.server.handling import as_json
from gitsync.server.listener import connection_limit, is_stopping

log = logging.getLogger(__name__)

_MOST_CLIENTS = 200
_ROUND_SECONDS = 0.25
_PING_SECONDS = 5.0
_REST_PER_SECOND_OF_WORK = 4
# Keys of frames, beside the names of apps, which hold no colon.
_LIST, _PING = ":list", ":ping"


class EventStream(StreamingResponse):
    """One client's stream. It keeps only each app's newest frame, so a slow reader uses little memory."""

    def __init__(self, request: Request, broadcast: Broadcast) -> None:
        headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
        super().__init__(self._chunks(), headers=headers, media_type="text/event-stream")
        self.has_list = False
        self._caller = caller_of(request)
        self._broadcast = broadcast
        self._is_ended = False
        self._pending: dict[str, bytes] = {}
        self._wakeup = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._broadcast.join(self)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._broadcast.clients.discard(self)

    def may_stay(self, token: bytes | None) -> bool:
        return token == self._caller.token and self._caller.may_read and not is_stopping(self._caller.request)

    def offer(self, key: str, frame: bytes) -> None:
        self._pending.pop(key, None)  # moves it to the back, so that nothing older follows it
        self._pending[key] = frame
        self._wakeup.set()

    def end(self) -> None:
        self._is_ended = True
        self._wakeup.set()

    async def _chunks(self) -> AsyncIterator[bytes]:
        while await self._wakeup.wait() and not self._is_ended:
            self._wakeup.clear()
            pending, self._pending = self._pending, {}
            yield b"".join(pending.values())


class Broadcast:
    """Sends each change to every stream. Its task runs only while there are clients."""

    def __init__(self, service: Service, token: SharedSecret) -> None:
        self.clients: set[EventStream] = set()
        # Streams never end by themselves, so they must leave connections for other requests.
        self._most_clients = min(_MOST_CLIENTS, connection_limit() // 2)
        self._service = service
        self._token = token
        self._task: asyncio.Task[None] | None = None
        self._changed: set[str] = set()  # any thread adds to it, and only the task removes from it

    def join(self, client: EventStream) -> None:
        if len(self.clients) >= self._most_clients:
            message = f"{self._most_clients} clients are already connected to the event stream"
            raise HTTPException(429, message, {"Retry-After": "30"})
        self.clients.add(client)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        unsubscribe = self._service.subscribe(lambda name: self._changed.add(name or _LIST))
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
                    rest_until = now + await self._send_changes() * _REST_PER_SECOND_OF_WORK
                await asyncio.sleep(_ROUND_SECONDS)
        except Exception:
            log.exception("the event stream failed")
        finally:
            unsubscribe()
            for client in self.clients:  # they reconnect, and start from the whole list
                client.end()

    async def _send_changes(self) -> float:
        """Sends the apps that changed, and the whole list to new clients. Returns the CPU seconds used."""
        changed = {self._changed.pop() for _ in range(len(self._changed))}
        newcomers = [client for client in self.clients if not client.has_list]
        if not (changed or newcomers):
            return 0
        frames, seconds = await run_in_threadpool(self._frames, changed | {_LIST} if newcomers else changed)
        for client in newcomers:
            client.has_list = True
            client.offer(_LIST, frames[_LIST])
        self._offer({key: frame for key, frame in frames.items() if key != _LIST or _LIST in changed})
        return seconds

    def _offer(self, frames: Mapping[str, bytes]) -> None:
        for client in self.clients:
            for key, frame in frames.items() if client.has_list else ():
                client.offer(key, frame)

    def _frames(self, keys: set[str]) -> tuple[dict[str, bytes], float]:
        started, frames = time.thread_time(), {}
        if _LIST in keys:
            frames[_LIST] = _frame("apps", app_list_json(self._service))
        for summary in filter(None, map(self._service.summary, keys - {_LIST})):
            frames[summary.name] = _frame("app", as_json(summary))
        return frames, time.thread_time() - started


def app_list_json(service: Service) -> bytes:
    return as_json(AppList(apps=service.summaries(), errors=service.config_errors), "apps")


def _frame(event: str, data: bytes) -> bytes:
    """Encodes one event. JSON has no raw line breaks, so its text cannot start another event."""
    return b"event: %s\ndata: %s\n\n" % (event.encode(), data)
