"""What the routes share: reading a request body within limits, queueing work, and writing JSON."""

from __future__ import annotations

import asyncio
import gc
import math
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from fastapi import HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from gitsync.model.problems import Failure
from gitsync.model.redact import REDACTOR
from gitsync.server.listener import is_stopping

_BODY_SECONDS = 30.0
_LARGEST_JSON = 64 * 1024  # small enough to parse on the event loop

_ITEMS_AT_ONCE = 200


class Body(BaseModel):
    # A misspelt `id` or `to` would otherwise approve or pin something that was not meant.
    model_config = ConfigDict(extra="forbid")


B = TypeVar("B", bound=Body)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is over the limit of {limit} bytes", {"Connection": "close"})
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        message = f"the body did not arrive within {_BODY_SECONDS:g}s"
        raise HTTPException(408, message, {"Connection": "close"}) from None
    return bytes(body)


async def read_json(request: Request, shape: type[B]) -> B:
    """Parses the body. An empty body counts as `{}`. Errors never quote the body, which may hold a token."""
    try:
        return shape.model_validate_json((await read_body(request, _LARGEST_JSON)).strip() or b"{}")
    except ValidationError as error:
        first = error.errors()[0]
        keys = " and ".join(f"`{key}`" for key in shape.model_fields)
        wanted = f"a JSON object whose only key is {keys}" if keys else "absent, or an empty JSON object"
        raise HTTPException(422, f"the body must be {wanted}: {first['msg']}") from None


def described(shape: type[Body]) -> dict[str, Any] | None:
    """Describes a body for the OpenAPI document, because FastAPI cannot see one that a route reads itself."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"content": content}} if shape.model_fields else None


@dataclass
class _SharedReply:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    body: bytes = b""
    begun_at: float = -math.inf


class RequestQueue:
    """Runs one kind of request in threads, a few at a time, so that it delays no other kind and no probe."""

    def __init__(self, what: str, *, at_once: int, most_waiting: int = 200) -> None:
        self._what = what
        self._turns = asyncio.Semaphore(at_once)
        self._room = at_once + most_waiting
        self._asked: WeakValueDictionary[Hashable, _SharedReply] = WeakValueDictionary()

    async def reply(
        self, request: Request, make: Callable[[], bytes], media_type: str = "application/json"
    ) -> Response:
        if not self._room:
            raise HTTPException(429, f"too many {self._what} are running; try again", {"Retry-After": "5"})
        self._room -= 1
        try:
            return Response(await self._body(request, make), media_type=media_type)
        except asyncio.CancelledError:
            if is_stopping(request):
                raise HTTPException(503, "gitsync is stopping") from None
            raise
        finally:
            self._room += 1

    async def _body(self, request: Request, make: Callable[[], bytes]) -> bytes:
        """Makes the reply. Equal GETs share one, if it was started after all of them arrived."""
        arrived_at, shared = time.monotonic(), _SharedReply()
        if request.method == "GET":
            shared = self._asked.setdefault((request.scope["path"], request.scope["query_string"]), shared)
        has_to_wait = shared.lock.locked() or self._turns.locked()
        async with shared.lock:
            if shared.begun_at <= arrived_at:
                async with self._turns:
                    if has_to_wait and await request.is_disconnected():
                        raise HTTPException(408, "the client has disconnected")
                    begun_at = time.monotonic()
                    shared.body = await run_in_threadpool(make)
                    shared.begun_at = begun_at
            return shared.body


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Pauses garbage collection, which thousands of short-lived rows would start, blocking every thread.

    Only the caller that began a pause ends it, so overlapping callers cannot extend it.
    """
    began = gc.isenabled()
    if began:
        gc.disable()
    try:
        yield
    finally:
        if began:
            gc.enable()


def as_json(model: BaseModel, long_list: str = "", **more: object) -> bytes:
    """Serializes a model, with `more` as extra keys.

    pydantic holds the GIL while it works, so the field `long_list` is serialized in slices.
    """
    parts = [model.model_dump_json(exclude={long_list}).encode()[1:-1], to_json(more)[1:-1]]
    if long_list:
        items = getattr(model, long_list)
        slices = (items[start : start + _ITEMS_AT_ONCE] for start in range(0, len(items), _ITEMS_AT_ONCE))
        parts.append(b'"%s":[%s]' % (long_list.encode(), b",".join(to_json(each)[1:-1] for each in slices)))
    return b"{%s}" % b",".join(filter(None, parts))


def http_error(status: int, failure: Failure) -> HTTPException:
    return HTTPException(status, "\n".join(str(REDACTOR.problem(problem)) for problem in failure.problems))
