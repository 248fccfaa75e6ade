"""Rules decide which ranked items take which places on a page. Each fills some places, in this order."""

from collections.abc import Callable

from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline.cursors import Progress
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna.serving.pipeline.rules import best, explore, pins
from lacuna.serving.pipeline.rules.page import Page

RULES: tuple[Callable[[Page], None], ...] = (pins.place, explore.place, best.place, pins.place_the_rest)


def place(query: Query, ranking: Ranking, progress: Progress) -> tuple[Ranked, bool]:
    """One page, and whether another follows."""
    options = query.options
    if not (options.pin or options.max_per or options.diversity or options.explore):
        ranked = ranking.top(options.m + 1, progress.served, after=progress.after)
        return ranked.first(options.m), len(ranked.numbers) > options.m
    page = Page(query, ranking, progress)
    for rule in RULES:
        rule(page)
    return page.ranked(), page.more
