"""What every way of writing a title gives."""

from collections.abc import Iterable
from itertools import accumulate, islice
from typing import NamedTuple


class Candidate(NamedTuple):
    title: str
    score: float  # an estimate of the share of its written words that are right


def best(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """The first few. Their order weighs length and grammar too, so a score is capped by the one above it."""
    return list(
        accumulate(
            islice(candidates, count), lambda above, own: own._replace(score=min(own.score, above.score))
        )
    )
