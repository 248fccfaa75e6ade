"""What most users like."""

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan


def rank(query: Query) -> Scan:
    counts = query.state.vectors.popularity if query.popularity is None else query.popularity
    return Scan.by_count("popular", query, counts)
