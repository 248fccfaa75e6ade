"""The places that other rules leave go to the best items that fit, made as diverse as was asked."""

from collections.abc import Iterator

import numpy as np

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline.rules.page import Page

LOOKAHEAD = 50  # how far past a page diversity looks
CROWDED = 150  # items that left a page short, after which all of the full groups' items are marked


def place(page: Page) -> None:
    diversity, within = page.query.options.diversity, None
    wanted = len(page.free) + (LOOKAHEAD if diversity else len(page.free) + 1)
    while True:
        ranked, free = page.top(wanted, within), len(page.free)
        numbers, scores = ranked.numbers.tolist(), ranked.scores.tolist()
        for at in _diverse(page, ranked, diversity) if diversity else range(len(numbers)):
            if not page.free:
                break
            page.offer(page.free[0], numbers[at], scores[at])
        page.more |= len(numbers) > free - len(page.free)
        if not page.free or len(numbers) < wanted:
            return
        within = page.fitting() if wanted > CROWDED else None  # a cap turned too many away
        wanted *= 3


def _diverse(page: Page, ranked: Ranked, diversity: float) -> Iterator[int]:
    """Maximal marginal relevance: the item whose score most outweighs its likeness to any on the page."""
    if not len(scores := ranked.scores):
        return
    factors = page.query.state.vectors.by_factors.rows
    vectors: Floats = unit_rows(factors[ranked.numbers])
    worth = (1 - diversity) * (scores - scores.min()) / (np.ptp(scores) or 1)
    likeness = (vectors @ unit_rows(factors[page.ranked().numbers]).T).max(axis=1, initial=0)
    for _ in scores:
        best, free = int(np.argmax(worth - diversity * likeness)), len(page.free)
        yield best
        worth[best] = -np.inf
        if len(page.free) < free:
            np.maximum(likeness, vectors @ vectors[best], out=likeness)
