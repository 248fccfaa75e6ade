"""A page while the rules fill it. It keeps the caps of `max_per`, whichever rule offers an item."""

import numpy as np

from lacuna.models.arrays import Mask, Numbers
from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline.cursors import Progress
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking


class Page:
    def __init__(self, query: Query, ranking: Ranking, progress: Progress) -> None:
        self.query, self.ranking, self.progress = query, ranking, progress
        self.free = list(range(query.options.m))  # places, from 0
        self.waiting: list[tuple[int, float]] = []  # items and scores that are pinned to a later page
        self.more = False  # whether an eligible item is left for the next page
        self._places: dict[int, tuple[int, float]] = {}
        self._rules, self._caps = query.state.items.rules, query.options.max_per
        self._counts = {name: dict[int, int]() for name in self._caps}  # of each value, by its code
        self._values: dict[int, tuple[tuple[int, ...], ...]] = {}  # each item's codes, for each cap

    def top(self, m: int, within: Mask | None = None) -> Ranked:
        """The best items that no page has taken."""
        taken = [number for number, _ in (*self._places.values(), *self.waiting)]
        skip = (
            np.concatenate([self.progress.served, taken], dtype=np.int32) if taken else self.progress.served
        )
        ranked = self.ranking.top(m, skip, within, self.progress.after)
        self._look_up(ranked.numbers)
        return ranked

    def fits(self, number: int) -> bool:
        if self._caps and number not in self._values:
            self._look_up(np.array([number], np.int32))
        for (name, most), codes in zip(self._caps.items(), self._values.get(number, ()), strict=True):
            for code in codes:
                if self._counts[name].get(code, 0) >= most:
                    return False
        return True

    def fitting(self) -> Mask:
        """`fits` for every item."""
        mask = np.ones_like(self.query.allowed)
        for name, most in self._caps.items():
            mask &= ~self._rules.in_groups(
                name, [code for code, n in self._counts[name].items() if n >= most]
            )
        return mask

    def offer(self, place: int, number: int, score: float) -> bool:
        """Give a free place to the item, if it fits."""
        if not self.fits(number):
            return False
        self.free.remove(place)
        self._places[place] = number, score
        for counts, codes in zip(self._counts.values(), self._values.get(number, ()), strict=True):
            for code in codes:
                counts[code] = counts.get(code, 0) + 1
        return True

    def ranked(self) -> Ranked:
        """Places that stayed empty close up."""
        entries = [self._places[place] for place in sorted(self._places)]
        return Ranked(
            np.array([e[0] for e in entries], np.int32), np.array([e[1] for e in entries], np.float32)
        )

    def _look_up(self, numbers: Numbers) -> None:
        by_cap = [self._rules.groups(name, numbers) for name in self._caps]
        self._values.update(zip(numbers.tolist(), zip(*by_cap, strict=True), strict=False))
