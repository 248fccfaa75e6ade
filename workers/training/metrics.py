"""How well a model ranks a split's hidden likes. The lists come from the ranking that serves requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from app.models.data import Floats, Numbers, fingerprints
from app.models.ranking import Index, Mask, taste_offsets
from app.models.recommender import Recommender
from workers.training.splits import Split

Figures = NDArray[np.float64]  # one per user
Lister = Callable[[Numbers, Floats], Numbers]  # from a history and its strengths to a list


@dataclass(frozen=True)
class Lists:
    """One list for each user who has hidden likes."""

    hits: Mask  # (users, depth)
    likes: NDArray[np.integer]  # (users,), hidden
    best_ranks: Numbers  # (candidates,): each one's best place on any list, from 0; depth for none

    def recall(self, m: int) -> Figures:
        found: Figures = self.hits[:, :m].sum(axis=1) / self.likes
        return found

    def ndcg(self, m: int) -> Figures:
        discounts = 1 / np.log2(np.arange(m) + 2)
        gain: Figures = self.hits[:, :m] @ discounts / np.cumsum(discounts)[np.minimum(self.likes, m) - 1]
        return gain

    def average_precision(self, m: int) -> Figures:
        hits = self.hits[:, :m]
        precision: Figures = (hits.cumsum(axis=1) * hits) @ (1 / np.arange(1, m + 1)) / self.likes
        return precision

    def coverage(self, m: int) -> float:
        """The share of the candidates that are in someone's first m."""
        return float(np.mean(self.best_ranks < m))

    def summary(self, cutoffs: Sequence[int]) -> dict[str, float]:
        depth = self.hits.shape[1]
        return {
            "ndcg@10": float(self.ndcg(10).mean()),
            **{f"recall@{m}": float(self.recall(m).mean()) for m in cutoffs},
            f"map@{depth}": float(self.average_precision(depth).mean()),
            "coverage@10": self.coverage(10),
        }


def model_lists(model: Recommender, split: Split, depth: int, report: Callable[[], None] = lambda: None) -> Lists:
    index = Index.of(model.factors, fingerprints(model.items))

    def lister(history: Numbers, strengths: Floats) -> Numbers:
        taste = model.taste(model.factors[history], strengths)
        offsets = taste_offsets(taste, history, model.bias, model.links, split.candidates, history)
        return index.top(taste.vector, offsets, depth).numbers

    return _lists(lister, split, depth, report)


def popular_lists(split: Split, depth: int) -> Lists:
    order = np.lexsort((fingerprints(split.train.items), -count_likes(split.train.strengths)))
    order = order[split.candidates[order]]

    def lister(history: Numbers, strengths: Floats) -> Numbers:
        head = order[: depth + len(history)]
        return head[~np.isin(head, history)][:depth].astype(np.int32)

    return _lists(lister, split, depth, lambda: None)


def count_likes(strengths: csr_array) -> Floats:
    return np.bincount(strengths.indices[strengths.data > 0], minlength=strengths.shape[1]).astype(np.float32)


def _lists(lister: Lister, split: Split, depth: int, report: Callable[[], None]) -> Lists:
    train, test, users = split.train.strengths, split.test, split.users
    hits = np.zeros((len(users), depth), bool)
    best_ranks, wanted = np.full(train.shape[1], depth, np.int32), np.zeros(train.shape[1], bool)
    for row, user in enumerate(users):
        if row % 1000 == 0:
            report()
        seen = slice(*train.indptr[user : user + 2])
        items = lister(train.indices[seen].astype(np.int32), train.data[seen])
        hidden = test.indices[slice(*test.indptr[user : user + 2])]
        wanted[hidden] = True
        hits[row, : len(items)] = wanted[items]
        wanted[hidden] = False
        best_ranks[items] = np.minimum(best_ranks[items], np.arange(len(items)))
    return Lists(hits, np.diff(test.indptr)[users], best_ranks[split.candidates])
