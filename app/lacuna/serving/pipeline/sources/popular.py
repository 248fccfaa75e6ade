"""What most users like: of late, or ever."""

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan


def trending(query: Query) -> Scan:
    return Scan.by_count("trending", query, query.trends.scores(len(query.allowed)))


def ever(query: Query) -> Scan:
    return Scan.by_count("popular", query, query.state.vectors.popularity)


def fallback(query: Query) -> Scan:
    """For a subject that nothing is known of: what is trending, where events are dated."""
    if not query.trends.now:
        return ever(query)
    return Scan.by_count("popular", query, query.trends.scores(len(query.allowed)))
