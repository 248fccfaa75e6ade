"""The tables as the imputer's data."""

import numpy as np
from sqlalchemy import Connection, select

from lacuna.models.feedback import FeedbackWeights, Pairs, Rows
from lacuna.models.imputer.data import Ratings
from lacuna.models.vocabulary import Vocabulary
from lacuna.store.database import Database
from lacuna.store.datasets import configured_weights, read_feedback
from lacuna.store.schema import items
from lacuna_client.errors import Invalid


def load_ratings(db: Database) -> Ratings:
    with db.read() as connection:
        return read_ratings(connection, configured_weights(db.settings))


def read_ratings(connection: Connection, meaning: FeedbackWeights) -> Ratings:
    item_ids = list(connection.scalars(select(items.c.item_id).order_by(items.c.item_id)))
    user_ids, rows = read_feedback(connection, item_ids, meaning.kind_weights)
    rated = ~np.isnan(rows.ratings)
    scale = meaning.scale or rows.scale()
    if scale is None or not rated.any():
        raise Invalid("There are no ratings to train on. Import feedback with a rating column first.")
    pairs = Pairs.of(Rows._make(column[rated] for column in rows), scale)
    values = pairs.matrix(pairs.ratings.clip(*scale), (len(user_ids), len(item_ids)))
    raters, rated_items = np.flatnonzero(np.diff(values.indptr)), np.flatnonzero(np.bincount(pairs.items))
    return Ratings(
        Vocabulary.of(user_ids[number] for number in raters),
        Vocabulary.of(item_ids[number] for number in rated_items),
        values[raters][:, rated_items],
        scale,
    )
