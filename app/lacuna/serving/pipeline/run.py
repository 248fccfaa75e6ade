"""The stages of one list, in order."""

from typing import NamedTuple

from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline import filters, paging, rules, sources, stored_lists
from lacuna.serving.pipeline.cursors import START
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna_client.types.lists import Source


class Result(NamedTuple):
    page: Ranked
    source: Source
    next_cursor: str | None
    ranking: Ranking | None  # None for a stored list


def make_list(query: Query) -> Result:
    """Hold the state's lock, unless nothing can change the state."""
    state, cursor = query.state, query.cursor
    query.user = state.users.ids.number(query.user_id) if query.user_id else -1
    query.history = state.users.history(query.user)
    progress = paging.resume(query, cursor) if cursor else START
    stored = query.history
    if query.supplied:
        query.history = stored.updated(query.supplied.items, query.supplied, state.items.ties)
    filters.apply(query)

    ranking, more = None, True
    if not (page := stored_lists.page(query)):
        ranking = sources.rank(query)
        page, more = rules.place(query, ranking, progress)
    following = None
    if more:
        following = paging.advance(query, cursor or paging.first_cursor(query, stored), page.numbers, ranking)
    return Result(page, ranking.source if ranking else "personal", following, ranking)
