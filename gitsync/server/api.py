"""Builds the web application: the probes, the routes, the page and the middleware."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gitsync.assets import asset_folder
from gitsync.controller.daemon import Daemon
from gitsync.model.problems import Failure
from gitsync.server.access import TOKEN, Guard, SharedSecret
from gitsync.server.events import Broadcast, EventStream
from gitsync.server.handling import RequestQueue, http_error
from gitsync.server.listener import Listener
from gitsync.server.routes import apps_router, controls_router, session_router
from gitsync.server.search import search_router
from gitsync.server.webhook import webhook_router
from gitsync.store.logouts import Logouts

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # no text can become markup, even through a bug in the page
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS_FOR_WORKERS_TO_STOP = 5


@contextmanager
def serving(daemon: Daemon, listener: Listener) -> Iterator[str]:
    """Runs the daemon and its HTTP server during the block, and yields the server's URL."""
    token, logouts = SharedSecret(TOKEN, "API requests"), Logouts(daemon.service.store)
    try:
        # Reading it also masks the token in logs from the start, or logs why it cannot be read.
        if token.read() is not None:
            logouts.start(daemon.service.settings.watch_timeout)
        listener.start(create_api(daemon, token, logouts))
        daemon.start()
        yield listener.url
    finally:
        daemon.stop(_SECONDS_FOR_WORKERS_TO_STOP)
        listener.stop()
        logouts.stop()


def create_api(daemon: Daemon, token: SharedSecret, logouts: Logouts) -> ASGIApp:
    # FastAPI's documentation pages load scripts from a CDN, and its schema is made on the event loop.
    api = FastAPI(title="gitsync", version=version("gitsync"), openapi_url=None)
    service = daemon.service
    scrapes = RequestQueue("scrapes", at_once=1)
    broadcast = Broadcast(service, token)

    # The probes are async so that they need no thread.
    @api.get("/healthz", response_class=PlainTextResponse)
    async def healthz() -> PlainTextResponse:
        return _probe_reply(daemon.probes.why_unhealthy())

    @api.get("/readyz", response_class=PlainTextResponse)
    async def readyz() -> PlainTextResponse:
        return _probe_reply(daemon.probes.why_unready())

    @api.get("/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        return await scrapes.reply(request, service.metrics, _PROMETHEUS_TEXT)

    @api.get("/api/v1/events", response_class=StreamingResponse)
    async def events(request: Request) -> Response:
        return EventStream(request, broadcast)

    @api.get("/openapi.json", include_in_schema=False)
    def schema() -> JSONResponse:
        return JSONResponse(api.openapi())

    @api.exception_handler(Failure)
    async def unavailable(request: Request, failure: Failure) -> JSONResponse:
        return JSONResponse({"detail": http_error(503, failure).detail}, 503)

    @api.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": "gitsync had an internal error; see its log"}, 500)

    api.include_router(session_router(api.version, service.settings.state_namespace, logouts))
    api.include_router(search_router(service))
    api.include_router(apps_router(service))
    api.include_router(controls_router(service))
    api.include_router(webhook_router(service.poll, max_body=service.settings.limits.request_bytes))
    api.mount("/", StaticFiles(directory=asset_folder("web"), html=True))
    api.add_middleware(GZipMiddleware, compresslevel=1)  # it leaves streams of events alone
    api.add_middleware(Guard, token, service.settings, logouts)
    return _with_headers(api)


def _probe_reply(causes: list[str]) -> PlainTextResponse:
    return PlainTextResponse("\n".join(causes or ["ok"]) + "\n", 503 if causes else 200)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Only the page's own files have an ETag, and nothing else belongs in a cache.
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
