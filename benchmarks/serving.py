"""Recommendations over HTTP, beside FastAPI with implicit and with a SASRec forward pass.

python -m benchmarks.serving DATA citeulike|beauty [--home TRAINED]
"""

import argparse
import gc
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
from fastapi import FastAPI
from scipy.sparse import csr_matrix

from benchmarks import datasets
from benchmarks.load import HEADERS, Call, Load, serving_lacuna, serving_peer, wrk
from lacuna.models.recommender.data import Interactions

SASREC_WIDTH, SASREC_LENGTH = 64, 50

Best = Callable[[int, int], tuple[np.ndarray, np.ndarray]]  # from a user and m, to items and scores


def implicit_service() -> FastAPI:
    from implicit.als import AlternatingLeastSquares

    data = _data()
    likes = csr_matrix(data.strengths)
    model = AlternatingLeastSquares(factors=200, iterations=3, random_state=0)
    model.fit(likes, show_progress=False)
    return _service(data, lambda user, m: model.recommend(user, likes[user], N=m))


def sasrec_service() -> FastAPI:
    """Two blocks, as in the paper, and no padding. Untrained weights cost what trained ones do."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    data = _data()
    items = torch.tensor(data.log.items).long()
    starts = np.searchsorted(data.log.users, range(len(data.users) + 1))
    vectors, places = nn.Embedding(len(data.items), SASREC_WIDTH), nn.Embedding(SASREC_LENGTH, SASREC_WIDTH)
    block = nn.TransformerEncoderLayer(SASREC_WIDTH, 2, SASREC_WIDTH, batch_first=True)
    blocks = nn.TransformerEncoder(block, 2).eval()
    causal = nn.Transformer.generate_square_subsequent_mask(SASREC_LENGTH)

    @torch.inference_mode()
    def best(user: int, m: int) -> tuple[np.ndarray, np.ndarray]:
        seen = items[starts[user] : starts[user + 1]]
        length = len(latest := seen[-SASREC_LENGTH:])
        inputs = (vectors(latest) + places.weight[:length])[None]
        scores = vectors.weight @ blocks(inputs, causal[:length, :length], is_causal=True)[0, -1]
        scores, numbers = scores.index_fill_(0, seen, -torch.inf).topk(m)
        return numbers.numpy(), scores.numpy()

    return _service(data, best)


def _data() -> Interactions:
    return datasets.SETS[os.environ["SET"]](Path(os.environ["DATA"]))


def _service(data: Interactions, best: Best) -> FastAPI:
    """The usual service, at its best: no key, no metrics, no thread pool, one BLAS thread."""
    users = {user_id: number for number, user_id in enumerate(data.users)}
    api, titles, item_ids = FastAPI(), data.catalogue.titles, list(data.items)

    @api.get("/users/{user_id}/recommendations")
    async def recommend(user_id: str, m: int = 10):
        found = zip(*(column.tolist() for column in best(users[user_id], m)), strict=True)
        return {"items": [{"item_id": item_ids[n], "score": s, "title": titles[n]} for n, s in found]}

    gc.freeze()  # as Lacuna does
    return api


def compare(
    name: str, ours: tuple[str, list[Call]], peers: dict[str, str], calls: list[Call], rounds: int
) -> None:
    """The servers take turns, and each figure is the median of its rounds."""
    sides = [ours, *((url, calls) for url in peers.values())]
    runs = [[wrk(*side, seconds=2) for side in sides] for _ in range(rounds)]
    mine, *theirs = (
        Load(*map(statistics.median, zip(*side, strict=True))) for side in zip(*runs, strict=True)
    )
    ratios = (
        f"{mine.per_second / its.per_second:.1f}× {peer} ({its.per_second:,.0f}/s)"
        for peer, its in zip(peers, theirs, strict=True)
    )
    print(f"{name:18}{mine}   | {', '.join(ratios)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=datasets.SETS)
    parser.add_argument("--home", type=Path, help="keep the trained store here, or take it from here")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    data, rng = datasets.SETS[options.name](options.data), np.random.default_rng(0)
    users = rng.permutation(len(data.users))[:5_000].tolist()
    stored = [Call("GET", f"/users/{data.users[user]}/recommendations?m=10") for user in users]
    histories = ([data.items[item] for item in data.strengths[[user]].indices.tolist()] for user in users)
    supplied = [Call("POST", "/recommendations", {"history": history}) for history in histories]
    now = np.fmax.reduce(data.log.timestamps)
    when = {} if np.isnan(now) else {"timestamp": now}
    news = [
        {"user_id": data.users[u], "item_id": data.items[rng.integers(len(data.items))], **when}
        for u in users
    ]

    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        trained = options.home or Path(folder, "trained")
        if not trained.exists():
            datasets.train(data, trained)
        url, _ = servers.enter_context(serving_lacuna(shutil.copytree(trained, Path(folder, "home"))))
        variables = {"DATA": str(options.data), "SET": options.name}
        peers = {
            peer: servers.enter_context(serving_peer(f"{__spec__.name}:{peer.lower()}_service", **variables))[
                0
            ]
            for peer in (["implicit", "SASRec"] if when else ["implicit"])
        }
        compare("a stored user", (url, stored), peers, stored, options.rounds)
        compare("supplied history", (url, supplied), peers, stored, options.rounds)
        with httpx.Client(headers=HEADERS, trust_env=False, timeout=60) as client:
            client.post(f"{url}/feedback", json={"feedback": news}).raise_for_status()
        compare("after a new event", (url, stored), peers, stored, options.rounds)


if __name__ == "__main__":
    main()
