"""The stages of one list, in order."""

from typing import NamedTuple

from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline import filters, paging, rules, sources, stored_lists
from lacuna.serving.pipeline.cursors import START
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking


class Result(NamedTuple):
    page: Ranked
    ranking: Ranking | None  # None for a stored list
    more: bool  # whether another page follows


def make_list(query: Query) -> Result:
    """Hold the state's lock, unless nothing can change the state."""
    progress = paging.resume(query, query.cursor) if query.cursor else START
    filters.apply(query)
    if page := stored_lists.page(query):
        return Result(page, None, True)
    ranking = sources.rank(query)
    page, more = rules.place(query, ranking, progress)
    return Result(page, ranking, more)
