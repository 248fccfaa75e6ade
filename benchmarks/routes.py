"""Every route's latency and rate, on a copy of a trained embedded store.

python -m benchmarks.routes HOME [--only PATTERN] [--seconds 1] [--in-place]
"""

import argparse
import math
import random
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from benchmarks.load import HEADERS, Call, Load, serving_lacuna, wrk

CALLS = 3_000  # so many that a cache cannot serve them
CLIENTS = 16
ONCE = 10  # calls of a route that cannot be repeated
PLAIN_PATHS = "/items", "/users", "/feedback", "/readyz", "/metrics", "/"
PLAIN_PATHS += tuple(
    f"/admin/{name}"
    for name in ("status", "jobs", "models", "imports", "reports", "scenarios", "experiments/timed")
)
EXPERIMENT = {"scenario": "timed", "variants": {"a": {"share": 0.5}, "b": {"share": 0.5, "m": 8}}}


class Traffic:
    """Random calls about the store's own users, items and words."""

    def __init__(self, client: httpx.Client) -> None:
        self._random, self._serial = random.Random(0), count()
        self.users = [user["user_id"] for user in client.get("/users?limit=1000").json()["users"]]
        catalogue = client.get("/items?limit=1000").json()["items"]
        self.items = [item["item_id"] for item in catalogue]
        self._words = [word for item in catalogue for word in (item["title"] or "").split() if word.isalpha()]
        attributes = catalogue[0]["attributes"] or {}
        self._number = next((name for name, value in attributes.items() if type(value) is float), "age_days")
        self._tag = next((tag for item in catalogue for tag in item["tags"]), "none")
        first_pages = (client.get(self.listing(user).path).json() for user in self.users[:100])
        client.put("/admin/scenarios/timed", json={"m": 10}).raise_for_status()
        client.put("/admin/experiments/timed", json=EXPERIMENT).raise_for_status()
        self._cursors = [
            (user, page["next_cursor"]) for user, page in zip(self.users, first_pages, strict=False)
        ]

    def user(self) -> str:
        return self._random.choice(self.users)

    def item(self) -> str:
        return self._random.choice(self.items)

    def text(self) -> str:
        return " ".join(self._random.choices(self._words, k=4))

    def listing(self, user: str | None = None, **query: Any) -> Call:
        return Call("GET", f"/users/{quote(user or self.user(), safe='')}/recommendations?{urlencode(query)}")

    def second_page(self) -> Call:
        user, cursor = self._random.choice(self._cursors)
        return self.listing(user, cursor=cursor)

    def feedback(self, rows: int) -> Call:
        """The weight is new each time, so that every row is a change."""
        feedback = [
            {"user_id": self.user(), "item_id": self.item(), "weight": 1 + self._random.random()}
            for _ in range(rows)
        ]
        return Call("POST", "/feedback", {"feedback": feedback})

    def new_item(self) -> Call:
        return Call(
            "POST", "/items", {"items": [{"item_id": f"new-{next(self._serial)}", "title": self.text()}]}
        )

    def routes(self) -> dict[str, Callable[[], Call]]:
        """Reads come first, since writes leave the stored lists behind."""
        user, item, text = self.user, self.item, self.text

        def get(path: str) -> Callable[[], Call]:
            parts = {"user": user, "item": item, "text": text}
            return lambda: Call("GET", path.format(**{k: quote(v(), safe="") for k, v in parts.items()}))

        def post(path: str, body: Callable[[], Any]) -> Callable[[], Call]:
            return lambda: Call("POST", path, body())

        return {
            "recommendations": self.listing,
            "… unknown user": lambda: self.listing("a stranger"),
            "… scored afresh": lambda: self.listing(keep_seen="true"),
            "… tag": lambda: self.listing(tag=self._tag),
            "… second page": self.second_page,
            "… m=1000": lambda: self.listing(m=1000),
            "… a filter": lambda: self.listing(filter=f"{self._number} > 10"),
            "… a new value in it": lambda: self.listing(
                filter=f"{self._number} > :least", **{"param.least": 20 * self._random.random()}
            ),
            "… a boost and a cap": lambda: self.listing(
                boost=f"CASE WHEN {self._number} > 10 THEN 2 END", max_per="tags:2"
            ),
            "… a pin": lambda: self.listing(pin=f"{item()}:2"),
            "… explore": lambda: self.listing(explore=0.2),
            "… an experiment": lambda: self.listing(scenario="timed"),
            "… diversity": lambda: self.listing(diversity=0.5),
            "… explain": lambda: self.listing(explain="true"),
            "… history of 20": post("/recommendations", lambda: {"history": [item() for _ in range(20)]}),
            "… basket of 3": post("/recommendations", lambda: {"basket": [item() for _ in range(3)]}),
            "… text": post("/recommendations", lambda: {"text": text()}),
            "… 100 candidates": post(
                "/recommendations", lambda: {"user_id": user(), "candidates": [item() for _ in range(100)]}
            ),
            "… 100 users": post("/recommendations", lambda: {"user_ids": [user() for _ in range(100)]}),
            "similar items": get("/items/{item}/similar"),
            "… personalised": get("/items/{item}/similar?user_id={user}"),
            "together": get("/items/{item}/together"),
            "again": get("/users/{user}/again"),
            "trending": get("/trending"),
            "audience": get("/items/{item}/audience"),
            "similar users": get("/users/{user}/similar"),
            "search": get("/search?q={text}"),
            "search, personalised": get("/search?q={text}&user_id={user}"),
            "impute, 10 pairs": post(
                "/impute", lambda: {"pairs": [{"user_id": user(), "item_id": item()} for _ in range(10)]}
            ),
            "titles/generate": post("/titles/generate", lambda: {"item_ids": [item(), item()], "n": 1}),
            "titles/fill": post("/titles/fill", lambda: {"title": f"{text()} _"}),
            "get item": get("/items/{item}"),
            "get user": get("/users/{user}"),
            "token": post("/tokens", lambda: {"user_id": user()}),
            **{path: get(path) for path in PLAIN_PATHS},
            "mix, 10% writes": lambda: self.feedback(1) if self._random.random() < 0.1 else self.listing(),
            "post feedback, 1 row": lambda: self.feedback(1),
            "post feedback, 100 rows": lambda: self.feedback(100),
            "patch item": lambda: Call("PATCH", get("/items/{item}")().path, {"attributes": {"a": text()}}),
            "post item": self.new_item,
        }

    def unrepeatable(self) -> dict[str, list[Call]]:
        users, items = ([quote(id_, safe="") for id_ in ids] for ids in (self.users, self.items))
        pairs = zip(users[:ONCE], self.users[-ONCE:], strict=True)
        return {
            "put scenario": [Call("PUT", f"/admin/scenarios/s{m}", {"m": 1 + m}) for m in range(ONCE)],
            "merge users": [Call("POST", f"/users/{user}/merge", {"from": other}) for user, other in pairs],
            "delete user": [Call("DELETE", f"/users/{user}") for user in users[:ONCE]],
            "delete item": [Call("DELETE", f"/items/{item}") for item in items[:ONCE]],
        }


