"""The routes that steer an app. The guard has admitted their callers."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response

from gitsync.controller import commands
from gitsync.controller.service import Service
from gitsync.model.problems import Failure, Problem
from gitsync.model.status import ApiModel
from gitsync.server.bodies import Body, described, read_json
from gitsync.server.replies import Lane, as_json, no_such_app, refusal

_ACTOR = "api"  # everyone shares one token, so the caller has no name

log = logging.getLogger(__name__)


class Suspend(Body):
    reason: str | None = None


class Approve(Body):
    id: str | None = None


class RollBack(Body):
    to: str | None = None


class Done(ApiModel):
    message: str


def controls_router(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/v1/apps/{name}")
    lane = Lane("controls", at_once=8)

    async def carry_out(request: Request, name: str, command: Callable[[], str]) -> Response:
        def make() -> bytes:
            if not service.knows(name):
                raise no_such_app()
            try:
                message = command()
            except Failure as failure:
                raise refusal(503 if failure.problems[0].transient else 409, failure) from None
            verb = request.scope["path"].rpartition("/")[2]
            peer = request.client.host if request.client else "an unknown address"
            log.info("%s was asked for over HTTP, from %s", verb, peer, extra={"app": name})
            return as_json(Done(message=message))

        return await lane.reply(request, make)

    @router.post("/sync", response_model=Done)
    async def sync(request: Request, name: str) -> Response:
        def command() -> str:
            app = service.summary(name)
            if app and app.sync == "Orphaned":
                raise Failure(Problem(f"{name} has left the config, so nothing syncs it"))
            service.sync_now(name)
            caveat = ", but it is suspended, so nothing is applied" if app and app.suspended else ""
            return f"Git is being polled for {name}{caveat}"

        await read_json(request, Body)
        return await carry_out(request, name, command)

    @router.post("/suspend", response_model=Done, openapi_extra=described(Suspend))
    async def suspend(request: Request, name: str) -> Response:
        reason = (await read_json(request, Suspend)).reason or ""
        return await carry_out(request, name, lambda: commands.suspend(service.store, name, reason))

    @router.post("/resume", response_model=Done)
    async def resume(request: Request, name: str) -> Response:
        await read_json(request, Body)
        return await carry_out(request, name, lambda: commands.resume(service.store, name))

    @router.post("/approve", response_model=Done, openapi_extra=described(Approve))
    async def approve(request: Request, name: str) -> Response:
        hold_id = (await read_json(request, Approve)).id

        def command() -> str:
            held = commands.what_is_held(service.store, name)
            commands.approve(service.store, name, held, hold_id, _ACTOR)
            return f"Approved: {name} goes ahead with the list that has id {held.id}."

        return await carry_out(request, name, command)

    @router.post("/rollback", response_model=Done, openapi_extra=described(RollBack))
    async def rollback(request: Request, name: str) -> Response:
        to = (await read_json(request, RollBack)).to
        if to is not None and not commands.is_sha(to):
            raise HTTPException(422, "`to` takes a commit's SHA, or at least its first 7 digits")
        # Forges also serve the commits of unmerged pull requests, which the token must not deploy.
        command = partial(commands.rollback, service.store, name, to, _ACTOR, known_only=True)
        return await carry_out(request, name, command)

    return router
