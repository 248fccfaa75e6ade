"""Half a year of the demo shop's trade: prices and stock, and dated visits with baskets and repeats."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from lacuna.demo.books import FORMS, bookshop

DAYS = 180
PUBLISHERS = ["Alder", "Birchwood", "Cormorant", "Dunlin"]
CRAZE, CRAZE_DAYS = "Comets", 10  # a subject that everybody has wanted of late

Row = dict[str, Any]


class Supply(NamedTuple):
    """Something that runs out, and what is bought with it."""

    title: str
    companion: str
    about: str
    days: int


SUPPLIES = [
    Supply("Coffee Beans", "Paper Filters", "For brewing a morning cup.", 14),
    Supply("Loose Green Tea", "Tea Bags to Fill", "For a pot in the afternoon.", 21),
    Supply("Blue Ink", "Ruled Notebook", "For writing by hand.", 30),
    Supply("Wrapping Paper", "Red Ribbon", "For giving a present.", 45),
]


class Trade(NamedTuple):
    items: list[Row]
    events: list[Row]
    favourites: dict[str, list[str]]  # by user: the books that they rated highly


def trade(end: datetime, seed: int = 0) -> Trade:
    """Each reader buys the books that they rate, a subject at a time and its beginner's guide first."""
    rng, (books, ratings) = np.random.default_rng(seed), bookshop(seed)
    items = books.select("item_id", "title", "description", "tags").to_dicts()
    items += [
        {"item_id": f"{kind}-{number}", "title": title, "description": supply.about, "tags": ["supplies"]}
        for number, supply in enumerate(SUPPLIES, 1)
        for kind, title in (("supply", supply.title), ("extra", supply.companion))
    ]
    for item in items:
        item["attributes"] = {
            "price": int(rng.integers(3, 9) if "supplies" in item["tags"] else rng.integers(8, 35)) + 0.5,
            "stock": int(rng.integers(1, 40)) if "supplies" in item["tags"] or rng.random() < 0.9 else 0,
            "brand": str(rng.choice(PUBLISHERS)),
            "margin": round(rng.uniform(0.1, 0.5), 2),
        }
    prices = {item["item_id"]: item["attributes"]["price"] for item in items}
    crazed = [item["item_id"] for item in items if CRAZE in item["title"]]

    events: list[Row] = []
    favourites = {}
    for (user_id,), rated in ratings.group_by("user_id", maintain_order=True):
        stars = dict(rated.select("item_id", "rating").rows())
        favourites[user_id] = [item_id for item_id, rating in stars.items() if rating >= 4]
        for number, (day, basket) in enumerate(sorted(_baskets(list(stars), crazed, rng))):
            moment, order_id = end - timedelta(DAYS - day), f"{user_id}/{number}"
            for place, item_id in enumerate(basket):
                event = {"user_id": user_id, "item_id": item_id}
                order = {"order_id": order_id, "quantity": 1, "value": prices[item_id]}
                events.append(event | {"kind": "view", "timestamp": moment - timedelta(minutes=9 - place)})
                events.append(event | order | {"kind": "purchase", "timestamp": moment})
                if item_id in stars:
                    events.append(event | {"kind": "like", "rating": stars[item_id], "timestamp": moment})
    return Trade(items, sorted(events, key=lambda event: event["timestamp"]), favourites)


def subject_of(item_id: str) -> int:
    """-1 for what is no book."""
    kind, _, number = item_id.partition("-")
    return (int(number) - 1) // len(FORMS) if kind == "book" else -1


def _baskets(
    books: list[str], crazed: list[str], rng: np.random.Generator
) -> Iterator[tuple[float, list[str]]]:
    """One reader's orders, each with its day."""
    turns = {subject: rng.random() for subject in map(subject_of, books)}
    books = sorted(books, key=lambda book: (turns[subject_of(book)], int(book.partition("-")[2])))
    baskets = [part.tolist() for part in np.array_split(books, len(books) * 2 // 3)]
    yield from zip(np.sort(rng.uniform(0, DAYS, len(baskets))).tolist(), baskets, strict=True)
    if rng.random() < 0.4 and (book := str(rng.choice(crazed))) not in books:
        yield DAYS - rng.uniform(0, CRAZE_DAYS), [book]
    for number, supply in enumerate(SUPPLIES, 1):
        day = rng.uniform(0, supply.days) if rng.random() < 0.15 else DAYS
        while day < DAYS:
            yield day, [f"supply-{number}", f"extra-{number}"][: 1 + (rng.random() < 0.7)]
            day += supply.days * rng.uniform(0.8, 1.2)
