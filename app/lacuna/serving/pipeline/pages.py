"""From a ranking to one page of it: filters, diversity, paging and the answer's shape."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, NotRequired
from zlib import crc32

import numpy as np
import orjson
from pydantic import Field
from typing_extensions import TypedDict

from lacuna.models.arrays import Floats, Mask, Numbers, unit_rows
from lacuna.models.retrieval.index import TOP, Place, Ranked
from lacuna.serving.pipeline.rankings import Ranking, Source
from lacuna.serving.state.catalogue import Items
from lacuna_client import limits
from lacuna_client.types.fields import Length, Name, Request

LOOKAHEAD = 50  # how far past a page diversity looks

Tags = Annotated[tuple[Name, ...], Field(max_length=100)]


class ListQuery(Request):
    m: Length = Field(10, description="How many items.")
    tag: Tags = Field((), description="Keep items with any of these tags.")
    all_tags: Tags = Field((), description="Keep items with all of these tags.")
    not_tag: Tags = Field((), description="Leave out items with any of these tags.")
    exclude: tuple[Name, ...] = Field((), max_length=limits.ROWS, description="Item ids to leave out.")
    keep_seen: bool = Field(False, description="Also list items that the user has given feedback on.")
    diversity: float = Field(0, ge=0, le=1, description="How far to trade score for items unlike each other.")
    explain: bool = Field(False, description="Add the history items that add most to each score.")
    attributes: bool = Field(False, description="Add each item's attributes.")
    cursor: str | None = Field(None, max_length=1_000, description="A `next_cursor`, with the same filters.")

    @cached_property
    def checksum(self) -> int:
        """Of all that decides the order. A client may change the rest between pages."""
        free = {"m", "explain", "attributes", "cursor", "exclude", "user_id", "user_ids"}
        return crc32(self.__pydantic_serializer__.to_json(self, exclude=free))


class Reason(TypedDict):
    item_id: str
    title: str | None
    contribution: float


class Entry(TypedDict):
    item_id: str
    score: float
    title: str | None
    attributes: NotRequired[dict[str, Any]]
    because: NotRequired[list[Reason]]


class ItemList(TypedDict):
    items: list[Entry]
    source: Source
    model_version: int | None
    next_cursor: str | None


class Page(NamedTuple):
    ranked: Ranked
    after: Place | None  # where the next page begins; None if this is the last
    passed_over: tuple[int, ...] = ()


def cut(items: Items, ranked: Ranked, m: int) -> Page:
    """The first `m` of `ranked`, which runs on past them unless they are the last."""
    after = _place(items, ranked, m - 1) if len(ranked.numbers) > m else None
    return Page(Ranked(ranked.numbers[:m], ranked.scores[:m]), after)


def diverse(
    items: Items,
    ranking: Ranking,
    allowed: Mask,
    excluded: Numbers,
    query: ListQuery,
    after: Place = TOP,
    passed_over: tuple[int, ...] = (),
) -> Page:
    """Choose among the next items and those passed over so far, so that each still comes up once."""
    waiting = allowed & np.isin(items.ties, np.array(passed_over, np.uint64))
    old = ranking.top(waiting, excluded, len(passed_over))
    new = ranking.top(allowed & ~waiting, excluded, query.m + LOOKAHEAD - len(old.numbers), after)
    numbers, scores = np.append(old.numbers, new.numbers), np.append(old.scores, new.scores)
    chosen = _maximal_marginal_relevance(
        scores, unit_rows(items.by_factors.rows[numbers]), query.m, query.diversity
    )
    left = tuple(np.delete(items.ties[numbers], chosen).tolist())
    after = _place(items, new, -1) if len(new.numbers) else after
    return Page(Ranked(numbers[chosen], scores[chosen]), after if left else None, left)


def entries(items: Items, ranked: Ranked, query: ListQuery, ranking: Ranking | None) -> list[Entry]:
    ids, titles, numbers = items.ids, items.titles, ranked.numbers.tolist()
    listed: list[Entry] = [
        {"item_id": ids[number], "score": score, "title": titles[number] or None}
        for number, score in zip(numbers, ranked.scores.tolist(), strict=True)
    ]
    if query.attributes:
        for entry, number in zip(listed, numbers, strict=True):
            entry["attributes"] = orjson.loads(items.attributes[number] or "{}")
    if query.explain:
        reasons = ranking.reasons(ranked.numbers) if ranking else []
        for entry, shares in zip(listed, reasons, strict=True):
            entry["because"] = [
                {"item_id": ids[number], "title": titles[number] or None, "contribution": share}
                for number, share in shares
            ]
    return listed


def _place(items: Items, ranked: Ranked, position: int) -> Place:
    return Place(ranked.scores.item(position), items.ties.item(ranked.numbers.item(position)))


def _maximal_marginal_relevance(scores: Floats, vectors: Floats, m: int, diversity: float) -> list[int]:
    """Greedily, the item whose score most outweighs its likeness to any already chosen."""
    if not len(scores):
        return []
    worth = (1 - diversity) * (scores - scores.min()) / (np.ptp(scores) or 1)
    likeness, chosen = np.zeros(len(scores), np.float32), list[int]()
    for _ in range(min(m, len(scores))):
        chosen.append(best := int(np.argmax(worth - diversity * likeness)))
        worth[best] = -np.inf
        np.maximum(likeness, vectors @ vectors[best], out=likeness)
    return chosen
