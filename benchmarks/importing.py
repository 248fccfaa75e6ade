"""The whole of `lacuna import feedback`, beside another installation's, such as the last release.

    python -m benchmarks.importing OTHER/bin/lacuna [--postgresql URL] [--millions N]

URL names a server on which the benchmark may create and drop databases.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psycopg
from sqlalchemy import make_url

from lacuna.files.writing import write

MILLION = 10**6
LACUNA = Path(sys.executable).with_name("lacuna")

# A child's peak includes its parent's size at the fork, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "use = resource.getrusage(resource.RUSAGE_CHILDREN); print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # the command's, without a database server's
    mebibytes: float


def shop_log(rows: int, parts: int = 1) -> Iterator[pl.DataFrame]:
    """Distinct pairs in order of time, so that users and items come at random; 40 rows to a user."""
    rng = np.random.default_rng(0)
    for part in np.split(rng.choice(rows * parts // 40 * 10_000, rows * parts, replace=False), parts):
        yield pl.DataFrame({"pair": part, "rating": rng.integers(1, 6, rows)}).select(
            user_id=pl.format("u{}", pl.col("pair") // 10_000),
            item_id=pl.format("i{}", pl.col("pair") % 10_000),
            rating="rating",
            timestamp=1_700_000_000 + pl.int_range(rows),
        )


@contextmanager
def empty_store(lacuna: Path, server: str | None) -> Iterator[dict[str, str]]:
    """The environment of a command that is to use it."""
    name = f"benchmark_{uuid.uuid4().hex}"
    url = make_url(server).set(database=name).render_as_string(hide_password=False) if server else ""

    def administer(command: str) -> None:
        if server:
            with psycopg.connect(server, autocommit=True) as connection:
                connection.execute(f"{command} DATABASE {name}")

    administer("CREATE")
    try:
        with tempfile.TemporaryDirectory() as home:
            environment = os.environ | {"LACUNA_HOME": home, "LACUNA_DATABASE_URL": url}
            subprocess.run([lacuna, "migrate"], env=environment, check=True, capture_output=True)
            yield environment
    finally:
        administer("DROP")


def cost(lacuna: Path, path: Path, server: str | None) -> Cost:
    with empty_store(lacuna, server) as environment:
        command = [sys.executable, "-c", _MEASURE, str(lacuna), "import", "feedback", str(path)]
        start = time.perf_counter()
        cpu_seconds, kibibytes = map(float, subprocess.check_output(command, env=environment).split())
        return Cost(time.perf_counter() - start, cpu_seconds, kibibytes / 1024)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the `lacuna` command to compare with")
    parser.add_argument("--postgresql", metavar="URL", help="measure this server instead of SQLite")
    parser.add_argument("--repeats", type=int, default=3)
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--millions", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "log.csv"), shop_log(MILLION, options.millions))
        runs = [
            [cost(lacuna, path, options.postgresql) for lacuna in (LACUNA, options.other)]
            for _ in range(options.repeats)
        ]
    ours, other = (
        Cost._make(map(statistics.median, zip(*own, strict=True))) for own in zip(*runs, strict=True)
    )
    for name, one in (("this", ours), ("other", other)):
        print(f"{name:5}  {one.seconds:.2f} s, {one.cpu_seconds:.2f} CPU-s, at most {one.mebibytes:.0f} MiB")
    print(
        f"rate: {other.seconds / ours.seconds:.2f}x; by CPU time {other.cpu_seconds / ours.cpu_seconds:.2f}x"
    )


if __name__ == "__main__":
    main()