def measure(client: httpx.Client, make: Callable[[], Call], seconds: int) -> str:
    method, path, body = make()
    first = client.request(method, path, json=body)
    if first.status_code == httpx.codes.CONFLICT:
        return "no model"
    url, calls = str(client.base_url), CALLS // (1 + len(str(body)) // 200)
    try:
        alone = wrk(url, [make() for _ in range(calls)], seconds=seconds, connections=1)
    except SystemExit:
        if not path.startswith("/titles"):  # which may rightly find nothing to say
            raise
        return f"some were refused |{once_each(client, [make() for _ in range(ONCE)], checked=False)}"
    rounds = math.ceil(3 * CLIENTS / alone.per_second)  # seconds in which each client gets a few answers
    together = wrk(url, [make() for _ in range(calls)], seconds=max(seconds, rounds), connections=CLIENTS)
    time.sleep(2 * CLIENTS / together.per_second)  # the server still works on what wrk left behind
    return f"first {1e3 * first.elapsed.total_seconds():6.0f} ms |{alone} |{together}"


def once_each(client: httpx.Client, calls: list[Call], checked: bool = True) -> Load:
    """For what cannot be repeated, and so cannot be timed by wrk."""
    seconds = []
    for method, path, body in calls:
        start = time.perf_counter()
        answer = client.request(method, path, json=body)
        seconds.append(time.perf_counter() - start)
        if checked:
            answer.raise_for_status()
    seconds.sort()
    return Load(len(calls) / sum(seconds), 1e3 * seconds[len(calls) // 2], 1e3 * seconds[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the routes' names")
    parser.add_argument("--in-place", action="store_true", help="write to HOME itself")
    parser.add_argument("--seconds", type=int, default=1)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        home = options.home if options.in_place else shutil.copytree(options.home, Path(folder, "home"))
        start = time.perf_counter()
        with (
            serving_lacuna(home) as (url, _),
            httpx.Client(base_url=url, headers=HEADERS, trust_env=False, timeout=120) as client,
        ):
            print(f"ready in {time.perf_counter() - start:.1f} s; one client, then {CLIENTS} at once")
            traffic = Traffic(client)
            for name, make in traffic.routes().items():
                if re.search(options.only, name):
                    print(f"{name:26}{measure(client, make, options.seconds)}", flush=True)
            for name, calls in traffic.unrepeatable().items():
                if re.search(options.only, name):
                    print(f"{name:42}|{once_each(client, calls)}", flush=True)


if __name__ == "__main__":
    main()
