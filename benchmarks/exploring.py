"""A simulated shop that adds new items, with and without `explore=0.1`.

python -m benchmarks.exploring [--seed 0]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import structlog

from lacuna.engine import Engine, events, items, lists
from lacuna.settings import Settings
from lacuna.store import jobs
from lacuna.store.database import Database
from lacuna_client.types.events import FeedbackBatch
from lacuna_client.types.items import ItemsIn
from lacuna_client.types.lists import ListQuery
from lacuna_workers.local import drain

SHELVES = ["music", "space", "food", "sailing", "chess"]
OLD, NEW, GOOD = 400, 100, 10  # items. The good ones are the first of the new.
USERS, VISITS, ROUNDS = 2_000, 1_000, 10  # a day has so many visits, in so many rounds
ATTENTION = 1 / np.log2(np.arange(10) + 2)  # to each place on a list
OFF_SHELF = 0.1  # an item's appeal to a user of another shelf
BROWSING = 0.5  # items that a visit meets by itself, at random from the user's shelf
ARRIVED = 0.25  # a good item is in top tens once this share of its shelf's users find it in theirs
DAY, WEEK = 86_400, 7  # in seconds; in days


class Day(NamedTuple):
    arrived: int  # good items that are in top tens, by the ranking alone
    clicks: float  # expected, for each list


class Shop:
    """Item n and user n are of shelf n mod 5. A good new item appeals as the best of the old ones do."""

    def __init__(self, home: Path, seed: int) -> None:
        self.engine = Engine(Database(Settings(home=home, encoder="none")))
        self.rng = np.random.default_rng(seed)
        self.appeal = self.rng.beta(1.5, 20, OLD + NEW)
        self.appeal[OLD : OLD + GOOD] = self.appeal[:OLD].max()
        self.now = time.time() - 100 * DAY
        self.stock(range(OLD))
        for _ in range(20):
            users = self.rng.integers(USERS, size=5_000)
            self.meet(users, self.on_shelf(users, OLD), 1, seconds=DAY)
        self.train()
        self.stock(range(OLD, OLD + NEW))

    def stock(self, numbers: range) -> None:
        rows = [{"item_id": n, "title": f"A book on {SHELVES[n % len(SHELVES)]}"} for n in numbers]
        items.put_items(self.engine, ItemsIn(items=rows))

    def train(self) -> None:
        with self.engine.db.write() as connection:
            jobs.submit(connection, "recommender", {"preset": "default"})
        drain(self.engine.db)

    def on_shelf(self, users: np.ndarray, among: int) -> np.ndarray:
        return self.rng.integers(among // len(SHELVES), size=len(users)) * len(SHELVES) + users % len(SHELVES)

    def meet(
        self, users: np.ndarray, met: np.ndarray, attention: np.ndarray | float, seconds: float
    ) -> float:
        """Each user may like the item beside them. Returns the expected number of likes."""
        chances = attention * self.appeal[met] * np.where((met - users) % len(SHELVES), OFF_SHELF, 1)
        liked = np.flatnonzero(self.rng.random(len(met)) < chances)
        times = np.linspace(self.now, self.now + seconds, len(liked), endpoint=False)
        columns = zip(users[liked].tolist(), met[liked].tolist(), times.tolist(), strict=True)
        rows = [{"user_id": user, "item_id": item, "timestamp": at} for user, item, at in columns]
        events.add_feedback(self.engine, FeedbackBatch(feedback=rows))
        self.now += seconds
        return chances.sum()

    def top_tens(self, users: np.ndarray, explore: float) -> np.ndarray:
        self.engine.live.settle()
        answers = (
            lists.recommend_to_user(self.engine, str(user), ListQuery(explore=explore)) for user in users
        )
        return np.array([[int(entry["item_id"]) for entry in answer["items"]] for answer in answers])

    def days(self, explore: float) -> Iterator[Day]:
        """The recommender is trained again every other night."""
        while True:
            for night in (False, True):
                clicks = sum(self.round(explore) for _ in range(ROUNDS)) / VISITS
                if night:
                    self.train()
                panel = np.arange(500)
                reach = np.bincount(self.top_tens(panel, 0).ravel(), minlength=OLD + NEW)[OLD : OLD + GOOD]
                yield Day((reach >= ARRIVED * len(panel) / len(SHELVES)).sum(), clicks)

    def round(self, explore: float) -> float:
        users = self.rng.integers(USERS, size=VISITS // ROUNDS)
        shown, browsers = self.top_tens(users, explore), users[self.rng.random(len(users)) < BROWSING]
        clicks = self.meet(users.repeat(10), shown.ravel(), np.tile(ATTENTION, len(users)), DAY / ROUNDS)
        self.meet(browsers, self.on_shelf(browsers, OLD + NEW), 1, seconds=0)
        self.engine.meter.flush()
        return clicks


def until_half_arrive(explore: float, seed: int, least: int, most: int) -> tuple[int | None, list[float]]:
    """The day on which half of the good items are in top tens, and the clicks of at least `least` days."""
    found, clicks = None, []
    with tempfile.TemporaryDirectory() as home:
        for day in Shop(Path(home), seed).days(explore):
            clicks.append(day.clicks)
            print(
                f"explore={explore}, day {len(clicks)}: {day.arrived} arrived, {day.clicks:.3f} clicks a list"
            )
            found = found or (len(clicks) if day.arrived >= GOOD / 2 else None)
            if len(clicks) >= (least if found else most):
                break
    return found, clicks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
    with_it, clicks = until_half_arrive(0.1, seed, WEEK, most=4 * WEEK)
    without, plain = until_half_arrive(0, seed, WEEK, most=6 * (with_it or WEEK))
    print(f"Half arrive on day {with_it} with it, and without it {without or f'not by day {len(plain)}'}.")
    for name, days in (("first day", 1), ("first week", WEEK)):
        print(f"Clicks in the {name}: {sum(clicks[:days]) / sum(plain[:days]) - 1:+.1%}")


if __name__ == "__main__":
    main()
