"""POST /impute with 1,000 of MovieLens-1M's test pairs, beside FastAPI with Surprise's SVD."""

import argparse
import gc
import os
import statistics
from pathlib import Path

import polars as pl
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.load import Call, Load, serving_lacuna, serving_peer, wrk

PAIRS, ROUNDS = 1_000, 9


class Pair(BaseModel):
    user_id: str
    item_id: str


class Query(BaseModel):
    pairs: list[Pair]


class Estimate(Pair):
    rating: float


class Answer(BaseModel):
    ratings: list[Estimate]


def surprise_service() -> FastAPI:
    """The usual service, at its best: no key, no intervals, no thread pool, Pydantic's serialiser."""
    from surprise import SVD, Dataset, Reader

    rows = Dataset.load_from_file(os.environ["FEEDBACK"], Reader(sep=",", skip_lines=1))
    model = SVD(n_epochs=1).fit(rows.build_full_trainset())  # a prediction costs the same after 20
    api = FastAPI()

    @api.post("/impute", response_model=Answer)
    async def impute(query: Query):
        made = (model.predict(pair.user_id, pair.item_id) for pair in query.pairs)
        return {"ratings": [{"user_id": p.uid, "item_id": p.iid, "rating": p.est} for p in made]}

    gc.freeze()  # as Lacuna does: a full collection would walk a tuple for every rating
    return api


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder that `benchmarks.imputer --keep` left")
    home = parser.parse_args().home
    pairs = pl.read_csv(home / "pairs.csv", infer_schema=False).sample(20 * PAIRS, shuffle=True, seed=0)
    calls = [Call("POST", "/impute", {"pairs": some.to_dicts()}) for some in pairs.iter_slices(PAIRS)]
    peer = serving_peer(f"{__spec__.name}:surprise_service", FEEDBACK=str(home / "feedback.csv"))
    with serving_lacuna(home) as (url, _), peer as (rival, _):
        runs = [[wrk(at, calls, seconds=1, connections=4) for at in (url, rival)] for _ in range(1 + ROUNDS)]
    sides = zip(*runs[1:], strict=True)  # the first round warms up
    ours, theirs = (Load(*map(statistics.median, zip(*side, strict=True))) for side in sides)
    print(f"Lacuna   {ours}\nSurprise {theirs}\n{ours.per_second / theirs.per_second:.1f}× the rate")


if __name__ == "__main__":
    main()
