"""Recommendations over HTTP on CiteULike-a, beside FastAPI with implicit.

python -m benchmarks.serving DATA [--home TRAINED]
"""

import argparse
import gc
import os
import shutil
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
from fastapi import FastAPI
from scipy.sparse import csr_matrix

from benchmarks import datasets
from benchmarks.load import HEADERS, Call, Load, lacuna, serving_lacuna, serving_peer, wrk
from lacuna.models.recommender.data import Interactions


def implicit_service() -> FastAPI:
    """The usual service, at its best: no key, no metrics, no thread pool, one BLAS thread."""
    from implicit.als import AlternatingLeastSquares

    data = datasets.citeulike(Path(os.environ["DATA"]))
    likes, titles, item_ids = csr_matrix(data.strengths), data.catalogue.titles, list(data.items)
    users = {user_id: number for number, user_id in enumerate(data.users)}
    model = AlternatingLeastSquares(factors=200, iterations=3, random_state=0)
    model.fit(likes, show_progress=False)
    api = FastAPI()

    @api.get("/users/{user_id}/recommendations")
    async def recommend(user_id: str, m: int = 10):
        numbers, scores = model.recommend(users[user_id], likes[users[user_id]], N=m)
        best = zip(numbers.tolist(), scores.tolist(), strict=True)
        return {"items": [{"item_id": item_ids[n], "score": s, "title": titles[n]} for n, s in best]}

    gc.freeze()  # as Lacuna does
    return api


def train(data: Interactions, home: Path) -> None:
    """A store with every like, in which one item in a hundred has the tag `rare`."""
    tags = [["common" if number % 100 else "rare"] for number in range(len(data.items))]
    datasets.store(replace(data, catalogue=replace(data.catalogue, tags=tags)), home)
    lacuna(home, "train", "recommender")


def compare(name: str, ours: tuple[str, list[Call]], peer: tuple[str, list[Call]], rounds: int) -> None:
    """The two servers take turns, and each figure is the median of its rounds."""
    runs = [(wrk(*ours, seconds=2), wrk(*peer, seconds=2)) for _ in range(rounds)]
    mine, its = (Load(*map(statistics.median, zip(*side, strict=True))) for side in zip(*runs, strict=True))
    speed, tail = mine.per_second / its.per_second, mine.p99_ms / its.p99_ms
    print(f"{name:18}{mine}   | implicit {its}   | {speed:.1f}× the rate, {tail:.2f}× the p99", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--home", type=Path, help="keep the trained store here, or take it from here")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    data, rng = datasets.citeulike(options.data), np.random.default_rng(0)
    users = rng.permutation(len(data.users)).tolist()
    stored = [Call("GET", f"/users/{data.users[user]}/recommendations?m=10") for user in users]
    filtered = [Call("GET", f"{call.path}&tag=rare") for call in stored]
    histories = ([data.items[item] for item in data.strengths[[user]].indices.tolist()] for user in users)
    supplied = [Call("POST", "/recommendations", {"history": history}) for history in histories]
    news = [{"user_id": id_, "item_id": data.items[rng.integers(len(data.items))]} for id_ in data.users]

    with tempfile.TemporaryDirectory() as folder:
        trained = options.home or Path(folder, "trained")
        if not trained.exists():
            train(data, trained)
        peer = serving_peer(f"{__spec__.name}:implicit_service", DATA=str(options.data))
        with serving_lacuna(shutil.copytree(trained, Path(folder, "home"))) as (url, _), peer as (rival, _):
            for name, calls in [
                ("stored users", stored),
                ("filter", filtered),
                ("supplied history", supplied),
            ]:
                compare(name, (url, calls), (rival, stored), options.rounds)
            with httpx.Client(headers=HEADERS, trust_env=False, timeout=60) as client:
                client.post(f"{url}/feedback", json={"feedback": news}).raise_for_status()
            compare("new feedback", (url, stored), (rival, stored), options.rounds)


if __name__ == "__main__":
    main()
