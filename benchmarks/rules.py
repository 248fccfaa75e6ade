"""Lists over HTTP with a filter, a boost and a cap, beside the same lists without, while stock changes.

    python -m benchmarks.rules HOME [HOME ...]

Each HOME is a trained SQLite store, such as those that `benchmarks.serving` and `benchmarks.scale` keep.
A copy of it is given a price, a stock level, a margin and a brand for every item.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import httpx
import polars as pl

from benchmarks.load import HEADERS, Call, lacuna, serving_lacuna, wrk

CHANGES_A_SECOND = 100
REQUESTS = 4_000  # different ones, which is more than any cache of results holds
HISTORY = 20
RULES = {"filter": "stock > 0 AND price < :most", "boost": "CASE WHEN margin > 0.3 THEN 2 ELSE 1 END"}


def stock(home: Path, rng: random.Random) -> list[str]:
    lacuna(home, "export", "items", home / "items.parquet")
    ids = pl.read_parquet(home / "items.parquet")["item_id"].to_list()
    attributes = {
        "price": [rng.randrange(100, 10_000) / 100 for _ in ids],
        "stock": [rng.randrange(5) for _ in ids],
        "margin": [rng.randrange(60) / 100 for _ in ids],
        "brand": [f"brand {int(200 ** rng.random())}" for _ in ids],  # Zipf's law
    }
    pl.DataFrame({"item_id": ids, **attributes}).write_parquet(home / "items.parquet")
    lacuna(home, "import", "items", home / "items.parquet", "--attributes", "all")
    return ids


@contextmanager
def changing_stock(client: httpx.Client, ids: list[str]) -> Iterator[None]:
    stop, rng, start, changes = threading.Event(), random.Random(0), time.monotonic(), [0] * 4

    def change(writer: int) -> None:
        while not stop.wait(
            start + (len(changes) * changes[writer] + writer) / CHANGES_A_SECOND - time.monotonic()
        ):
            patch = {"attributes": {"stock": rng.randrange(5)}}
            client.patch(f"/items/{quote(rng.choice(ids), safe='')}", json=patch).raise_for_status()
            changes[writer] += 1

    writers = [threading.Thread(target=change, args=[writer]) for writer in range(len(changes))]
    for writer in writers:
        writer.start()
    try:
        yield
    finally:
        stop.set()
        for writer in writers:
            writer.join()
        print(f"  stock changed {sum(changes) / (time.monotonic() - start):.0f} times a second")


def requests(
    users: list[str], ids: list[str], rng: random.Random
) -> dict[str, tuple[list[Call], list[Call]]]:
    """Each kind of list, without rules and with them. Every request has a price limit of its own."""
    limits = [round(rng.uniform(20, 100), 2) for _ in range(REQUESTS)]
    paths = [f"/users/{quote(rng.choice(users), safe='')}/recommendations?m=10" for _ in limits]
    queries = [urlencode(RULES | {"max_per": "brand:2", "param.most": most}) for most in limits]
    bodies = [{"history": rng.sample(ids, HISTORY)} for _ in limits]
    options = [RULES | {"max_per": {"brand": 2}, "params": {"most": most}} for most in limits]
    return {
        "stored users": (
            [Call("GET", path) for path in paths],
            [Call("GET", f"{path}&{query}") for path, query in zip(paths, queries, strict=True)],
        ),
        "supplied history": (
            [Call("POST", "/recommendations", body) for body in bodies],
            [Call("POST", "/recommendations", body | own) for body, own in zip(bodies, options, strict=True)],
        ),
    }


def measure(home: Path, rounds: int) -> None:
    """The two take turns, and each figure is the median of its rounds."""
    rng = random.Random(0)
    ids = stock(home, rng)
    print(f"{len(ids):,} items", flush=True)
    with (
        serving_lacuna(home) as (url, _),
        httpx.Client(base_url=url, headers=HEADERS, trust_env=False, timeout=60) as client,
    ):
        users = [user["user_id"] for user in client.get("/users?limit=1000").json()["users"]]
        with changing_stock(client, ids):
            for name, sides in requests(users, ids, rng).items():
                _warming, *runs = [
                    [wrk(url, calls, seconds=2).per_second for calls in sides] for _ in range(rounds + 1)
                ]
                plain, ruled = map(statistics.median, zip(*runs, strict=True))
                print(
                    f"  {name:18}{ruled:7,.0f}/s   | without {plain:7,.0f}/s   | {ruled / plain:.0%}",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("homes", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for home in options.homes:
        with tempfile.TemporaryDirectory() as folder:
            measure(shutil.copytree(home, Path(folder, "home")), options.rounds)


if __name__ == "__main__":
    main()
