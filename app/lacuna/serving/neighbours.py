"""Lists of users."""

import numpy as np

from lacuna.models.arrays import unit_rows
from lacuna.models.retrieval.index import INELIGIBLE, Ranked
from lacuna.serving.state.current import State
from lacuna_client.errors import NotTrained


def similar_users(state: State, user: int, m: int) -> Ranked:
    """By the cosine of user vectors. A user whose items the model cannot place has no neighbours."""
    if not state.models.recommender:
        raise NotTrained("recommender")
    index = state.users.by_taste
    offsets = np.where(index.norms > 0, np.float32(0), INELIGIBLE)
    offsets[user] = INELIGIBLE
    return index.by_cosine().top(unit_rows(index.rows[user]), offsets, m if index.norms[user] else 0)
