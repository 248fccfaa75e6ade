"""A page's items as the entries of an answer."""

from typing import Any

import numpy as np
import orjson

from lacuna.models.blocks import largest
from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking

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
        for entry, because in zip(listed, _reasons(query, page, ranking), strict=True):
            entry["because"] = because
    return listed


def _reasons(query: Query, page: Ranked, ranking: Ranking) -> list[list[Json]]:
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
