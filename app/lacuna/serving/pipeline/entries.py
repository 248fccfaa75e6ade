"""A page's items as the entries of an answer."""

from typing import Any

import numpy as np
import orjson

from lacuna.models.blocks import largest
from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna_client.types.lists import RecommendQuery

REASONS = 3

Json = dict[str, Any]


def entries(query: Query, page: Ranked, ranking: Ranking | None) -> list[Json]:
    items, numbers = query.state.items, page.numbers.tolist()
    ids, titles = items.ids, items.titles
    listed: list[Json] = [
        {"item_id": ids[number], "score": score, "title": titles[number] or None}
        for number, score in zip(numbers, page.scores.tolist(), strict=True)
    ]
    if query.options.attributes:
        for entry, number in zip(listed, numbers, strict=True):
            entry["attributes"] = orjson.loads(items.attributes[number] or "{}")
    if query.options.explain and ranking:
        for entry, because in zip(listed, reasons(query, page, ranking), strict=True):
            entry["because"] = because
    return listed


def unknown_entries(query: Query, page: Ranked) -> list[Json]:
    """The candidates that `keep_candidates` keeps though the catalogue lacks them. They pass no filter."""
    request, options, rules = query.request, query.options, query.rules
    if not (isinstance(request, RecommendQuery) and request.keep_candidates):
        return []
    if rules.filters or rules.tag_sets or options.all_tags:
        return []
    lowest, left_out = min(page.scores.tolist(), default=0.0), {*options.exclude, *request.basket}
    return [
        {"item_id": item_id, "score": lowest, "title": None}
        for item_id in dict.fromkeys(request.candidates or ())
        if item_id not in query.state.items and item_id not in left_out
    ]


def reasons(query: Query, page: Ranked, ranking: Ranking) -> list[list[Json]]:
    """For each item, the history items that add most to its score. Only one liked and on show is named."""
    items, (history, shares) = query.state.items, ranking.shares(page.numbers)
    named = items.visible[history] & np.isin(history, query.history.likes())
    history, shares = history[named], shares[:, named]
    if not len(history):
        return [[] for _ in page.numbers]
    return [
        [
            {"item_id": items.ids[number], "title": items.titles[number] or None, "contribution": share}
            for share, number in sorted(zip(row[best].tolist(), history[best].tolist(), strict=True))[::-1]
            if share > 0
        ]
        for row, best in zip(shares, largest(shares, min(REASONS, len(history))), strict=True)
    ]
