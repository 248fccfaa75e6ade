"""A user's own items, those due first."""

from copy import copy

import numpy as np

from lacuna.models.recommender import ranker
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking, Scan
from lacuna.serving.pipeline.shortlist import Shortlist
from lacuna.serving.pipeline.sources import personal


def rank(query: Query) -> Ranking:
    state, history, query = query.state, query.history, copy(query)  # a pin need not be the user's own
    query.allowed = query.allowed & state.items.among(history.likes())
    if state.models.recommender:
        return Shortlist("again", query, ranker.Query("again", query.events), lambda: personal.by_bias(query))
    strengths = np.zeros(len(query.allowed), np.float32)
    strengths[history.items] = history.strengths
    return Scan.by_count("again", query, strengths)
