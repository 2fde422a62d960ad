"""The page's login. These routes sit beside the page, which scopes the cookie to any path prefix."""

from __future__ import annotations

import time

from fastapi import APIRouter, Request, Response

from gitsync.model.status import ApiModel
from gitsync.server import credentials, origins
from gitsync.server.access import caller_of, read_only, unauthorised
from gitsync.server.bodies import Body, described, read_json


class Login(Body):
    token: str


class Session(ApiModel):
    login_required: bool
    logged_in: bool
    can_control: bool
    can_diff: bool
    version: str
    state_namespace: str | None  # for the commands that the page spells out


def session_router(version: str, state_namespace: str) -> APIRouter:
    router = APIRouter()

    @router.get("/session")
    async def session(request: Request) -> Session:
        caller = caller_of(request)
        return Session(
            login_required=caller.token is not None,
            logged_in=caller.is_logged_in,
            can_control=caller.is_logged_in,
            can_diff=caller.may_diff,
            version=version,
            state_namespace=state_namespace if caller.may_read else None,
        )

    @router.post("/login", status_code=204, openapi_extra=described(Login))
    async def login(request: Request) -> Response:
        given = (await read_json(request, Login)).token.encode()
        if (token := caller_of(request).token) is None:
            raise read_only()
        if not credentials.is_token(given, token):
            raise unauthorised(token, "that is not the API token")
        value = credentials.new_login(token, time.time())
        return _setting_cookie(request, credentials.cookie_name(token), value, credentials.LOGIN_SECONDS)

    @router.post("/logout", status_code=204)
    async def logout(request: Request) -> Response:
        await read_json(request, Body)
        name = credentials.cookie_name(caller_of(request).token or b"")
        # The name is derived from the token, so it is not for those who do not have it already.
        return _setting_cookie(request, name, "", 0) if name in request.cookies else Response(status_code=204)

    return router


def _setting_cookie(request: Request, name: str, value: str, seconds: int) -> Response:
    reply = Response(status_code=204)
    secure = origins.is_https(request.headers)
    # With no Path a browser takes the folder of the URL as it sees it, with a prefix that we never learn.
    reply.set_cookie(name, value, seconds, path=None, secure=secure, httponly=True, samesite="strict")
    return reply
