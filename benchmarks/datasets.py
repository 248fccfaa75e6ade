"""The public data sets, read from a folder that holds citeulike-a/ and ml-1m/."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from app.models.data import Catalogue, Interactions
from app.models.vocabulary import Vocabulary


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


def _likes(
    user_ids: list[str], item_ids: list[str], catalogue: Catalogue, users: ArrayLike, items: ArrayLike
) -> Interactions:
    cells = np.asarray(users, np.int32), np.asarray(items, np.int32)
    strengths = csr_array((np.ones(len(cells[0]), np.float32), cells), (len(user_ids), len(item_ids)))
    return Interactions(Vocabulary.of(user_ids), Vocabulary.of(item_ids), catalogue, strengths)
