"""Every list that Lacuna answers: recommendations, neighbours and search."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, Tag, model_validator
from typing_extensions import TypedDict

from lacuna.models.arrays import unit_rows
from lacuna.models.retrieval.index import INELIGIBLE
from lacuna.serving.pipeline import rankings
from lacuna.serving.pipeline.pages import ItemList, ListQuery
from lacuna.serving.pipeline.paging import Pager
from lacuna.serving.pipeline.rankings import Ranking
from lacuna.serving.state.current import State
from lacuna.serving.state.histories import NO_HISTORY, History
from lacuna.serving.state.live import Live
from lacuna_client import limits
from lacuna_client.errors import NotTrained
from lacuna_client.types.fields import Id, Kind, Length, Name, Phrase, Rating, Request, Weight

MOST_USERS = 1_000
MOST_ENTRIES = 100_000  # in one answer


class Event(Request):
    item_id: Id
    kind: Kind | None = None
    rating: Rating | None = None
    weight: Weight | None = None


IdOrEvent = Annotated[
    Annotated[Id, Tag("id")] | Annotated[Event, Tag("event")], Field(union_mode="left_to_right")
]


class RecommendQuery(ListQuery):
    user_id: Id | None = Field(None, description="Start from this user's stored history.")
    user_ids: tuple[Id, ...] | None = Field(None, max_length=MOST_USERS, description="One list for each.")
    history: tuple[IdOrEvent, ...] = Field((), max_length=limits.ROWS, description="An id alone is a like.")
    text: Phrase | None = Field(None, description="What the visitor is after, in words.")
    candidates: tuple[Id, ...] | None = Field(None, max_length=limits.ROWS, description="Rank only these.")
    exclude: tuple[Id, ...] = Field((), max_length=limits.ROWS, description="Item ids to leave out.")

    @model_validator(mode="after")
    def _one_or_many(self) -> Self:
        if self.user_ids is not None and (self.user_id or self.cursor):
            raise ValueError("user_ids cannot be combined with user_id or cursor")
        if len(self.user_ids or ()) * self.m > MOST_ENTRIES:
            raise ValueError(f"user_ids × m may be at most {MOST_ENTRIES:,}")
        return self


class SimilarQuery(ListQuery):
    user_id: Name | None = Field(
        None, description="Lean towards this user's taste, and leave out what they saw."
    )


class SearchQuery(ListQuery):
    q: Phrase = Field(description="Words; items are found by meaning.")
    user_id: Name | None = Field(None, description="Lean towards this user's taste.")
    keep_seen: bool = Field(True, description="Also list items that the user has given feedback on.")


class UsersQuery(Request):
    m: Length = Field(10, description="How many users.")


class UserItemList(ItemList):
    user_id: str


class ItemLists(TypedDict):
    lists: list[UserItemList]


class Neighbour(TypedDict):
    user_id: str
    score: float


class UserList(TypedDict):
    users: list[Neighbour]
    model_version: int | None


def for_user(live: Live, user_id: str, query: ListQuery) -> ItemList:
    pager = Pager(live, query)
    return pager.page(user_id, partial(rankings.personal, pager.state), stored=True)


def recommend(live: Live, query: RecommendQuery) -> ItemList | ItemLists:
    pager = Pager(live, query)
    state, embedding = pager.state, pager.state.embed(query.text) if query.text else None
    supplied = _supplied(state, query.history) if query.history else NO_HISTORY
    if query.history and not query.keep_seen:
        pager.left_out.append(supplied.items)
    if query.candidates is not None:
        numbers = state.items.ids.numbers(query.candidates)
        pager.candidates = numbers[numbers >= 0]

    def rank(stored: History) -> Ranking:
        history = supplied if query.history else stored
        if query.history and len(stored.items):
            history = stored.updated(supplied.items, supplied, state.items.ties)
        return rankings.personal(state, history, embedding)

    page = partial(pager.page, rank=rank, stored=not (query.history or query.text))
    if query.user_ids is None:
        return page(query.user_id)
    return {"lists": [{"user_id": user_id, **page(user_id)} for user_id in query.user_ids]}


def similar_items(live: Live, item_id: str, query: SimilarQuery) -> ItemList:
    pager = Pager(live, query, subject=item_id)
    state = pager.state
    with state.lock:
        number = state.items.find(item_id)
    pager.left_out.append(np.array([number], np.int32))
    return pager.page(query.user_id, partial(rankings.similar, state, number))


def search(live: Live, query: SearchQuery) -> ItemList:
    pager = Pager(live, query)
    return pager.page(query.user_id, partial(rankings.search, pager.state, pager.state.embed(query.q)))


def similar_users(state: State, user_id: str, m: int) -> UserList:
    """By the cosine of tastes. A user whose items the model cannot place has no neighbours."""
    with state.lock:
        users, number = state.users, state.users.find(user_id)
        if not state.models.recommender:
            raise NotTrained("recommender")
        index = users.by_taste
        offsets = np.where(index.norms > 0, np.float32(0), INELIGIBLE)
        offsets[number] = INELIGIBLE
        found = index.by_cosine().top(unit_rows(index.rows[number]), offsets, m if index.norms[number] else 0)
        neighbours = zip(found.numbers.tolist(), found.scores.tolist(), strict=True)
        return {
            "users": [{"user_id": users.ids[other], "score": score} for other, score in neighbours],
            "model_version": state.models.recommender_version,
        }


def _supplied(state: State, events: Sequence[str | Event]) -> History:
    """A history sent with a request. Items that are not in the catalogue are ignored."""
    items = state.items
    if Event not in map(type, events):
        with state.lock:
            numbers = items.ids.numbers(dict.fromkeys(events))  # type: ignore[arg-type]
            return state.liking(numbers[(numbers >= 0) & items.present[numbers]])
    full = (Event(item_id=event) if isinstance(event, str) else event for event in events)
    latest = {(event.item_id, event.kind or "like"): event for event in full}
    with state.lock:
        said = [(items.ids.number(id_), kind, e.rating, e.weight, None) for (id_, kind), e in latest.items()]
        said = [row for row in said if row[0] >= 0 and items.present[row[0]]]
    return state.fold(said)
