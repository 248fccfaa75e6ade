"""What one user will take next."""

import numpy as np

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.retrieval.index import Index
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan

TEXT = np.iinfo(np.int32).max  # in a history, the number of a supplied text
PERSONAL_SHARE = np.float32(0.25)
ODDS_SCALE = 8.0


def rank(query: Query) -> Scan | None:
    return first_stage(query, query.embedding)


def first_stage(query: Query, text: Floats | None = None) -> Scan | None:
    """The paper's u·v with the model's added terms. A text's embedding counts as one more liked item."""
    model, vectors = query.state.models.recommender, query.state.vectors
    if not model:
        return None
    numbers, strengths = query.history.items, query.history.strengths
    factors = vectors.by_factors.rows.take(numbers, axis=0)
    if text is not None:
        factors = np.concatenate([factors, model.place(text[None])[0]])
        numbers, strengths = np.append(numbers, np.int32(TEXT)), np.append(strengths, np.float32(1))
    if not len(strengths) or strengths.max() <= 0:
        return None
    user = model.taste(factors, strengths)
    if not np.count_nonzero(user.vector):
        return None
    return Scan("personal", query, vectors.by_factors, user, vectors.bias, ODDS_SCALE, numbers, model.links)


def leaning(query: Query, index: Index, vector: Floats) -> Floats:
    """A unit vector, plus a share of the direction of the user's history in the same space."""
    if own := first_stage(query):
        return vector + PERSONAL_SHARE * unit_rows(own.user.weights @ index.rows[own.history])
    return vector
