"""Lists of users. Both start from the index of user vectors."""

import numpy as np

from lacuna.models.arrays import NO_ITEMS, unit_rows
from lacuna.models.recommender import ranker
from lacuna.models.retrieval.offsets import Offsets
from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.state.current import State
from lacuna_client.errors import NotTrained

RESCORED = 200  # users beyond those asked for, whom the ranker looks at too


def similar_users(state: State, user_id: str, m: int) -> Ranked:
    """By the cosine of user vectors. A user whose items the model cannot place has no neighbours."""
    _solve(state)
    with state.lock:
        user, index = state.users.find(user_id), state.users.by_vector.by_cosine
        vector, own = unit_rows(index.rows[user]), np.array([user], np.int32)
        return index.top(vector, Offsets(), state.users.placed, own, m if index.norms[user] else 0)


def audience(state: State, item_id: str, m: int, keep_seen: bool) -> Ranked:
    """The users who are likeliest to take the item next."""
    _solve(state)
    vectors, users = state.vectors, state.users
    with state.lock:
        item = state.items.find(item_id)
        holders = NO_ITEMS if keep_seen else np.fromiter(users.logs.holders([item]), np.int32)
        found = users.by_vector.top(
            vectors.by_factors.rows[item], Offsets(), users.placed, holders, m + RESCORED
        )
    if not vectors.ranks_next:
        return found.first(m)

    def score(user: int) -> float:
        with state.lock:
            task = ranker.Query("next", state.users.events(user))
            return vectors.ranker.score(task, vectors.live(state.trends), np.array([item], np.int32)).item()

    scores = np.fromiter(map(score, found.numbers.tolist()), np.float32)
    return Ranked(found.numbers, scores).take(np.argsort(-scores, kind="stable")).first(m)


def _solve(state: State) -> None:
    if not state.models.recommender:
        raise NotTrained("recommender")
    state.solve_users()
