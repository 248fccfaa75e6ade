"""Generated shops of a given size, with the long tails, the topics and the visits of real ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

TOPICS = 100
ON_TOPIC = 0.7  # the share of a user's events
TITLE_WORDS = 8
VISIT = 5  # its mean number of events
FIRST_DAY, DAYS = np.datetime64("2025-01-01", "ms"), 365
KINDS = {"view": 0.8, "cart": 0.1, "purchase": 0.1}
BRANDS = 1_000


class Shape(NamedTuple):
    users: int
    items: int
    rows: int

    def times(self, fraction: float) -> Self:
        return self._make(round(count * fraction) for count in self)


MILLION = Shape(1_000_000, 1_000_000, 30_000_000)


def generate(shape: Shape, titles: Sequence[str], folder: Path) -> None:
    """Write items.csv, and feedback.csv in order of time."""
    rng = np.random.default_rng(0)
    catalogue(shape.items, titles, rng).write_csv(folder / "items.csv")
    _events(shape, rng).write_csv(folder / "feedback.csv")


def catalogue(items: int, titles: Sequence[str], rng: np.random.Generator) -> pl.DataFrame:
    """Half of a title's words are its topic's. The `lot` is even from 0 to 1, for filters of any share."""
    words = np.array(" ".join(titles).split(), object)
    topics = np.arange(items)[:, None] % TOPICS
    own = topics * (len(words) // TOPICS) + rng.integers(200, size=(items, TITLE_WORDS))
    chosen = np.where(rng.random(own.shape) < 0.5, own, rng.integers(len(words), size=own.shape))
    return pl.DataFrame(
        {
            "item_id": [f"i{n}" for n in range(items)],
            "title": list(map(" ".join, words[chosen])),
            "brand": [f"b{n}" for n in rng.integers(BRANDS, size=items)],
            "price": rng.lognormal(3, 1, items).round(2),
            "lot": rng.random(items).round(6),
        }
    )


def popular_items(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """Zipf's law, flattened for the first half percent of the items."""
    head = shape.items / 200
    return (head * (1 + shape.items / head) ** rng.random(count) - head).astype(np.int64)


def _events(shape: Shape, rng: np.random.Generator) -> pl.DataFrame:
    """A user's topic, like an item's, is their number's remainder. A visit's events are a minute apart."""
    activity = rng.lognormal(0, 1, shape.users)
    users = np.repeat(np.arange(shape.users), rng.multinomial(shape.rows, activity / activity.sum()))
    items = popular_items(shape, shape.rows, rng)
    items = np.where(rng.random(shape.rows) < ON_TOPIC, items - items % TOPICS + users % TOPICS, items)
    opens = (np.diff(users, prepend=-1) > 0) | (rng.random(shape.rows) < 1 / VISIT)
    visits, firsts = opens.cumsum() - 1, opens.nonzero()[0]
    seconds = rng.integers(DAYS * 86_400, size=len(firsts))[visits] + 60 * (
        np.arange(shape.rows) - firsts[visits]
    )
    events = {
        "user_id": users,
        "item_id": items % shape.items,
        "kind": pl.Series([*KINDS]).gather(rng.choice(len(KINDS), shape.rows, p=[*KINDS.values()])),
        "timestamp": FIRST_DAY + seconds.astype("timedelta64[s]"),
    }
    return (
        pl.DataFrame(events)
        .sort("timestamp")
        .with_columns(user_id=pl.format("u{}", "user_id"), item_id=pl.format("i{}", "item_id"))
    )
