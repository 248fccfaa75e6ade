"""A way round FastAPI's routing and dependency injection for the busiest routes.

It uses the same request models and the same functions. Whatever is invalid or may be slow is passed
on to the ordinary route, which documents it, explains its faults and runs it off the event loop.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from urllib.parse import unquote

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from lacuna.api import list_options
from lacuna.api.bodies import replaying
from lacuna.engine import Engine, lists, ratings
from lacuna_client import limits
from lacuna_client.types.lists import LeaningQuery, ListQuery, RecommendQuery
from lacuna_client.types.ratings import ImputeQuery

SMALL_BODY = 2**17
SMALL_LIST = 200
SMALL_HISTORY = 2_000

Work = Callable[[], object]

_LIST_PATH = re.compile(rf"/(\w+)(?:/([^/]{{1,{limits.ID_LENGTH}}})/(\w+))?")
_LISTS: dict[tuple[str | None, ...], tuple[str, type[ListQuery], Callable[..., object]]] = {
    ("users", "recommendations"): ("/users/{user_id}/recommendations", ListQuery, lists.recommend_to_user),
    ("users", "again"): ("/users/{user_id}/again", ListQuery, lists.again),
    ("items", "similar"): ("/items/{item_id}/similar", LeaningQuery, lists.similar_items),
    ("items", "together"): ("/items/{item_id}/together", LeaningQuery, lists.together),
    ("trending", None): ("/trending", LeaningQuery, lists.trending),
}
_JSON = (b"content-type", b"application/json")


class FastPath:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._engine = app, engine
        self._posts = {"/recommendations": self._recommend, "/impute": self._impute}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work: Work | None = None
        method, path = scope.get("method"), scope.get("path", "")
        if method == "GET" and (match := _LIST_PATH.fullmatch(path)) and match.group(1, 3) in _LISTS:
            template, model, function = _LISTS[match.group(1, 3)]
            scope["route"] = SimpleNamespace(path_format=template)
            with suppress(RequestValidationError):
                query = list_options.parse(model, scope["query_string"])
                if _is_quick(query) and "%00" not in path:
                    ids = [unquote(match[2])] if match[2] else []
                    work = partial(function, self._engine, *ids, query)
        elif method == "POST" and path in self._posts:
            scope["route"] = SimpleNamespace(path_format=path)
            body = await Request(scope, receive).body()
            receive = replaying(body)
            with suppress(ValidationError):
                work = self._posts[path](body) if len(body) <= SMALL_BODY else None
        if not work:
            await self._app(scope, receive, send)
            return
        # A scan empties the processor's cache. Yielding round it lets waiting requests be parsed one after
        # another, and sent likewise, while that code is still warm.
        await asyncio.sleep(0)
        body = orjson.dumps(work())
        await asyncio.sleep(0)
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _recommend(self, body: bytes) -> Work | None:
        query = RecommendQuery.model_validate_json(body)
        small = not (query.text or query.keep_candidates) and query.user_ids is None
        small = small and len(query.history) <= SMALL_HISTORY
        return partial(lists.recommend, self._engine, query) if small and _is_quick(query) else None

    def _impute(self, body: bytes) -> Work | None:
        query = ImputeQuery.model_validate_json(body)
        return ratings.quickly(self._engine, query)


def _is_quick(query: ListQuery) -> bool:
    return not (query.cursor or query.explain) and query.m <= SMALL_LIST  # a cursor may wait for the database
