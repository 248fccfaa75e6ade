"""Lists of users. Both start from the index of user vectors."""

import numpy as np

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.recommender import ranker
from lacuna.models.retrieval.index import INELIGIBLE, Ranked
from lacuna.serving.state.current import State
from lacuna_client.errors import NotTrained

RESCORED = 200  # users beyond those asked for, whom the ranker looks at too


def similar_users(state: State, user_id: str, m: int) -> Ranked:
    """By the cosine of user vectors. A user whose items the model cannot place has no neighbours."""
    state.solve_tastes()
    with state.lock:
        user, index, offsets = state.users.find(user_id), state.users.by_taste, _placed(state)
        offsets[user] = INELIGIBLE
        return index.by_cosine().top(unit_rows(index.rows[user]), offsets, m if index.norms[user] else 0)


def audience(state: State, item_id: str, m: int, keep_seen: bool) -> Ranked:
    """The users who are likeliest to take the item next."""
    state.solve_tastes()
    vectors = state.vectors
    with state.lock:
        item, offsets = state.items.find(item_id), _placed(state)
        if not keep_seen:
            holders = np.fromiter(state.users.logs.holders([item]), np.int32)
            offsets[holders[holders >= 0]] = INELIGIBLE
        found = state.users.by_taste.top(vectors.by_factors.rows[item], offsets, m + RESCORED)
    if not vectors.ranks_next:
        return found.first(m)

    def score(user: int) -> float:
        with state.lock:
            task = ranker.Query("next", state.users.events(user))
            return vectors.ranker.score(task, vectors.live(state.trends), np.array([item], np.int32)).item()

    scores = np.fromiter(map(score, found.numbers.tolist()), np.float32)
    return Ranked(found.numbers, scores).take(np.argsort(-scores, kind="stable")).first(m)


def _placed(state: State) -> Floats:
    """Offsets that admit the users who have a vector."""
    if not state.models.recommender:
        raise NotTrained("recommender")
    return np.where(state.users.by_taste.norms > 0, np.float32(0), INELIGIBLE)
