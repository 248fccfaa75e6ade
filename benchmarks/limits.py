"""The dearest legal and illegal requests of each route, on one API process (Linux only).

    python -m benchmarks.limits [--home TRAINED] [--only WORD]

It prints the server's CPU time, its peak memory under a cap, and the longest that /healthz waited meanwhile.
The store is the demo's bookshop, with 10,000 plain items, 1,000 of the largest size and one user of
100,000 events.
"""

import argparse
import os
import re
import resource
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import Any

import httpx
import orjson

from benchmarks.load import HEADERS, Call, lacuna, serving_lacuna
from lacuna.demo.books import bookshop
from lacuna.files.writing import write
from lacuna_client import limits
from lacuna_client.types.measuring import MOST_VARIANTS

CPU_SECONDS, MEGABYTES = 2, 2_000
ROWS, VALUES = limits.ROWS, limits.BODY_VALUES - 100
WORDS = "bread comets garden history jazz kitchen ocean robots sourdough winter "
PLAIN = [f"plain-{n}" for n in range(ROWS)]
READERS = [f"reader-{n % 500}" for n in range(1_000)]
RULES = {
    "m": 1_000,
    "explain": True,
    "attributes": True,
    "keep_seen": True,
    "diversity": 0.5,
    "explore": 0.5,
    "filter": " OR ".join([*(f"title LIKE '%e%e%e%{n}'" for n in range(8)), "price > 0"]),
    "boost": " + ".join(["price"] * 20),
}

Case = tuple[str, Call]


def items(prefix: str, count: int, **fields: Any) -> Call:
    return Call("POST", "/items", {"items": [{"item_id": f"{prefix}-{n}", **fields} for n in range(count)]})


def events(rows: Iterator[dict[str, Any]]) -> Call:
    return Call("POST", "/feedback", {"feedback": list(rows)})


def large_store() -> Iterator[Call]:
    attributes = {"text": "x" * 16_000, "price": 1, "brand": "a"}
    yield items("large", 1_000, title=WORDS * 28, tags=["large"], attributes=attributes)
    plain = (
        {"item_id": id_, "title": WORDS[n % 40 :], "attributes": {"price": 1, "brand": n % 100}}
        for n, id_ in enumerate(PLAIN)
    )
    yield Call("POST", "/items", {"items": list(plain)})
    for start in range(0, 100_000, ROWS):
        numbers = range(start, start + ROWS)
        yield events(
            {"user_id": "heavy", "item_id": f"large-{n % 500}", "timestamp": 1.6e9 + n} for n in numbers
        )


def reads() -> Iterator[Case]:
    query = httpx.QueryParams(RULES)
    for path in ("users/heavy/recommendations", "users/heavy/again", "items/large-1/similar", "trending"):
        yield "every option", Call("GET", f"/{path}?{query}")
    yield "every option", Call("GET", f"/items/large-1/together?{query}&user_id=heavy")
    yield "every option", Call("GET", f"/search?{query}&user_id=heavy&q={WORDS * 28}")
    for path in ("users/heavy/similar", "items/large-1/audience"):
        yield "m=1000", Call("GET", f"/{path}?m=1000")
    ids = [f"large-{n % 1_000}" for n in range(ROWS)]
    yield "long history", Call("POST", "/recommendations", {"history": ids, "candidates": ids, **RULES})
    yield (
        "large basket",
        Call("POST", "/recommendations", {"basket": ids[:1_000], "user_id": "heavy", **RULES}),
    )
    yield (
        "most kept candidates",
        Call(
            "POST",
            "/recommendations",
            RULES | {"user_id": "heavy", "candidates": PLAIN, "keep_candidates": True},
        ),
    )
    pairs = [{"user_id": f"reader-{n % 500}", "item_id": f"book-{n % 300}"} for n in range(ROWS)]
    anyones = [{"item_id": pair["item_id"]} for pair in pairs]
    given = [{"item_id": f"book-{n % 300}", "rating": 4} for n in range(ROWS)]
    yield "most pairs", Call("POST", "/impute", {"pairs": pairs})
    yield "most pairs and ratings", Call("POST", "/impute", {"pairs": anyones, "ratings": given})
    for subject in ({"description": WORDS * 1_400}, {"item_ids": ids[:1_000]}, {"user_id": "heavy"}):
        yield next(iter(subject)), Call("POST", "/titles/generate", {**subject, "n": 20})
        yield (
            next(iter(subject)),
            Call("POST", "/titles/fill", {**subject, "n": 20, "title": "_ a _ b _ c _"}),
        )
    for path in ("/items?limit=1000", "/users?limit=1000", "/feedback?limit=1000", "/users/heavy"):
        yield "largest page", Call("GET", path)


