"""What times and texts earn on MovieLens-100K's u1 split, and how a film with no ratings is estimated."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import imputer_data
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.model import Belief, Estimates, Imputer, Scores
from lacuna.models.imputer.terms import terms_of
from lacuna.models.vocabulary import Strings
from lacuna_workers.evaluation.ratings import held_out_estimates, rated_only, train
from lacuna_workers.training.imputer.scores import coverage, rmse
from lacuna_workers.training.monitor import Monitor


def load(folder: Path) -> tuple[Ratings, np.ndarray]:
    """All the ratings with their times and the films' titles and genres, and which are u1.test's."""
    read = {"has_header": False, "new_columns": [*imputer_data.COLUMNS, "timestamp"], "separator": "\t"}
    parts = (
        pl.read_csv(folder / f"ml-100k/u1.{part}", **read).with_columns(test=part == "test")
        for part in ("base", "test")
    )
    rows = pl.concat(parts).sort("user_id", "item_id")
    films = [line.split("|") for line in (folder / "ml-100k/u.item").read_text("latin-1").splitlines()]
    terms = {
        f[0]: terms_of(f[1], "", [f"genre {n}" for n, has in enumerate(f[5:]) if has == "1"]) for f in films
    }
    plain = imputer_data.ratings(rows)
    times, texts = rows["timestamp"].cast(float).to_numpy(), Strings.of(map(terms.__getitem__, plain.items))
    return replace(plain, timestamps=times, terms=texts), rows["test"].to_numpy()


def show(name: str, estimates: Estimates, truth: np.ndarray) -> None:
    covered = coverage(estimates.low, estimates.high, truth)
    print(f"{name:48}RMSE {rmse(estimates.rating, truth):.4f}   coverage {covered:.1%}", flush=True)


def new_films(ratings: Ratings, test: np.ndarray) -> None:
    """A random fifth of the films lose all their training ratings, and are scored on their test ratings."""
    users, items = ratings.values.tocoo().coords
    new = (np.random.default_rng(0).random(len(ratings.items)) < 0.2)[items]
    model = Imputer(train(rated_only(ratings, ~test & ~new), "default", 0, Monitor()))
    raters, prior, asked = model.users.numbers(ratings.users)[users], model.text_prior, test & new
    truth, by_user = ratings.values.data[asked], model.by_user.take(raters[asked])
    means = prior.of_texts(list(ratings.terms))
    by_text = [model.any_item if mean is None else Belief(mean, prior.root, prior.spread) for mean in means]

    def placed(name: str, beliefs: list[Belief], count: int) -> None:
        factors, spreads = np.zeros((len(beliefs), len(prior.mean))), np.ones(len(beliefs))
        for item in np.unique(items[asked]):
            own = np.flatnonzero((items == item) & ~test)
            own = own[np.argsort(ratings.timestamps[own])[:count]]
            factors[item], spreads[item] = model.new_item(
                beliefs[item], raters[own], ratings.values.data[own]
            )
        standard = np.einsum("ij,ij->i", by_user.factors, factors[items[asked]])
        show(name, model.estimates(Scores(standard, by_user.spread * spreads[items[asked]])), truth)

    counts = np.bincount(items[~test & ~new])
    typical = np.average(model.by_item.factors[:-1], 0, counts[counts > 0])
    placed("new film: the average film", [model.any_item] * len(means), 0)
    placed(
        "new film: the average, weighted by ratings", [model.any_item._replace(mean=typical)] * len(means), 0
    )
    for count in (0, 5, 20):
        placed(f"new film: its text and first {count} ratings", by_text, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    ratings, test = load(parser.parse_args().data)
    model = Imputer(train(rated_only(ratings, ~test), "default", 0, Monitor()))
    truth = ratings.values.data[test]
    show(
        "texts; pairs with no timestamp",
        held_out_estimates(model, replace(ratings, timestamps=None), test),
        truth,
    )
    show("texts; pairs with their timestamps", held_out_estimates(model, ratings, test), truth)
    new_films(ratings, test)


if __name__ == "__main__":
    main()
