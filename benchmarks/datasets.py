"""The public data sets, read from a folder that holds citeulike-a/, ml-1m/ and amazon-beauty/."""

import argparse
import gzip
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from benchmarks.load import lacuna
from lacuna.models.events import EventLog
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary


def citeulike(folder: Path, libraries: str = "users.dat") -> Interactions:
    """CiteULike-a with its titles. A line of `libraries` is a count and then that user's articles."""
    titles = (folder / "citeulike-a/titles.txt").read_text("utf-8").rstrip("\n").split("\n")
    lines = (folder / "citeulike-a" / libraries).read_text().splitlines()
    users, items = np.array([(u, int(i)) for u, line in enumerate(lines) for i in line.split()[1:]]).T
    catalogue = Catalogue(titles, [""] * len(titles), [()] * len(titles))
    user_ids, item_ids = [f"u{u}" for u in range(len(lines))], [f"i{i}" for i in range(len(titles))]
    return _likes(user_ids, item_ids, catalogue, users, items)


def movielens_likes(folder: Path) -> Interactions:
    """MovieLens-1M's ratings above 3, with titles and plots."""
    movies = pl.read_csv(folder / "ml-1m/plots.csv", infer_schema=False).fill_null("")
    with gzip.open(folder / "ml-1m/ratings.dat.gz") as file:
        ratings = pl.read_csv(file.read().replace(b"::", b","), has_header=False).to_numpy()
    likes = ratings[ratings[:, 2] > 3].astype(int)
    user_ids, users = np.unique(likes[:, 0], return_inverse=True)
    item_ids = movies["MovielensID"].to_list()
    items = Vocabulary.of(item_ids).numbers(map(str, likes[:, 1]))
    catalogue = Catalogue(movies["Title"].to_list(), movies["Plot"].to_list(), [()] * len(movies))
    return _likes(list(map(str, user_ids)), item_ids, catalogue, users, items)


def beauty(folder: Path) -> Interactions:
    """Amazon Beauty's 5-core reviews (McAuley et al., 2015) with their times, and the products' texts."""
    products, reviews = (
        pl.read_csv(folder / f"amazon-beauty/{name}.csv.gz", infer_schema=False).fill_null("")
        for name in ("items", "feedback")
    )
    users = Vocabulary.of(reviews["user_id"].unique(maintain_order=True))
    items = Vocabulary.of(products["item_id"])
    titles, descriptions, tags = (
        products.get_column(n, default=pl.Series([""] * len(items))).to_list()
        for n in ("title", "description", "tags")
    )
    catalogue = Catalogue(titles, descriptions, [tuple(filter(None, own.split("|"))) for own in tags])
    numbers = users.numbers(reviews["user_id"]), items.numbers(reviews["item_id"])
    return Interactions(
        users, items, catalogue, EventLog.of(*numbers, timestamps=reviews["timestamp"].cast(float))
    )


def _likes(
    user_ids: list[str], item_ids: list[str], catalogue: Catalogue, users: ArrayLike, items: ArrayLike
) -> Interactions:
    return Interactions(
        Vocabulary.of(user_ids), Vocabulary.of(item_ids), catalogue, EventLog.of(users, items)
    )


def write(data: Interactions, folder: Path) -> tuple[Path, Path]:
    """The items and the likes, as files for `lacuna import`."""
    item_ids, user_ids = pl.Series(list(data.items)), pl.Series(list(data.users))
    catalogue, log = data.catalogue, data.log
    texts = {"title": catalogue.titles, "description": catalogue.descriptions}
    tags = ["|".join(own) for own in catalogue.tags]
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "items.csv", folder / "feedback.csv"
    pl.DataFrame({"item_id": item_ids, **texts, "tags": tags}).write_csv(paths[0])
    events = pl.DataFrame({"user_id": user_ids[log.users], "item_id": item_ids[log.items]})
    times = pl.Series("timestamp", log.timestamps, nan_to_null=True).cast(pl.Int64)
    (events if times.is_null().all() else events.with_columns(times)).write_csv(paths[1])
    return paths


def store(data: Interactions, home: Path) -> None:
    """Import the data into the store in `home`, beside what is there."""
    for entity, path in zip(("items", "feedback"), write(data, home / "files"), strict=True):
        lacuna(home, "import", entity, path)


def train(data: Interactions, home: Path) -> None:
    store(data, home)
    lacuna(home, "train", "recommender")


SETS = {"citeulike": citeulike, "ml-1m": movielens_likes, "beauty": beauty}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a data set as items.csv and feedback.csv.")
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    write(SETS[options.name](options.data), options.folder)


if __name__ == "__main__":
    main()
