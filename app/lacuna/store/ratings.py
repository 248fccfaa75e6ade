"""The tables as the imputer's data."""

import numpy as np
from scipy.sparse import csr_array
from sqlalchemy import Connection

from lacuna.models.events import GUEST, by_pair, pairs_of
from lacuna.models.feedback import FeedbackWeights
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.terms import terms_of
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna.store.database import Database
from lacuna.store.datasets import configured_weights, read_events, read_items
from lacuna_client.errors import Invalid


def load_ratings(db: Database) -> Ratings:
    with db.read() as connection:
        return read_ratings(connection, configured_weights(db.settings))


def read_ratings(connection: Connection, weights: FeedbackWeights) -> Ratings:
    catalogue = read_items(connection)
    user_ids, log, weights = read_events(connection, [item.item_id for item in catalogue], weights)
    rated = np.flatnonzero(~np.isnan(log.ratings) & (log.users != GUEST))
    if weights.scale is None or not len(rated):
        raise Invalid("There are no ratings to train on. Import feedback with a rating column first.")
    rated = rated[by_pair(log.users[rated], log.items[rated])]
    users, items, timestamps = log.users[rated], log.items[rated], log.timestamps[rated]
    raters, rated_items = np.flatnonzero(np.bincount(users)), np.flatnonzero(np.bincount(items))

    def matrix(values: np.ndarray, users: np.ndarray, items: np.ndarray) -> csr_array:
        starts = users.searchsorted(np.arange(len(user_ids) + 1, dtype=np.int32)).astype(np.int32)
        whole = csr_array((values, items, starts), (len(user_ids), len(catalogue)))
        return whole[raters][:, rated_items]  # rising numbers keep the entries' order

    unrated = None
    if len(rated) < log.size:
        pairs = pairs_of(log)
        met = np.isnan(pairs.ratings) & (pairs.strengths > 0)
        unrated = matrix(np.ones(met.sum(), np.float32), pairs.users[met], pairs.items[met])
    kept = [catalogue[number] for number in rated_items]
    terms = [terms_of(item.title, item.description, item.tags) for item in kept]
    return Ratings(
        Vocabulary.of(user_ids[number] for number in raters),
        Vocabulary.of(item.item_id for item in kept),
        matrix(log.ratings[rated].clip(*weights.scale), users, items),
        weights.scale,
        None if np.isnan(timestamps).all() else timestamps,
        Strings.of(terms) if any(terms) else None,
        unrated if unrated is not None and unrated.nnz else None,
    )