def batches() -> Iterator[Case]:
    """Lists for many users, each request at one of the limits."""
    pins = [{"item_id": PLAIN[n], "position": 20 * n + 1} for n in range(100)]  # other rules fill the gaps
    explained = RULES | {"attributes": False, "max_per": {"brand": 20}, "pin": pins}
    rules, kept = explained | {"explain": False}, {"candidates": PLAIN, "keep_candidates": True}
    for users, label, options in (
        (1_000, "no rule", {"m": 100}),
        (1_000, "all but explore", rules | {"m": 30, "explore": 0}),
        (400, "every rule", rules | {"m": 75}),
        (30, "every rule", rules),
        (3, "kept candidates", rules | kept),
        (200, "explain", explained | {"m": 25}),
        (1_000, "history", {"m": 100, "history": PLAIN[:200]}),
        (20, "history", rules | {"history": PLAIN}),
        (1_000, "basket", {"m": 100, "basket": PLAIN[:1_000]}),
        (1_000, "candidates", {"m": 100, "candidates": PLAIN}),
        (1_000, "exclusions", {"m": 100, "exclude": PLAIN[:1_900]}),
        (1_000, "text", {"m": 100, "text": "bread"}),
    ):
        body = {"user_ids": READERS[:users], "not_tag": ["large"], **options}
        yield f"{users} users, {label}", Call("POST", "/recommendations", body)
    body = {"user_ids": ["heavy"] * 200, "not_tag": ["large"], **explained, "m": 25}
    yield "200 heavy users, explain", Call("POST", "/recommendations", body)


def definitions() -> Iterator[Case]:
    options = RULES | {"exclude": [f"{n:0256}" for n in range(ROWS)]}
    variants = {f"v{n}": options | {"share": 1 / MOST_VARIANTS} for n in range(MOST_VARIANTS)}
    yield "largest scenario", Call("PUT", "/admin/scenarios/large", options)
    yield (
        "most variants",
        Call("PUT", "/admin/experiments/large", {"scenario": "large", "variants": variants}),
    )
    yield "largest scenario", Call("GET", "/users/heavy/recommendations?scenario=large")
    for path in ("scenarios", "experiments", "experiments/large", "reports?since=1970-01-01"):
        yield "largest scenario", Call("GET", f"/admin/{path}")
    yield "most variants", Call("POST", "/admin/experiments/large/adopt", {"variant": "v1"})


