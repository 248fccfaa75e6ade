"""A page while the rules fill it. It keeps the caps of `max_per`, whichever rule offers an item."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Mask, Numbers
from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline.cursors import Progress
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking


class Cap(NamedTuple):
    groups: Numbers  # each item's value, as a code; -1 for none, which is not capped
    most: int
    counts: Counter[int]


class Page:
    def __init__(self, query: Query, ranking: Ranking, progress: Progress) -> None:
        self.query, self.ranking, self.progress = query, ranking, progress
        self.free = list(range(query.options.m))  # places, from 0
        self.waiting: list[tuple[int, float]] = []  # items and scores that are pinned to a later page
        self.more = False  # whether an eligible item is left for the next page
        self._places: dict[int, tuple[int, float]] = {}
        self._caps: list[Cap] = []

    def top(self, m: int, within: Mask | None = None) -> Ranked:
        """The best items that no page has taken."""
        taken = [number for number, _ in (*self._places.values(), *self.waiting)]
        skip = (
            np.concatenate([self.progress.served, taken], dtype=np.int32) if taken else self.progress.served
        )
        return self.ranking.top(m, skip, within, self.progress.after)

    def fits(self, number: int) -> bool:
        return all(counts[groups.item(number)] < most for groups, most, counts in self._caps)

    def fitting(self) -> Mask:
        """`fits` for every item."""
        mask = np.ones_like(self.query.allowed)
        for groups, most, counts in self._caps:
            mask &= ~np.isin(groups, [group for group, count in counts.items() if count >= most])
        return mask

    def put(self, place: int, number: int, score: float) -> None:
        self.free.remove(place)
        self._places[place] = number, score
        for groups, _, counts in self._caps:
            if (group := groups.item(number)) >= 0:
                counts[group] += 1

    def ranked(self) -> Ranked:
        """Places that stayed empty close up."""
        entries = [self._places[place] for place in sorted(self._places)]
        return Ranked(
            np.array([e[0] for e in entries], np.int32), np.array([e[1] for e in entries], np.float32)
        )
