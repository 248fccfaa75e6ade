"""Users' best items, ranked when the snapshot is made. One answers only where it decides the result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lacuna.cores import CORES
from lacuna.models.artifact import Artifact
from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline import filters
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.sources import personal
from lacuna.serving.state.current import State
from lacuna_client.types.lists import ListQuery

LENGTH = 32
WORK = 1e11  # users × items × factors: a few seconds
MOST_MOVED = 200  # past so many new or moved items, scoring afresh is quicker than mending a list

# Any other option, such as one added later, takes the whole pipeline.
_SERVED = {
    "m",
    "tag",
    "all_tags",
    "not_tag",
    "filter",
    "params",
    "attributes",
    "scenario",
    "preview",
    "user_id",
    "user_ids",
}


def compute(state: State) -> Artifact:
    """The lists of as many users as the budget allows, the most active first."""
    lengths, factors, options = np.diff(state.users.starts), state.vectors.by_factors.rows, ListQuery()
    one_stage = factors.size and not state.vectors.ranks_next  # a second stage follows the traffic
    chosen = np.argsort(-lengths)[: int(WORK / factors.size) if one_stage else 0]
    rows = np.full(len(lengths), -1, np.int32)
    numbers = np.zeros((len(chosen), LENGTH), np.int32)
    scores = np.zeros(numbers.shape, np.float32)

    def fill(first: int) -> None:
        for row in range(first, len(chosen), CORES):
            query = Query(state, options, "personal", state.users.ids[chosen[row]])
            filters.apply(query)
            ranking = personal.first_stage(query)
            if ranking and len((best := ranking.top(LENGTH)).numbers) == LENGTH:
                rows[chosen[row]], numbers[row], scores[row] = row, *best

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fill, range(CORES)))
    return Artifact(arrays={"rows": rows, "numbers": numbers, "scores": scores})


def page(query: Query) -> Ranked | None:
    """The first page, if a stored list is enough to know it exactly. Another page then follows it."""
    state, user, m = query.state, query.user, query.options.m
    if query.source != "personal" or user < 0 or user in state.users.changed or query.boost:
        return None
    arrays, moved = state.snapshot.arrays, state.vectors.moved
    if not query.options.model_fields_set <= _SERVED or (row := arrays["stored_lists/rows"].item(user)) < 0:
        return None
    numbers, scores = arrays["stored_lists/numbers"][row], arrays["stored_lists/scores"][row]
    kept = query.allowed[numbers]
    if np.count_nonzero(kept) <= m or len(moved) > MOST_MOVED:
        return None
    if not moved:
        best = kept.nonzero()[0][:m]
        return Ranked(numbers.take(best), scores.take(best))
    if not moved.isdisjoint(query.history.items.tolist()) or not (ranking := personal.first_stage(query)):
        return None
    # Any item that has not moved and is not on the stored list scores no more than the last that is.
    mended = ranking.top(m, within=query.among([*numbers.tolist(), *moved]))
    return mended if mended.scores[-1] > scores[-1] else None
