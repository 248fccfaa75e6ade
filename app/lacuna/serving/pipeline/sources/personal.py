"""What one user will take next."""

import numpy as np

from lacuna.models.arrays import NO_WEIGHTS, Floats, Numbers, unit_rows
from lacuna.models.recommender import ranker
from lacuna.models.recommender.model import UserQuery
from lacuna.models.retrieval.index import Index
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking, Scan
from lacuna.serving.pipeline.shortlist import Shortlist

TEXT = np.iinfo(np.int32).max  # in a history, the number of a supplied text
PERSONAL_SHARE = np.float32(0.25)
ODDS_SCALE = 8.0  # of the first stage's scores


def rank(query: Query) -> Ranking | None:
    """The ranker knows nothing of a request's text, so a list for one has a single stage."""
    if query.embedding is not None or not query.state.vectors.ranks_next:
        return first_stage(query, query.embedding)
    if not (query.events.size and query.events.strengths.max() > 0):
        return None
    task = ranker.Query("next", query.events)
    return Shortlist("personal", query, task, lambda: first_stage(query) or by_bias(query))


def first_stage(query: Query, text: Floats | None = None) -> Scan | None:
    return scan(query, query.history.items, query.history.strengths, text)


def scan(query: Query, numbers: Numbers, strengths: Floats, text: Floats | None = None) -> Scan | None:
    """The paper's u·v with the model's added terms. A text's embedding counts as one more liked item."""
    model, vectors = query.state.models.recommender, query.state.vectors
    if not model:
        return None
    factors = vectors.by_factors.rows.take(numbers, axis=0)
    if text is not None:
        factors = np.concatenate([factors, model.place(text[None])[0]])
        numbers, strengths = np.append(numbers, np.int32(TEXT)), np.append(strengths, np.float32(1))
    if not len(strengths) or strengths.max() <= 0:
        return None
    user = model.user_query(factors, strengths)
    if not np.count_nonzero(user.vector):
        return None
    return Scan("personal", query, vectors.by_factors, user, ODDS_SCALE, numbers, model.links)


def by_bias(query: Query) -> Scan:
    """The first stage's order for a history that it cannot place."""
    index = query.state.vectors.by_factors
    user = UserQuery(np.zeros(index.rows.shape[1], np.float32), NO_WEIGHTS, NO_WEIGHTS, 1.0)
    return Scan("personal", query, index, user, ODDS_SCALE)


def leaning(query: Query, index: Index, vector: Floats) -> Floats:
    """A unit vector, plus a share of the direction of the user's history in the same space."""
    if own := first_stage(query):
        return vector + PERSONAL_SHARE * unit_rows(own.user.weights @ index.rows[own.history])
    return vector
