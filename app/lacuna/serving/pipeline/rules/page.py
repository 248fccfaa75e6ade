"""A page while the rules fill it. It keeps the caps of `max_per`, whichever rule offers an item."""

import numpy as np

from lacuna.models.arrays import Numbers
from lacuna.models.retrieval.ranked import Ranked
from lacuna.models.retrieval.selection import Marked, Selection
from lacuna.serving.pipeline.cursors import Progress
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking

CODE_BITS = 64


class Page:
    def __init__(self, query: Query, ranking: Ranking, progress: Progress) -> None:
        self.query, self.ranking, self.progress = query, ranking, progress
        self.free = list(range(query.options.m))  # places, from 0
        self.waiting: list[tuple[int, float]] = []  # items and scores that are pinned to a later page
        self.more = False  # whether an eligible item is left for the next page
        self._places: dict[int, tuple[int, float]] = {}
        self._rules, self._caps = query.state.items.rules, [*query.options.max_per.items()]
        # A group is the items that share a value under one cap: the cap's number, then the value's code.
        self._groups: dict[int, tuple[int, ...]] = {}  # by item
        self._counts: dict[int, int] = {}
        self._full: set[int] = set()

    def top(self, m: int, within: Selection | None = None) -> Ranked:
        """The best items that no page has taken."""
        taken = [number for number, _ in (*self._places.values(), *self.waiting)]
        skip = (
            np.concatenate([self.progress.served, taken], dtype=np.int32) if taken else self.progress.served
        )
        ranked = self.ranking.top(m, skip, within, self.progress.after)
        self.look_up(ranked.numbers)
        return ranked

    def look_up(self, numbers: Numbers) -> None:
        """Find the groups of items that may be offered. `top` does so for its own."""
        groups: list[tuple[int, ...]] = []
        for cap, (name, _) in enumerate(self._caps):
            its = self._rules.groups(name, numbers)
            if cap:
                its = [
                    (*old, *(cap << CODE_BITS | code for code in new))
                    for old, new in zip(groups, its, strict=True)
                ]
            groups = its
        self._groups.update(zip(numbers.tolist(), groups, strict=False))

    def fitting(self) -> Marked:
        """The items that are in no full group."""
        mask = np.ones(self.query.allowed.size, bool)
        for cap, (name, _) in enumerate(self._caps):
            codes = [group % 2**CODE_BITS for group in self._full if group >> CODE_BITS == cap]
            mask &= ~self._rules.in_groups(name, codes)
        return Marked(mask)

    def offer(self, place: int, number: int, score: float) -> bool:
        """Give a free place to the item, unless one of its groups is full."""
        groups = self._groups[number] if self._caps else ()
        if not self._full.isdisjoint(groups):
            return False
        self.free.remove(place)
        self._places[place] = number, score
        for group in groups:
            self._counts[group] = count = self._counts.get(group, 0) + 1
            if count == self._caps[group >> CODE_BITS][1]:
                self._full.add(group)
        return True

    def ranked(self) -> Ranked:
        """Places that stayed empty close up."""
        entries = [self._places[place] for place in sorted(self._places)]
        numbers, scores = zip(*entries, strict=True) if entries else ((), ())
        return Ranked(np.array(numbers, np.int32), np.array(scores, np.float32))
