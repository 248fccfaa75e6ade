"""Every list that Lacuna answers. Each turns its request into a query, and all take one pipeline."""

from collections.abc import Sequence
from dataclasses import replace

from lacuna.engine import Engine
from lacuna.serving import neighbours
from lacuna.serving.pipeline.cursors import Cursor
from lacuna.serving.pipeline.entries import Json, entries
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.run import make_list
from lacuna.serving.state.current import State, SuppliedEvent
from lacuna.serving.state.histories import History
from lacuna_client.types.lists import (
    HistoryEvent,
    LeaningQuery,
    ListQuery,
    RecommendQuery,
    SearchQuery,
    UsersQuery,
)


def recommend_to_user(engine: Engine, user_id: str, request: ListQuery) -> Json:
    return _answer(_query(engine, request, "personal", user_id))


def recommend(engine: Engine, request: RecommendQuery) -> Json:
    query = _query(engine, request, "personal", request.user_id)
    state = query.state
    if request.text:
        query.embedding = state.embed(request.text)
    if request.history:
        query.supplied = _supplied(state, request.history)
    if request.candidates is not None:
        numbers = state.items.ids.numbers(request.candidates)
        query.candidates = numbers[numbers >= 0]
    if request.user_ids is None:
        return _answer(query)
    return {"lists": [{"user_id": id_, **_answer(replace(query, user_id=id_))} for id_ in request.user_ids]}


def similar_items(engine: Engine, item_id: str, request: LeaningQuery) -> Json:
    query = _query(engine, request, "similar", request.user_id)
    query.subject = query.state.items.find(item_id)
    return _answer(query)


def search(engine: Engine, request: SearchQuery) -> Json:
    query = _query(engine, request, "search", request.user_id)
    query.embedding = query.state.embed(request.q)
    return _answer(query)


def similar_users(engine: Engine, user_id: str, request: UsersQuery) -> Json:
    state = engine.live.state
    with state.lock:
        found = neighbours.similar_users(state, state.users.find(user_id), request.m)
    users = zip(found.numbers.tolist(), found.scores.tolist(), strict=True)
    return {
        "users": [{"user_id": state.users.ids[user], "score": score} for user, score in users],
        "model_version": state.models.recommender_version,
    }


def _query(engine: Engine, request: ListQuery, source: str, user_id: str | None) -> Query:
    """A request takes the state once, so that it sees one version."""
    cursor = Cursor.decode(request.cursor) if request.cursor else None
    if cursor and cursor.revision > engine.live.state.position.revision:
        engine.live.catch_up()
    return Query(engine.live.state, request, source, user_id, cursor)


def _answer(query: Query) -> Json:
    with query.state.lock:
        result = make_list(query)
    return {
        "items": entries(query, result.page, result.ranking),
        "source": result.source,
        "model_version": query.state.models.recommender_version,
        "next_cursor": result.next_cursor,
    }


def _supplied(state: State, events: Sequence[str | HistoryEvent]) -> History:
    """A history sent with a request. Items that are not in the catalogue are ignored."""
    items = state.items
    if HistoryEvent not in map(type, events):
        with state.lock:
            numbers = items.ids.numbers(dict.fromkeys(events))  # type: ignore[arg-type]
            return state.fold(state.liking(numbers[(numbers >= 0) & items.present[numbers]]))
    full = (HistoryEvent(item_id=event) if isinstance(event, str) else event for event in events)
    latest = {(event.item_id, event.kind or "like"): event for event in full}
    with state.lock:
        said = [(items.ids.number(id_), kind, e.rating, e.weight, None) for (id_, kind), e in latest.items()]
        said = [row for row in said if row[0] >= 0 and items.present[row[0]]]
    return state.fold(state.supplied(list(map(SuppliedEvent._make, said))))
