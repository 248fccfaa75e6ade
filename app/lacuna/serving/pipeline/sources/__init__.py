"""Each source ranks a query's eligible items, or gives None if it knows nothing of the subject."""

from collections.abc import Callable

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna.serving.pipeline.sources import again, personal, popular, search, similar, together

SOURCES: dict[str, Callable[[Query], Ranking | None]] = {
    "personal": personal.rank,
    "together": together.rank,
    "again": again.rank,
    "trending": popular.trending,
    "popular": popular.ever,
    "similar": similar.rank,
    "search": search.rank,
}


def rank(query: Query) -> Ranking:
    return SOURCES[query.source](query) or popular.fallback(query)
