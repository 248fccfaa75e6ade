"""Titles from feedback, with a fifth of them hidden: on CiteULike-a with five likes a user, or on products.

python -m benchmarks.titles DATA [--products] [--home TRAINED] [--only quality|speed] [--seed N]
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.load import Call, lacuna, serving_lacuna, wrk
from lacuna.engine import Engine, titles
from lacuna.models.events import EventLog
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_workers.evaluation.splits import per_user
from lacuna_workers.evaluation.titles import hide_texts, title_figures

ROUNDS = 3
PRODUCTS = 4_000


def products(folder: Path) -> Interactions:
    """A sample of Amazon's Beauty products, with each review as a like."""
    items = pl.read_csv(folder / "amazon-beauty/items.csv.gz", infer_schema=False).sample(PRODUCTS, seed=0)
    events = pl.read_csv(folder / "amazon-beauty/feedback.csv.gz", infer_schema=False)
    events = events.join(items, on="item_id", how="semi", maintain_order="left")
    user_ids = Vocabulary.of(events["user_id"].unique(maintain_order=True))
    item_ids = Vocabulary.of(items["item_id"])
    catalogue = Catalogue(items["title"].fill_null("").to_list(), [""] * PRODUCTS, [()] * PRODUCTS)
    log = EventLog.of(user_ids.numbers(events["user_id"]), item_ids.numbers(events["item_id"]))
    return Interactions(user_ids, item_ids, catalogue, log)


def export(engine: Engine) -> pl.DataFrame:
    return pl.concat(titles.export(engine, lambda *_: None, Counter()))


def quality(data: Interactions, hidden: np.ndarray, engine: Engine, rng: np.random.Generator) -> None:
    truth, model = dict(zip(data.items, data.catalogue.titles, strict=True)), engine.live.state.recommender
    order = data.items.numbers(model.items)
    true = [truth[item_id] for item_id in model.items]
    for method, figures in title_figures(model, true, hidden[order], rng).items():
        print(f"{method:20}", *(f"{name} {figure:.3f}" for name, figure in figures.items()))
    for item_id, title in export(engine).sample(10, seed=0).iter_rows():
        print(f"| {title} | {truth[item_id]} |")


def speed(data: Interactions, engine: Engine) -> None:
    home = engine.db.settings.home
    item_ids = export(engine)["item_id"]
    histories = ([data.items[item] for item in row] for row in data.strengths.tolil().rows)
    recommend = [Call("POST", "/recommendations", {"history": history}) for history in histories]
    rounds = []
    with serving_lacuna(home) as (url, _), tempfile.TemporaryDirectory() as folder:

        def one_by_one(calls: list[Call]) -> float:
            return 1 / wrk(url, calls, seconds=1, connections=1).per_second

        def requests(**options: int) -> list[Call]:
            return [Call("POST", "/titles/generate", {"item_id": id_} | options) for id_ in item_ids]

        one_by_one([*recommend[:1], *requests()])  # the first of each loads its code
        for seed in range(1, ROUNDS + 1):  # a new seed passes the cache, and beam search ignores it
            start = time.perf_counter()
            export(engine)
            warm = time.perf_counter() - start
            whole = lacuna(home, "export", "titles", Path(folder, "titles.csv"))
            calls = recommend, requests(n=5, seed=seed), requests(n=1, seed=seed)
            rounds.append([warm, whole, *map(one_by_one, calls)])
    warm, whole, fresh, five, one = map(statistics.median, zip(*rounds, strict=True))
    print(f"a freshly scored recommendation {1e3 * fresh:.2f} ms")
    print(f"a request for five titles       {1e3 * five:.2f} ms, {five / fresh:.1f}× as long")
    one_each = one * len(item_ids)
    print(f"{len(item_ids):,} requests for one title    {one_each:.2f} s")
    print(f"their export                    {warm:.2f} s, {one_each / warm:.1f}× as fast")
    print(f"with the command's start-up     {whole:.2f} s, {one_each / whole:.1f}× as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--products", action="store_true")
    parser.add_argument("--home", type=Path, help="keep the trained store here, or take it from here")
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rng = np.random.default_rng(options.seed)
    data = (
        products(options.data)
        if options.products
        else per_user(datasets.citeulike(options.data), 5, rng).train
    )
    shown, hidden = hide_texts(data.catalogue, rng)
    with tempfile.TemporaryDirectory() as folder:
        home = options.home or Path(folder)
        if not (home / "files").exists():
            datasets.store(replace(data, catalogue=shown), home)
            lacuna(home, "train", "recommender")
        engine = Engine(Database(Settings(home=home, database_url=None)))
        if options.only != "speed":
            quality(data, hidden, engine, rng)
        if options.only != "quality":
            speed(data, engine)


if __name__ == "__main__":
    main()
