"""What users and items lose by arriving after a training: their lists before and after the next one.

Everything goes through `lacuna` commands, whose lists are those that the server gives.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.load import lacuna
from lacuna.models.arrays import Mask
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import Lists
from lacuna_workers.evaluation.splits import Split

LATE_USERS, DEPTH = 0.1, 100


def exported(home: Path, split: Split, *options: str) -> Lists:
    lacuna(home, "export", "recommendations", home / "lists.csv", "-m", DEPTH, *options)
    lists = dict(pl.read_csv(home / "lists.csv").group_by("user_id").agg("item_id").iter_rows())
    users, items = split.train.users, split.train.items
    return Lists.of((items.numbers(lists[users[user]]) for user in split.users), split, DEPTH)


def arrive(early: Interactions, split: Split, *options: str) -> tuple[Lists, Lists]:
    """Train on `early`, and add the rest of the split's data. The lists then, and after a retrain."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        datasets.store(early, home)
        lacuna(home, "train", "recommender")
        datasets.store(split.train, home)
        at_once = exported(home, split, *options)
        lacuna(home, "train", "recommender")
        return at_once, exported(home, split, *options)


def only_items(data: Interactions, kept: Mask) -> Interactions:
    numbers, whole = np.flatnonzero(kept).tolist(), data.catalogue
    catalogue = Catalogue(
        *([part[n] for n in numbers] for part in (whole.titles, whole.descriptions, whole.tags))
    )
    items = Vocabulary.of(data.items[n] for n in numbers)
    log = data.log.take(kept[data.log.items])
    return Interactions(
        data.users, items, catalogue, log._replace(items=np.int32(np.cumsum(kept) - 1)[log.items])
    )


def show(name: str, at_once: float, retrained: float) -> None:
    print(
        f"{name:28}at once {at_once:.4f}   retrained {retrained:.4f}   {at_once / retrained:.1%}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rng = datasets.citeulike(parser.parse_args().data), np.random.default_rng(0)

    split = splits.per_user(data, 5, rng)
    late = rng.random(len(data.users)) < LATE_USERS
    early = Split.hiding(split.train, late[split.train.log.users]).train
    show("new users, nDCG@10", *(lists.ndcg(10)[late[split.users]].mean() for lists in arrive(early, split)))

    split = splits.cold_items(data, 0.8, rng)
    tagged = replace(data.catalogue, tags=[("new",) * new for new in split.candidates.tolist()])
    split = replace(split, train=replace(split.train, catalogue=tagged))
    both = arrive(only_items(split.train, ~split.candidates), split, "--tag", "new")
    show("new items, recall@100", *(lists.recall(DEPTH).mean() for lists in both))


if __name__ == "__main__":
    main()
