"""Items whose text means what the words mean."""

from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan
from lacuna.serving.pipeline.sources.personal import leaning


def rank(query: Query) -> Scan | None:
    if query.embedding is None:
        return None
    index = query.state.vectors.by_meaning
    return Scan.by_cosine("search", query, index, leaning(query, index, query.embedding))
