"""The plain methods that a recommender has to beat."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import NO_ITEMS, Floats, Numbers, fingerprints
from lacuna.models.recommender.model import Recommender, link_weights
from lacuna.models.recommender.trends import Trends
from lacuna_client.types.evaluation import Figures
from lacuna_workers.evaluation.metrics import Lists, model_lists
from lacuna_workers.evaluation.splits import Split

RECENT, OWN = "recently popular", "own purchases"


class Scored(NamedTuple):
    """A user's scores of a few items. All others score zero."""

    items: Numbers  # rising
    scores: Floats


def beside_baselines(
    model: Recommender,
    split: Split,
    cutoffs: Sequence[int],
    ease: csr_array | None = None,
    trends: Trends | None = None,
) -> Figures:
    """Items that are new to a user are ranked among all such. Repeats are ranked among the user's own."""
    train, depth = split.train, max(10, *cutoffs)
    trends = trends or Trends.of(train.log, len(train.items))

    def lists(split: Split, depth: int) -> dict[str, Lists]:
        found = {"model": model_lists(model, split, depth, trends), "popular": popular_lists(split, depth)}
        if trends.now:
            found[RECENT] = _recent_lists(split, depth, trends)
        if split.again:
            found[OWN] = _own_lists(split, depth, trends)
        if ease is not None:
            found["EASE"] = _lists(split, depth, train.likes, lambda user: linked(user, ease))
        return found

    def linked(user: int, links: csr_array) -> Scored:
        history, strengths = train.history(user)
        scores = (csr_array(link_weights(strengths)[None]) @ links[history]).sorted_indices()
        return Scored(scores.indices, scores.data)

    figures: Figures = {}
    if split.test.nnz:
        figures = {method: found.figures(cutoffs) for method, found in lists(split, depth).items()}
    if split.repeats.nnz:
        for method, found in lists(split.of_repeats(), 10).items():
            own = found.figures([10])
            figures.setdefault(method, {}).update({f"repeat {m}": own[m] for m in ("ndcg@10", "recall@10")})
    return figures


def plain_lists(split: Split, depth: int, trends: Trends) -> Lists:
    """Those of the baseline that suits the split."""
    if split.again:
        return _own_lists(split, depth, trends)
    return _recent_lists(split, depth, trends) if split.in_time else popular_lists(split, depth)


def popular_lists(split: Split, depth: int) -> Lists:
    return _lists(split, depth, split.train.likes)


def _trending(split: Split, trends: Trends) -> Floats:
    return trends.scores_of(np.arange(len(split.train.items), dtype=np.int32))


def _recent_lists(split: Split, depth: int, trends: Trends) -> Lists:
    return _lists(split, depth, _trending(split, trends))


def _own_lists(split: Split, depth: int, trends: Trends) -> Lists:
    def times_taken(user: int) -> Scored:
        events = split.train.events(user)
        items, counts = np.unique(events.items[events.strengths > 0], return_counts=True)
        return Scored(items, counts.astype(np.float32))

    return _lists(split, depth, _trending(split, trends), times_taken)


def _lists(
    split: Split, depth: int, popularity: Floats, personal: Callable[[int], Scored] | None = None
) -> Lists:
    """By a user's own scores where there are any, then by popularity."""
    order = np.lexsort((fingerprints(split.train.items), -popularity)).astype(np.int32)
    places, order = np.argsort(order), order[split.candidates[order]]

    def best(user: int) -> Numbers:
        history = split.train.history(user)[0]
        scored, scores = personal(user) if personal else Scored(NO_ITEMS, popularity[:0])
        if split.again:
            items = history
        else:
            items = np.union1d(order[: depth + len(history)], scored[(scores > 0) & split.candidates[scored]])
            items = items[~np.isin(items, history)]
        own = np.append(scores, 0)[scored.searchsorted(items)] * np.isin(items, scored)
        return items[np.lexsort((places[items], -own))[:depth]]

    return Lists.of(map(best, split.users), split, depth)
