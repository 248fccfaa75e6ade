"""Recommendations, neighbours and search."""

from typing import Annotated, Any

import orjson
from fastapi import Query, Response

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, PathId
from lacuna.api.list_options import documented, parsed
from lacuna.engine import lists
from lacuna_client.types.lists import (
    AudienceQuery,
    ItemList,
    ItemLists,
    LeaningQuery,
    ListQuery,
    RecommendQuery,
    SearchQuery,
    UserList,
    UsersQuery,
)

router = Router(tags=["Lists"])

Plain = Annotated[ListQuery, parsed(ListQuery)]
Leaning = Annotated[LeaningQuery, parsed(LeaningQuery)]


def _listing(model: type[ListQuery]) -> dict[str, Any]:
    return {"response_model": ItemList, "openapi_extra": documented(model)}


def _json(answer: object) -> Response:
    """Serialised in the route's thread, where FastAPI would validate it again on the event loop."""
    return Response(orjson.dumps(answer), media_type="application/json")


@router.get("/users/{user_id:id}/recommendations", **_listing(ListQuery))
def recommend_to_user(engine: EngineDep, user_id: PathId, query: Plain) -> Response:
    """What the user is likeliest to take next, or popular items if nothing is known of them."""
    return _json(lists.recommend_to_user(engine, user_id, query))


@router.post("/recommendations", response_model=ItemList | ItemLists)
def recommend(engine: EngineDep, query: RecommendQuery) -> Response:
    """The best items for a supplied history, basket or text, among supplied candidates, or for many users."""
    return _json(lists.recommend(engine, query))


@router.get("/items/{item_id:id}/similar", **_listing(LeaningQuery))
def similar_items(engine: EngineDep, item_id: PathId, query: Leaning) -> Response:
    """Items with like text and like readers."""
    return _json(lists.similar_items(engine, item_id, query))


@router.get("/items/{item_id:id}/together", **_listing(LeaningQuery))
def together(engine: EngineDep, item_id: PathId, query: Leaning) -> Response:
    """What is bought with the item, as opposed to instead of it."""
    return _json(lists.together(engine, item_id, query))


@router.get("/users/{user_id:id}/again", **_listing(ListQuery))
def again(engine: EngineDep, user_id: PathId, query: Plain) -> Response:
    """The user's own items, those due first."""
    return _json(lists.again(engine, user_id, query))


@router.get("/trending", **_listing(LeaningQuery))
def trending(engine: EngineDep, query: Leaning) -> Response:
    """What is popular now."""
    return _json(lists.trending(engine, query))


@router.get("/search", **_listing(SearchQuery))
def search(engine: EngineDep, query: Annotated[SearchQuery, parsed(SearchQuery)]) -> Response:
    """Items by id, words and meaning."""
    return _json(lists.search(engine, query))


@router.get("/users/{user_id:id}/similar", response_model=UserList)
def similar_users(engine: EngineDep, user_id: PathId, query: Annotated[UsersQuery, Query()]) -> Response:
    """Users with like taste."""
    return _json(lists.similar_users(engine, user_id, query))


@router.get("/items/{item_id:id}/audience", response_model=UserList)
def audience(engine: EngineDep, item_id: PathId, query: Annotated[AudienceQuery, Query()]) -> Response:
    """The users who are likeliest to want the item."""
    return _json(lists.audience(engine, item_id, query))
