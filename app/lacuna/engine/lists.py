"""Every list that Lacuna answers. Each turns its request into a query, and all take one pipeline."""

from collections.abc import Iterable, Sequence
from itertools import compress

import orjson

from lacuna.engine import Engine
from lacuna.measuring.arms import Arm
from lacuna.models.arrays import Numbers
from lacuna.models.retrieval.ranked import Ranked
from lacuna.rules import scenarios
from lacuna.serving import neighbours
from lacuna.serving.pipeline import paging
from lacuna.serving.pipeline.cursors import Cursor
from lacuna.serving.pipeline.entries import Json, entries, unknown_entries
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.run import make_list
from lacuna.serving.pipeline.sources.search import embed_search
from lacuna.serving.state.current import State, SuppliedEvent
from lacuna_client import limits
from lacuna_client.errors import NoSuch, TooLarge
from lacuna_client.types.lists import (
    MOST_USERS,
    AudienceQuery,
    HistoryEvent,
    LeaningQuery,
    ListOptions,
    ListQuery,
    RecommendQuery,
    SearchQuery,
    UsersQuery,
)

# Of one request for many users, so that it takes a second or so.
MOST_EVENTS = 2_000_000
MOST_BYTES = 32 * 2**20  # of titles and attributes
MOST_WITH = {  # users and entries, with an option that is dear
    "explain": (200, 5_000),
    "explore": (400, 30_000),
    "diversity": (MOST_USERS, 30_000),
    "max_per": (MOST_USERS, 30_000),
}


class CountedQuery(Query):
    arm: Arm


def recommend_to_user(engine: Engine, user_id: str, request: ListQuery) -> Json:
    return _answer(engine, query_of(engine, request, "personal", user_id))


def again(engine: Engine, user_id: str, request: ListQuery) -> Json:
    return _answer(engine, query_of(engine, request, "again", user_id))


def trending(engine: Engine, request: LeaningQuery) -> Json:
    return _answer(engine, query_of(engine, request, "trending", request.user_id))


def similar_items(engine: Engine, item_id: str, request: LeaningQuery) -> Json:
    return _about(engine, item_id, request, "similar")


def together(engine: Engine, item_id: str, request: LeaningQuery) -> Json:
    return _about(engine, item_id, request, "together")


def search(engine: Engine, request: SearchQuery) -> Json:
    if request.seen_kinds and "keep_seen" not in request.model_fields_set:
        request = request.model_copy(update={"keep_seen": False})
    query = query_of(engine, request, "search", request.user_id)
    query.embedding = embed_search(query.state, request.q)
    return _answer(engine, query)


def recommend(engine: Engine, request: RecommendQuery) -> Json:
    if request.keep_candidates:
        request = request.model_copy(update={"m": len(request.candidates or ()) or 1, "keep_seen": True})
    query = query_of(engine, request, "together" if request.basket else "personal", request.user_id)
    state, options = query.state, query.options
    if options.m > limits.LIST_LENGTH and (options.explain or options.diversity):
        raise TooLarge(f"With explain or diversity, keep_candidates takes {limits.LIST_LENGTH:,} candidates.")
    if request.text:
        query.embedding = state.embed(request.text)
    if request.history:
        query.supplied = _supplied(state, request.history, alone=query.user < 0 and not request.user_ids)
    if request.basket:
        query.basket = _numbers(state, request.basket)
    if request.candidates is not None:
        query.candidates = _numbers(state, request.candidates)
    if request.user_ids is not None:
        return {"lists": _for_each(engine, query, request.user_ids)}
    return _answer(engine, query)


def similar_users(engine: Engine, user_id: str, request: UsersQuery) -> Json:
    state = engine.live.state
    return _users(state, neighbours.similar_users(state, user_id, request.m))


def audience(engine: Engine, item_id: str, request: AudienceQuery) -> Json:
    state = engine.live.state
    return _users(state, neighbours.audience(state, item_id, request.m, request.keep_seen))


