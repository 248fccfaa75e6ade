"""Recommendations, neighbours and search."""

from typing import Annotated

from fastapi import APIRouter, Query

from lacuna.api.deps import LiveDep, PathId
from lacuna.engine import lists
from lacuna.engine.lists import ItemLists, RecommendQuery, SearchQuery, SimilarQuery, UserList, UsersQuery
from lacuna.serving.pipeline.pages import ItemList, ListQuery

router = APIRouter(tags=["Lists"])


@router.get("/users/{user_id:id}/recommendations")
def recommend_to_user(live: LiveDep, user_id: PathId, query: Annotated[ListQuery, Query()]) -> ItemList:
    """The user's best unseen items, or popular ones if nothing is known of them."""
    return lists.for_user(live, user_id, query)


@router.post("/recommendations")
def recommend(live: LiveDep, query: RecommendQuery) -> ItemList | ItemLists:
    """The best items for a supplied history or text, among supplied candidates, or for many users."""
    return lists.recommend(live, query)


@router.get("/items/{item_id:id}/similar")
def similar_items(live: LiveDep, item_id: PathId, query: Annotated[SimilarQuery, Query()]) -> ItemList:
    """Items with like text and like readers."""
    return lists.similar_items(live, item_id, query)


@router.get("/users/{user_id:id}/similar")
def similar_users(live: LiveDep, user_id: PathId, query: Annotated[UsersQuery, Query()]) -> UserList:
    """Users with like taste."""
    return lists.similar_users(live.state, user_id, query.m)


@router.get("/search")
def search(live: LiveDep, query: Annotated[SearchQuery, Query()]) -> ItemList:
    """Items whose text means what the words mean."""
    return lists.search(live, query)
