"""What completes a basket. An item's own list is that of a basket that holds only it."""

import numpy as np

from lacuna.models.recommender import ranker
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan
from lacuna.serving.pipeline.shortlist import Shortlist
from lacuna.serving.pipeline.sources import personal


def rank(query: Query) -> Shortlist | None:
    basket = query.basket if query.subject < 0 else np.array([query.subject], np.int32)
    if not (len(basket) and query.state.models.recommender):
        return None

    def first_stage() -> Scan:
        return personal.scan(query, basket, np.ones(len(basket), np.float32)) or personal.by_bias(query)

    return Shortlist("together", query, ranker.Query("basket", query.events, basket), first_stage)
