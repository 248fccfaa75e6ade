"""Generated catalogues of a given size, with the long tails and the topics of real ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

TOPICS = 100
ON_TOPIC = 0.7  # the share of a user's likes
TITLE_WORDS = 8


class Shape(NamedTuple):
    users: int
    items: int
    rows: int

    def times(self, fraction: float) -> Self:
        return self._make(round(count * fraction) for count in self)


SHAPES = {"many-users": Shape(400_000, 10_000, 15_000_000), "many-items": Shape(200_000, 200_000, 5_000_000)}


def generate(shape: Shape, titles: Sequence[str], folder: Path) -> None:
    """Write items.csv and feedback.csv. Rows come in random order, and each is a like of 4 or 5 stars."""
    rng = np.random.default_rng(0)
    words = np.array(" ".join(titles).split())
    topics = np.arange(shape.items)[:, None] % TOPICS
    own = topics * (len(words) // TOPICS) + rng.integers(200, size=(shape.items, TITLE_WORDS))
    chosen = np.where(rng.random(own.shape) < 0.5, own, rng.integers(len(words), size=own.shape))
    items = {"item_id": [f"i{n}" for n in range(shape.items)], "title": list(map(" ".join, words[chosen]))}
    pl.DataFrame(items).write_csv(folder / "items.csv")

    pairs = pl.DataFrame({"pair": _pairs(shape, rng), "rating": rng.integers(4, 6, shape.rows)})
    pairs.select(
        user_id=pl.format("u{}", pl.col("pair") // shape.items),
        item_id=pl.format("i{}", pl.col("pair") % shape.items),
        rating="rating",
    ).write_csv(folder / "feedback.csv")


def popular_items(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """Zipf's law, flattened for the first half percent of the items."""
    head = shape.items / 200
    return (head * (1 + shape.items / head) ** rng.random(count) - head).astype(np.int64)


def _pairs(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Distinct values of user × items + item. A user's topic, like an item's, is their number's remainder."""
    activity = rng.lognormal(0, 1, shape.users)
    pairs = pl.Series(dtype=pl.Int64)
    while len(pairs) < shape.rows:
        count = shape.rows // 2
        users = np.repeat(np.arange(shape.users), rng.multinomial(count, activity / activity.sum()))
        items = popular_items(shape, count, rng)
        items = np.where(rng.random(count) < ON_TOPIC, items - items % TOPICS + users % TOPICS, items)
        pairs = pairs.append(pl.Series(users * shape.items + items % shape.items)).unique().sort()
    return rng.permutation(pairs.to_numpy())[: shape.rows]
