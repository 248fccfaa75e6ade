"""Each source ranks a query's eligible items, or gives None if it knows nothing of the subject."""

from collections.abc import Callable

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna.serving.pipeline.sources import personal, popular, search, similar

SOURCES: dict[str, Callable[[Query], Ranking | None]] = {
    "personal": personal.rank,
    "popular": popular.rank,
    "similar": similar.rank,
    "search": search.rank,
}


def rank(query: Query) -> Ranking:
    return SOURCES[query.source](query) or popular.rank(query)
