"""A way round FastAPI's routing and dependency injection for the busiest routes.

It uses the same request models and the same functions. Whatever is invalid or may be slow is passed
on to the ordinary route, which documents it, explains its faults and runs it off the event loop.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qs, unquote

import orjson
from pydantic import ValidationError
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lacuna.engine import lists
from lacuna.serving import ratings
from lacuna.serving.pipeline.pages import ItemList, ListQuery
from lacuna.serving.state.live import Live
from lacuna_client import limits

SMALL_BODY = 2**17
SMALL_LIST = 200
SMALL_HISTORY = 2_000

Work = Callable[[], object]

_LIST_PATH = re.compile(rf"/(\w+)/([^/]{{1,{limits.ID_LENGTH}}})/(\w+)")
_LISTS: dict[tuple[str, ...], tuple[str, type[ListQuery], Callable[[Live, str, Any], ItemList]]] = {
    ("users", "recommendations"): ("/users/{user_id}/recommendations", ListQuery, lists.for_user),
    ("items", "similar"): ("/items/{item_id}/similar", lists.SimilarQuery, lists.similar_items),
}
_REPEATABLE = {name for name, field in ListQuery.model_fields.items() if field.default == ()}
_JSON = (b"content-type", b"application/json")


class FastPath:
    def __init__(self, app: ASGIApp, live: Live) -> None:
        self._app, self._live = app, live
        self._posts = {"/recommendations": self._recommend, "/impute": self._impute}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work: Work | None = None
        method, path = scope.get("method"), scope.get("path", "")
        if method == "GET" and (match := _LIST_PATH.fullmatch(path)) and match.group(1, 3) in _LISTS:
            template, model, function = _LISTS[match.group(1, 3)]
            scope["route"] = SimpleNamespace(path_format=template)
            query, id_ = _list_query(model, scope["query_string"]), unquote(match[2])
            work = partial(function, self._live, id_, query) if query and "\0" not in id_ else None
        elif method == "POST" and path in self._posts:
            scope["route"] = SimpleNamespace(path_format=path)
            body = await Request(scope, receive).body()
            receive = _replaying(body)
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
        query = lists.RecommendQuery.model_validate_json(body)
        small = not query.text and query.user_ids is None and len(query.history) <= SMALL_HISTORY
        return partial(lists.recommend, self._live, query) if small and _is_quick(query) else None

    def _impute(self, body: bytes) -> Work | None:
        state, query = self._live.state, ratings.ImputeQuery.model_validate_json(body)
        return partial(ratings.answer, state, query) if ratings.is_quick(state, query) else None


@lru_cache(1_024)
def _list_query(model: type[ListQuery], query_string: bytes) -> ListQuery | None:
    given = parse_qs(query_string.decode("latin-1"), keep_blank_values=True)
    try:
        query = model.model_validate({k: v if k in _REPEATABLE else v[-1] for k, v in given.items()})
    except ValidationError:
        return None
    return query if _is_quick(query) else None


def _is_quick(query: ListQuery) -> bool:
    return not (query.cursor or query.explain) and query.m <= SMALL_LIST  # a cursor may need the database


def _replaying(body: bytes) -> Receive:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive
