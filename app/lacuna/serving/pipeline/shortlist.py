"""A two-stage ranking: the ranker's few candidates, and then every other item in the first stage's order."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from lacuna.models.arrays import NO_ITEMS, NO_WEIGHTS, Numbers
from lacuna.models.recommender import ranker
from lacuna.models.retrieval.ranked import TOP, Place, Ranked
from lacuna.models.retrieval.selection import Selection
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Scan, Shares
from lacuna_client.types.lists import Source

GAP = 0.01  # between the last candidate's log-odds and the best of the rest


class Shortlist:
    """Scores are log-odds. The first stage runs only if a page reaches it, or a boost may lift from it."""

    def __init__(
        self, source: Source, query: Query, task: ranker.Query, first_stage: Callable[[], Scan]
    ) -> None:
        self.source, self._query, self._task, self._first_stage = source, query, task, first_stage
        self._ranker, self._live = query.state.vectors.ranker, query.state.vectors.live(query.trends)
        self._deep = query.cursor if query.cursor and query.cursor.after != TOP else None
        self.head = Ranked(NO_ITEMS, NO_WEIGHTS)
        if not self._deep:
            self.head = self._ranker.rank(task, self._live, query.allowed, query.excluded)
        self._floor = self._reach = self.head.scores.item(-1) - GAP if len(self.head.scores) else 0.0
        if query.boost:
            numbers, scores = self.head
            boosted = Ranked(numbers, scores + query.boost.log_odds[numbers])
            self.head = boosted.best(query.state.items.ties, len(numbers), NO_ITEMS)
            self._reach += query.boost.most

    def top(
        self, m: int, skip: Numbers = NO_ITEMS, within: Selection | None = None, after: Place = TOP
    ) -> Ranked:
        head = self.head.take(~np.isin(self.head.numbers, skip)) if len(skip) else self.head
        if within is not None:
            head = head.take(within[head.numbers])
        if not m or (len(head.scores) >= m and head.scores[m - 1] > self._reach):
            return head.first(m)
        rest = self.rest.top(m, np.concatenate([skip, self.head.numbers]), within, after)
        return head.plus(rest).best(self._query.state.items.ties, m, NO_ITEMS)

    def shares(self, numbers: Numbers) -> Shares:
        history, drops = self._ranker.drivers(self._task, self._live, numbers)
        return history, drops.T

    @cached_property
    def rest(self) -> Scan:
        """The first stage, shifted so that its best item outside the head lies just below the head."""
        scan = self._first_stage().as_log_odds()
        if self._deep:
            return replace(scan, shift=self._deep.shift)
        unboosted = copy(self._query)
        unboosted.boost = None
        best = replace(scan, query=unboosted).top(1, self.head.numbers).scores
        return replace(scan, shift=float(np.float32(self._floor - best.sum())))
