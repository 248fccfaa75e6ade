"""Items like one item, by the cosine of factors, which hold both what an item says and who likes it."""

from lacuna.models.arrays import unit_rows
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan
from lacuna.serving.pipeline.sources.personal import leaning


def rank(query: Query) -> Scan | None:
    index = query.state.vectors.by_factors
    if query.subject < 0 or not index.norms[query.subject]:
        return None
    vector = leaning(query, index, unit_rows(index.rows[query.subject]))
    return Scan.by_cosine("similar", query, index, vector)
