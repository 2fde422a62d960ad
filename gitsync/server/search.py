"""The route that searches objects and Pods across apps."""

from collections.abc import Callable

from fastapi import APIRouter, HTTPException, Request, Response

from gitsync.controller.search import ObjectSearch
from gitsync.controller.service import Service
from gitsync.model.problems import Failure
from gitsync.model.search import SearchReply, parse_query
from gitsync.server.access import caller_of
from gitsync.server.handling import RequestQueue, as_json, garbage_collection_paused, http_error

_MOST_RESULTS = 500


def search_router(service: Service) -> APIRouter:
    router, search = APIRouter(), ObjectSearch(service)
    searches = RequestQueue("searches", at_once=1, most_waiting=20)

    @router.get("/api/v1/search", response_model=SearchReply)
    async def find(request: Request, q: str = "", limit: str = "100") -> Response:
        if limit not in map(str, range(1, _MOST_RESULTS + 1)):
            raise HTTPException(422, f"`limit` takes a number from 1 to {_MOST_RESULTS}")
        try:
            terms = parse_query(q)
        except Failure as failure:
            raise http_error(422, failure) from None

        @garbage_collection_paused()
        def make() -> bytes:
            return as_json(search.find(terms, int(limit), _readable_apps(request)))

        return await searches.reply(request, make)

    return router


def _readable_apps(request: Request) -> Callable[[str], bool]:
    """Decides which apps a caller's search covers.

    The queue gives equal requests one reply, which is right only while all callers may read the same apps.
    """
    may_read = caller_of(request).may_read
    return lambda app: may_read