def query_of(
    engine: Engine, request: ListQuery, source: str, user_id: str | None, state: State | None = None
) -> CountedQuery:
    """A request takes the state once, so that it sees one version."""
    cursor = Cursor.decode(request.cursor) if request.cursor else None
    if cursor and cursor.revision > engine.live.state.position.revision:
        engine.live.catch_up()
    scenario = _scenario(engine, request.scenario) if request.scenario else None
    arm = engine.meter.arm(engine.live.definitions, request.scenario, None if request.preview else user_id)
    if scenario and arm.overrides:
        scenario = scenario.model_copy(update=arm.overrides)
    query = CountedQuery(state or engine.live.state, request, source, user_id, scenario)
    query.cursor, query.arm = cursor, arm
    if not request.preview:
        query.trials = engine.meter.trials
    return query


def _scenario(engine: Engine, name: str) -> ListOptions:
    if (scenario := engine.live.definitions.parsed(scenarios.KIND, ListOptions).get(name)) is None:
        raise NoSuch(scenarios.KIND, name)
    return scenario


def _about(engine: Engine, item_id: str, request: LeaningQuery, source: str) -> Json:
    query = query_of(engine, request, source, request.user_id)
    query.subject = query.state.items.find(item_id)
    return _answer(engine, query)


def _answer(engine: Engine, query: CountedQuery) -> Json:
    answer = _uncounted(query)
    if not query.request.preview:
        answer["recommendation_id"] = engine.meter.record(query.arm, query.user_id)
    return answer


def _uncounted(query: CountedQuery) -> Json:
    with query.state.lock:
        page, ranking, more = make_list(query)
        cursor = paging.next_cursor(query, page.numbers, ranking) if more else None
    return {
        "items": entries(query, page, ranking) + ([] if more else unknown_entries(query, page)),
        "source": ranking.source if ranking else "personal",
        "model_version": query.state.models.recommender_version,
        "next_cursor": cursor,
        "recommendation_id": "",
        "variant": query.arm.variant,
    }


def _for_each(engine: Engine, shared: Query, user_ids: Sequence[str]) -> list[Json]:
    """Lists are counted once all are made, since a caller who is refused will ask again."""
    for option, (users, in_all) in MOST_WITH.items():
        most = min(users, max(in_all // shared.options.m, 1))
        if getattr(shared.options, option) and len(user_ids) > most:
            raise TooLarge(f"With {option} and this m, ask for at most {most} users at a time.")
    lists, arms, events, size = [], [], 0, 0
    for user_id in user_ids:
        query = query_of(engine, shared.request, shared.route, user_id, shared.state)
        query.supplied, query.basket = shared.supplied, shared.basket
        query.embedding, query.candidates = shared.embedding, shared.candidates
        lists.append({"user_id": user_id, **_uncounted(query)})
        arms.append(query.arm)
        events += len(query.excluded) + len(query.supplied) + len(query.history.items)
        size += len(orjson.dumps(lists[-1]))
        if lists[1:] and (events > MOST_EVENTS or size > MOST_BYTES):
            raise TooLarge(
                f"These histories or lists are too long. Ask for {len(lists) - 1} users at a time."
            )
    if not shared.request.preview:
        for answer, arm in zip(lists, arms, strict=True):
            answer["recommendation_id"] = engine.meter.record(arm, answer["user_id"])
    return lists


def _users(state: State, found: Ranked) -> Json:
    users = zip(found.numbers.tolist(), found.scores.tolist(), strict=True)
    return {
        "users": [{"user_id": state.users.ids[user], "score": score} for user, score in users],
        "model_version": state.models.recommender_version,
    }


def _numbers(state: State, item_ids: Iterable[str]) -> Numbers:
    """Ids that are not in the catalogue are ignored."""
    with state.lock:
        numbers = state.items.ids.numbers(item_ids)
        return numbers.compress((numbers >= 0) & state.items.present[numbers])


def _supplied(
    state: State, history: Sequence[str | HistoryEvent], alone: bool
) -> list[SuppliedEvent] | Numbers:
    """`alone` says that no stored events come before these."""
    if alone and HistoryEvent not in map(type, history):
        return _numbers(state, history)  # type: ignore[arg-type]
    events = [HistoryEvent.model_construct(item_id=e) if isinstance(e, str) else e for e in history]
    with state.lock:
        numbers = state.items.ids.numbers(event.item_id for event in events)
        known = (numbers >= 0) & state.items.present[numbers]
    return [
        SuppliedEvent(number, e.kind or "like", e.rating, e.weight, e.seconds)
        for number, e in compress(zip(numbers.tolist(), events, strict=True), known)
    ]
