"""One list through `lacuna_client`, beside a bare httpx call to the same server.

python -m benchmarks.client
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx

import lacuna
from benchmarks.load import HEADERS, KEY, serving_lacuna
from lacuna_client import AsyncClient, Client

USERS = [f"user-{number}" for number in range(200)]
ROUNDS = 25


def stock(home: Path) -> None:
    """No model, so that the server is at its quickest and hides as little of a client's cost as it can."""
    with lacuna.open(home) as shop:
        shop.add_items({"item_id": n, "title": f"A Short History of Item {n}"} for n in range(200))
        shop.add_feedback({"user_id": user, "item_id": n} for n, user in enumerate(USERS))


def compare(name: str, ours: Callable[[], object], bare: Callable[[], object]) -> None:
    """The two take turns, and each figure is the median of its rounds."""

    def rate(ask_all: Callable[[], object]) -> float:
        start = time.perf_counter()
        ask_all()
        return len(USERS) / (time.perf_counter() - start)

    rounds = [(rate(ours), rate(bare)) for _ in range(ROUNDS)]
    mine, its = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name:12}{mine:7,.0f}/s   | httpx {its:7,.0f}/s   | {mine / its:.0%} of its rate", flush=True)


def blocking(url: str) -> None:
    with (
        Client(url, KEY, trust_env=False) as client,
        httpx.Client(headers=HEADERS, trust_env=False) as http,
    ):
        compare(
            "Client",
            lambda: [client.recommend(user, m=10) for user in USERS],
            lambda: [http.get(f"{url}/users/{user}/recommendations?m=10").json() for user in USERS],
        )


def awaiting(url: str) -> None:
    client, http = AsyncClient(url, KEY, trust_env=False), httpx.AsyncClient(headers=HEADERS, trust_env=False)

    async def ours() -> object:
        return [await client.recommend(user, m=10) for user in USERS]

    async def bare() -> object:
        return [(await http.get(f"{url}/users/{user}/recommendations?m=10")).json() for user in USERS]

    with asyncio.Runner() as runner:
        compare("AsyncClient", lambda: runner.run(ours()), lambda: runner.run(bare()))
        runner.run(client.close())
        runner.run(http.aclose())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        stock(Path(folder))
        with serving_lacuna(Path(folder)) as (url, _):
            blocking(url)
            awaiting(url)
