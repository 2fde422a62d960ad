"""The routes that read: status, history and diffs."""

from __future__ import annotations

import re

from fastapi import APIRouter, HTTPException, Request, Response

from gitsync.controller.service import Service
from gitsync.model.diff import Diff
from gitsync.model.history import History, last_healthy
from gitsync.model.problems import Failure
from gitsync.model.status import AppList, AppStatus, ErrorStatus
from gitsync.server.access import TOKEN, caller_of
from gitsync.server.replies import Lane, as_json, garbage_collection_paused, no_such_app, refusal


class AppReply(AppStatus):
    config_errors: list[ErrorStatus]  # as in the list, which the reader of one app may never open


class HistoryReply(History):
    rollback_to: str | None  # what a rollback would pin, unless it is given a commit


def apps_router(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/v1/apps")
    lists, reads = Lane("lists", at_once=1), Lane("reads", at_once=8)
    diffs = Lane("diffs", at_once=2, most_waiting=8)

    @router.get("", response_model=AppList)
    async def list_apps(request: Request) -> Response:
        def make() -> bytes:
            return as_json(AppList(apps=service.summaries(), errors=service.config_errors), "apps")

        return await lists.reply(request, make)

    @router.get("/{name}", response_model=AppReply)
    async def get_app(request: Request, name: str) -> Response:
        @garbage_collection_paused()
        def make() -> bytes:
            if (status := service.status(name)) is None:
                raise no_such_app()
            return as_json(status, "objects", configErrors=service.config_errors)

        return await reads.reply(request, make)

    @router.get("/{name}/history", response_model=HistoryReply)
    async def get_history(request: Request, name: str) -> Response:
        def make() -> bytes:
            if (history := service.history(name)) is None:
                raise no_such_app()
            good = last_healthy(history.history)
            return as_json(
                HistoryReply(history=history.history, rollback_to=good.commits[0] if good else None)
            )

        return await reads.reply(request, make)

    @router.get("/{name}/diff", response_model=Diff)
    async def get_diff(
        request: Request, name: str, base: str | None = None, target: str | None = None
    ) -> Response:
        if not caller_of(request).may_diff:
            raise HTTPException(403, f"diffs are shown on loopback alone, unless the daemon has {TOKEN}")
        commits = _full_sha("base", base), _full_sha("target", target)

        def make() -> bytes:
            if not service.knows(name):
                raise no_such_app()
            try:
                return as_json(service.diff(name, *commits), "objects")
            except Failure as failure:
                raise refusal(422, failure) from None

        return await diffs.reply(request, make)

    return router


def _full_sha(parameter: str, text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", text):
        raise HTTPException(422, f"`{parameter}` takes a commit's full SHA")
    return text and text.lower()
