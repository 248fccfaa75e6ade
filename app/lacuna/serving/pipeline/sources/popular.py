"""What most users like: of late, or ever."""

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Counts


def trending(query: Query) -> Counts:
    return Counts("trending", query, query.trends.scores_of, query.state.trending)


def ever(query: Query) -> Counts:
    return Counts("popular", query, query.state.vectors.popularity.take, query.state.popular)


def fallback(query: Query) -> Counts:
    """For a subject that nothing is known of: what is trending, where events are dated."""
    if not query.trends.now:
        return ever(query)
    return Counts("popular", query, query.trends.scores_of, query.state.trending)
