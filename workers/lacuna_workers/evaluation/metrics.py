"""How well a model ranks a split's hidden likes. The lists come from the ranking that serves requests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Mask, Numbers, fingerprints
from lacuna.models.recommender.model import Recommender
from lacuna.models.retrieval.index import Index, taste_offsets
from lacuna_workers.evaluation.splits import Split

Figures = NDArray[np.float64]  # one per user


@dataclass(frozen=True)
class Lists:
    """One list for each user who has hidden likes."""

    hits: Mask  # (users, depth)
    likes: NDArray[np.integer]  # (users,), hidden
    best_ranks: Numbers  # (candidates,): each one's best place on any list, from 0; depth for none

    @classmethod
    def of(cls, lists: Iterable[Numbers], split: Split, depth: int) -> Self:
        """`lists` holds the items shown to each of `split.users`, best first."""
        test, users = split.test, split.users
        hits = np.zeros((len(users), depth), bool)
        best_ranks, wanted = np.full(test.shape[1], depth, np.int32), np.zeros(test.shape[1], bool)
        for row, user, items in zip(hits, users, lists, strict=True):
            hidden = test.indices[test.indptr[user] : test.indptr[user + 1]]
            wanted[hidden] = True
            row[: len(items)] = wanted[items]
            wanted[hidden] = False
            best_ranks[items] = np.minimum(best_ranks[items], np.arange(len(items)))
        return cls(hits, np.diff(test.indptr)[users], best_ranks[split.candidates])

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


def model_lists(model: Recommender, split: Split, depth: int) -> Lists:
    index = Index.of(model.factors, fingerprints(model.items))

    def best(history: Numbers, strengths: Floats) -> Numbers:
        taste = model.taste(model.factors[history], strengths)
        offsets = taste_offsets(taste, history, model.bias, model.links, split.candidates, history)
        return index.top(taste.vector, offsets, depth).numbers

    return Lists.of(starmap(best, _histories(split)), split, depth)


def popular_lists(split: Split, depth: int) -> Lists:
    order = np.lexsort((fingerprints(split.train.items), -count_likes(split.train.strengths)))
    popular = order[split.candidates[order]].astype(np.int32)
    heads = ((popular[: depth + len(history)], history) for history, _ in _histories(split))
    return Lists.of((head[~np.isin(head, history)][:depth] for head, history in heads), split, depth)


def count_likes(strengths: csr_array) -> Floats:
    return np.bincount(strengths.indices[strengths.data > 0], minlength=strengths.shape[1]).astype(np.float32)


def _histories(split: Split) -> Iterator[tuple[Numbers, Floats]]:
    train = split.train.strengths
    for user in split.users:
        seen = slice(*train.indptr[user : user + 2])
        yield train.indices[seen].astype(np.int32), train.data[seen]
