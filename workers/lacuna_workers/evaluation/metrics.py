"""How well a model ranks a split's hidden likes. The lists come from the ranking that serves requests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import NO_ITEMS, Mask, Numbers, fingerprints
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import Live, Query, Ranker
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.index import Index
from lacuna_client.types.evaluation import Figure
from lacuna_workers.evaluation.splits import Split

PerUser = NDArray[np.float64]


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

    def recall(self, m: int) -> PerUser:
        found: PerUser = self.hits[:, :m].sum(axis=1) / self.likes
        return found

    def ndcg(self, m: int) -> PerUser:
        discounts = 1 / np.log2(np.arange(m) + 2)
        gain: PerUser = self.hits[:, :m] @ discounts / np.cumsum(discounts)[np.minimum(self.likes, m) - 1]
        return gain

    def average_precision(self, m: int) -> PerUser:
        hits = self.hits[:, :m]
        precision: PerUser = (hits.cumsum(axis=1) * hits) @ (1 / np.arange(1, m + 1)) / self.likes
        return precision

    def coverage(self, m: int) -> float:
        """The share of the candidates that are in someone's first m."""
        return float(np.mean(self.best_ranks < m))

    def figures(self, cutoffs: Sequence[int]) -> dict[str, Figure]:
        depth = self.hits.shape[1]
        return {
            "ndcg@10": mean_of(self.ndcg(10)),
            **{f"recall@{m}": mean_of(self.recall(m)) for m in cutoffs},
            f"map@{depth}": mean_of(self.average_precision(depth)),
            "coverage@10": Figure(mean=self.coverage(10)),
        }


def mean_of(values: PerUser) -> Figure:
    """With its 95% interval, by the normal approximation."""
    mean, error = values.mean(), 1.96 * values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 1
    return Figure(mean=mean, low=max(mean - error, 0), high=min(mean + error, 1))


def chance(split: Split, m: int) -> PerUser:
    """The nDCG@m that a list in random order is expected to have."""
    likes = np.diff(split.test.indptr)[split.users]
    eligible = np.maximum(split.candidates.sum() - np.diff(split.train.strengths.indptr)[split.users], likes)
    ideal = np.cumsum(1 / np.log2(np.arange(m) + 2))
    expected: PerUser = (
        likes / eligible * ideal[np.minimum(eligible, m) - 1] / ideal[np.minimum(likes, m) - 1]
    )
    return expected


def model_lists(model: Recommender, split: Split, depth: int, trends: Trends | None = None) -> Lists:
    """The ranker's order where it has earned its place, and then the first stage's."""
    train, allowed, ranker = split.train, split.candidates, Ranker(model)
    index = Index.of(model.factors, fingerprints(model.items))
    live = Live(index, model.bias, trends or Trends.of(train.log, len(train.items)))

    def best(user: int) -> Numbers:
        if split.again:
            return ranker.rank(Query("again", train.events(user)), live, allowed, NO_ITEMS).numbers[:depth]
        (history, strengths), head = train.history(user), NO_ITEMS
        if ranker.ranks_next:
            head = ranker.rank(Query("next", train.events(user)), live, allowed, history).numbers[:depth]
        if len(head) == depth:
            return head
        query, shown = model.user_query(model.factors[history], strengths), np.concatenate([history, head])
        offsets = model.offsets(history, query.link_weights, model.bias)
        return np.concatenate(
            [head, index.top(query.vector, offsets, allowed, shown, depth - len(head)).numbers]
        )

    return Lists.of(map(best, split.users), split, depth)
