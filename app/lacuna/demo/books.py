"""The demo's books, and its readers' ratings of them."""

import itertools

import numpy as np
import polars as pl

from lacuna.store import upserts

READERS = 400
FORMS = [
    "A Beginner's Guide to {}",
    "The Art of {}",
    "A Short History of {}",
    "{} for the Curious",
    "The Complete Book of {}",
    "Notes on {}",
]
SHELVES = {  # and their subjects
    "cooking": "Sourdough Bread, Italian Pasta, Thai Curries, French Pastry, Winter Soups, Pickling",
    "space": "Black Holes, Mars Missions, Backyard Telescopes, Distant Galaxies, Rocket Engines, Comets",
    "gardening": "Growing Tomatoes, Rose Gardens, Home Compost, Fruit Trees, Kitchen Herbs, Bonsai",
    "music": "Jazz Piano, Blues Guitar, Choral Singing, String Quartets, Folk Songs, Drumming",
    "computing": "Python Programming, Database Design, Neural Networks, Compilers, Web Servers, Linux",
    "sailing": "Ocean Crossings, Wooden Boats, Sailors' Knots, Coastal Navigation, Tall Ships, Tides",
}


def bookshop(seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Items and feedback. Each reader favours two shelves, and a few subjects on them."""
    rng = np.random.default_rng(seed)
    subjects = [(shelf, subject) for shelf, its in SHELVES.items() for subject in its.split(", ")]
    items = [
        (f"book-{n}", form.format(subject), f"A {shelf} book about {subject.lower()}.", [shelf], None, None)
        for n, ((shelf, subject), form) in enumerate(itertools.product(subjects, FORMS), 1)
    ]
    quality, feedback = rng.normal(0, 0.4, len(items)), []
    for reader in range(1, READERS + 1):
        on_shelves = (rng.permutation(len(SHELVES)) < 2).repeat(len(subjects) // len(SHELVES))
        liking = (1.6 * on_shelves + rng.normal(0, 0.5, len(subjects))).repeat(len(FORMS)) + quality
        read = np.argsort(-1.5 * liking - rng.gumbel(size=len(items)))[: rng.integers(10, 40)]
        stars = np.clip(np.round(2 + liking[read] + rng.normal(0, 0.4, len(read))), 1, 5)
        feedback += [
            (f"reader-{reader}", items[i][0], "like", s, None, None) for i, s in zip(read, stars, strict=True)
        ]
    return (
        pl.DataFrame(items, upserts.ITEM_SCHEMA, orient="row"),
        pl.DataFrame(feedback, upserts.FEEDBACK_SCHEMA, orient="row"),
    )
