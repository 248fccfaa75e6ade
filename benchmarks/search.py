"""Search over HTTP beside release 0.1.0: what it finds in real catalogues, and its rate at 200,000 items.

    python -m benchmarks.search DATA FOLDER --baseline PATH/TO/0.1.0/bin/lacuna [--catalogues NAME ...]

DATA holds online-retail/, amazon-beauty/ and citeulike-a/. The baseline trains a store for each catalogue,
which stays in FOLDER, and both releases serve that model. Only titles are imported. So a category or a
reader's tag is a query whose right answers are known, and that the index has never seen.
"""

import argparse
import random
import shutil
import statistics
import string
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import httpx
import polars as pl

from benchmarks import datasets
from benchmarks.load import HEADERS, Call, environment, serving, serving_lacuna, wrk

LARGE = 200_000
LONG_WORD = 5  # letters

Search = Callable[[str, int], list[str]]


class Catalogue(NamedTuple):
    titles: dict[str, str]
    topics: dict[str, set[str]]  # the items under each category or tag


def shop(data: Path, name: str) -> Catalogue:
    rows = pl.read_csv(data / name / "items.csv.gz", infer_schema=False).fill_null("").to_dicts()
    topics = defaultdict(set)
    for row in rows:
        for category in filter(None, row.get("tags", "").split("|")):
            topics[category].add(row["item_id"])
    return Catalogue({row["item_id"]: row["title"] for row in rows}, topics)


def citeulike(data: Path, name: str) -> Catalogue:
    articles, topics = datasets.citeulike(data), defaultdict(set)
    tags, tagged = ((data / name / file).read_text().splitlines() for file in ("tags.dat", "item-tag.dat"))
    for item_id, line in zip(articles.items, tagged, strict=True):
        for tag in line.split()[1:]:
            topics[tags[int(tag)].replace("_", " ").replace("-", " ")].add(item_id)
    return Catalogue(dict(zip(articles.items, articles.catalogue.titles, strict=True)), topics)


def large(data: Path, _: str) -> Catalogue:
    """Each title is the beginning of a real one and the end of another from the same catalogue."""
    rng, real = random.Random(0), [CATALOGUES[name](data, name) for name in REAL]
    shelves = [[title.split() for title in catalogue.titles.values()] for catalogue in real]
    pairs = (rng.choices(shelf, k=2) for shelf in rng.choices(shelves, map(len, shelves), k=LARGE))
    titles = {f"i{n}": " ".join(a[: len(a) // 2 + 1] + b[len(b) // 2 :]) for n, (a, b) in enumerate(pairs)}
    return Catalogue(
        titles, {topic: items for catalogue in real for topic, items in catalogue.topics.items()}
    )


CATALOGUES = {"online-retail": shop, "amazon-beauty": shop, "citeulike-a": citeulike, "large": large}
REAL = list(CATALOGUES)[:-1]


def train(catalogue: Catalogue, home: Path, baseline: str) -> None:
    """Search reads no feedback, but training needs some."""
    rng, ids = random.Random(0), list(catalogue.titles)
    likes = {"user_id": [f"u{n % 200}" for n in range(2_000)], "item_id": rng.choices(ids[:300], k=2_000)}
    home.mkdir(parents=True)
    pl.DataFrame({"item_id": ids, "title": list(catalogue.titles.values())}).write_csv(home / "items.csv")
    pl.DataFrame(likes).write_csv(home / "feedback.csv")
    imports = [("import", entity, home / f"{entity}.csv") for entity in ("items", "feedback")]
    for words in (*imports, ("train", "recommender")):
        subprocess.run([baseline, *words], env=environment(home), check=True, stdout=subprocess.DEVNULL)


def misspelt(title: str, rng: random.Random) -> str:
    """Its first five words, with a letter dropped from each long one."""
    words = [(word, rng.randrange(len(word))) for word in title.split()[:5]]
    return " ".join(word[:n] + word[n + 1 :] if len(word) >= LONG_WORD else word for word, n in words)


def nonsense(rng: random.Random) -> str:
    return " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 10))) for _ in range(rng.randint(1, 3))
    )


def topics_of(catalogue: Catalogue) -> list[str]:
    return sorted(topic for topic, items in catalogue.topics.items() if len(items) >= 30)


def quality(search: Search, catalogue: Catalogue, count: int, seed: int) -> str:
    rng, titles, topics = random.Random(seed), catalogue.titles, topics_of(catalogue)
    ids = rng.sample([item_id for item_id, title in titles.items() if title.strip()], count)
    topics = rng.sample(topics, min(count, len(topics)))
    figures = {
        "id first": [search(item_id, 1) == [item_id] for item_id in ids],
        "misspelt in top 5": [item_id in search(misspelt(titles[item_id], rng), 5) for item_id in ids],
        "nonsense finds nothing": [not search(nonsense(rng), 1) for _ in ids],
        "topics' precision@10": [len(catalogue.topics[t].intersection(search(t, 10))) / 10 for t in topics],
    }
    return "   ".join(f"{name} {statistics.mean(values):.3f}" for name, values in figures.items() if values)


def compare_rates(ours: str, theirs: str, catalogue: Catalogue) -> None:
    """The two servers take turns, and each figure is the median of its rounds."""
    rng = random.Random(0)
    titles = rng.sample(list(filter(str.split, catalogue.titles.values())), 2_000)
    for name, queries in [
        ("three words", [" ".join(title.split()[:3]) for title in titles]),
        ("five, misspelt", [misspelt(title, rng) for title in titles]),
        ("topics", topics_of(catalogue)),
    ]:
        calls = [Call("GET", f"/search?q={quote(query, safe='')}") for query in queries]
        _warming, *rounds = [
            [wrk(url, calls, seconds=2).per_second for url in (ours, theirs)] for _ in range(4)
        ]
        mine, its = map(statistics.median, zip(*rounds, strict=True))
        print(f"  {name:16}{mine:6,.0f}/s   | 0.1.0 {its:6,.0f}/s   | {mine / its:.1f}× the rate", flush=True)


@contextmanager
def searching(url: str) -> Iterator[Search]:
    with httpx.Client(base_url=url, headers=HEADERS, trust_env=False, timeout=60) as client:

        def search(q: str, m: int) -> list[str]:
            answer = client.get("/search", params={"q": q, "m": m}).raise_for_status()
            return [entry["item_id"] for entry in answer.json()["items"]]

        yield search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--baseline", required=True, help="the `lacuna` command of release 0.1.0")
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=list(CATALOGUES))
    parser.add_argument("--queries", type=int, default=500, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    for name in options.catalogues:
        catalogue = CATALOGUES[name](options.data, name)
        home, upgraded = options.folder.absolute() / name, options.folder.absolute() / f"{name}-upgraded"
        if not home.exists():
            train(catalogue, home, options.baseline)
        if not upgraded.exists():
            shutil.copytree(home, upgraded)
        print(f"{name}, {len(catalogue.titles):,} items", flush=True)
        baseline = serving([options.baseline, "serve"], environment(home))
        with serving_lacuna(upgraded) as (ours, _), baseline as (theirs, _):
            if name not in REAL:
                compare_rates(ours, theirs, catalogue)
                continue
            for release, url in (("this", ours), ("0.1.0", theirs)):
                with searching(url) as search:
                    print(
                        f"  {release:7}{quality(search, catalogue, options.queries, options.seed)}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
