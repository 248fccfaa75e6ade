"""A user's own items, those due first."""

from copy import copy

from lacuna.models.recommender import ranker
from lacuna.models.retrieval.selection import both
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Counts, Ranking
from lacuna.serving.pipeline.shortlist import Shortlist
from lacuna.serving.pipeline.sources import personal


def rank(query: Query) -> Ranking:
    state, history, query = query.state, query.history, copy(query)  # a pin need not be the user's own
    query.allowed = both(query.allowed, query.among(history.likes()))
    if state.models.recommender:
        return Shortlist("again", query, ranker.Query("again", query.events), lambda: personal.by_bias(query))
    order = history.items.argsort()
    own, strengths = history.items[order], history.strengths[order]
    return Counts("again", query, lambda numbers: strengths[own.searchsorted(numbers)])