def writes() -> Iterator[Case]:
    share = VALUES // ROWS - 5
    kinds = ({"user_id": "odd", "item_id": "book-1", "kind": f"kind-{n}"} for n in range(ROWS))
    yield "most kinds", events(kinds)
    yield (
        "most users",
        events({"user_id": f"new-{n}", "item_id": f"new-{n}", "rating": 4} for n in range(ROWS)),
    )
    yield "one more", events(iter([{"user_id": "heavy", "item_id": "book-1"}]))
    yield "most events", Call("POST", "/users/signed-in/merge", {"from": "heavy"})
    yield "most events", Call("DELETE", "/items/large-1")
    yield "most events", Call("DELETE", "/users/signed-in")
    yield "most tags", items("tagged", ROWS, tags=[f"t{n}" for n in range(share)])
    yield "most attributes", items("typed", ROWS, attributes={f"a{n}": n for n in range(share)})
    yield "most nesting", items("nested", ROWS, attributes={"a": [{}] * (share // 2)})
    yield "most text", items("wordy", ROWS, description=WORDS * 45)


def refusals(schema: dict[str, Any]) -> Iterator[Case]:
    """In each route's longest list. Every route that takes JSON reads it with the same code."""
    junk = {
        "32 MiB of objects": [{}] * (limits.BODY_BYTES // 3 - 100),
        "most objects": [[{}] * (VALUES // ROWS // 2 - 1)] * ROWS,
        "most unknown fields": [dict.fromkeys(map(str, range(ROWS)), 0)] * (VALUES // ROWS - 1),
        "one huge object": dict.fromkeys(map(str, range(VALUES)), 0),
    }
    for path in ("/recommendations", "/feedback", "/items", "/impute", "/titles/generate", "/tokens"):
        body = schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        fields = schema["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]["properties"]
        field = max(fields, key=lambda name: fields[name].get("maxItems", 0))
        for label, value in junk.items():
            yield label, Call("POST", path, {field: value})
    # Only the work that these have caused shows them to be too large.
    for label, options in {"exclusions": {"exclude": PLAIN}, "bytes": {"m": 100, "tag": ["large"]}}.items():
        yield (
            f"1000 users, too many {label}",
            Call("POST", "/recommendations", {"user_ids": READERS, **options}),
        )


def send(client: httpx.Client, call: Call) -> httpx.Response:
    """The answer's body is thrown away as it comes, unless it explains a refusal."""
    with client.stream(call.method, call.path, content=call.body and orjson.dumps(call.body)) as answer:
        if answer.is_error:
            answer.read()
        else:
            deque(answer.iter_raw(), maxlen=0)
    return answer


def measure(client: httpx.Client, pid: int, label: str, call: Call, legal: bool) -> bool:
    """Whether it got its answer within the bounds. Chores that it sets off count until it is answered."""

    def cpu_seconds() -> float:
        user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    busy = cpu_seconds() - 1
    while cpu_seconds() - busy > 0.02:  # with the chores of the request before
        busy = cpu_seconds()
        time.sleep(0.3)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forget the peak so far
    before, waited = cpu_seconds(), 0.0
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(send, client, call)
        while not answer.done():
            waited = max(waited, client.get("/healthz").raise_for_status().elapsed.total_seconds())
            wait([answer], timeout=0.25)
    seconds, status = cpu_seconds() - before, answer.result().status_code
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1_000
    within = seconds <= CPU_SECONDS and peak <= MEGABYTES and status // 100 == (2 if legal else 4)
    route = f"{call.method} {call.path.partition('?')[0]}"
    figures = f"{status}{seconds:7.2f} CPU-s{peak:7,.0f} MB   /healthz {waited:5.2f} s"
    print(f"{route:36}{label:32}{figures}{'' if within else '   FAILED'}", flush=True)
    if status >= 400 and not within:
        print(f"    {answer.result().json()['detail']:.140}")
    return within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="A trained bookshop to copy, which saves training one.")
    parser.add_argument("--only", default="", help="A pattern for the paths and labels to try.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        home = Path(name, "home")
        if options.home:
            shutil.copytree(options.home, home)
        else:
            for entity, frame in zip(("items", "feedback"), bookshop(), strict=True):
                write(path := Path(name, "rows.parquet"), [frame])
                lacuna(home, "import", entity, path)
            lacuna(home, "train", "recommender", "imputer", LACUNA_ENCODER="none")
        with (
            serving_lacuna(home, LACUNA_ENCODER="none") as (url, server),
            httpx.Client(base_url=url, headers=HEADERS, timeout=300, trust_env=False) as client,
        ):
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (MEGABYTES * 10**6,) * 2)
            for call in large_store():
                send(client, call).raise_for_status()
            cases = [(*case, False) for case in refusals(client.get("/openapi.json").json())]
            cases += [(*case, True) for case in chain(reads(), batches(), definitions(), writes())]
            results = [
                measure(client, server.pid, *case)
                for case in cases
                if re.search(options.only, f"{case[1].path} {case[0]}")
            ]
    print(f"{sum(results)} of {len(results)} requests kept within {CPU_SECONDS} CPU-s and {MEGABYTES:,} MB.")


if __name__ == "__main__":
    main()
