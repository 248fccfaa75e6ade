"""Importing feedback, against pandas' read_csv and to_sql into the same indexed table.

    python -m benchmarks.importing --data DIR [--postgresql URL] [--command]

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
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psycopg
from sqlalchemy import make_url

from lacuna.engine.transfer import import_file
from lacuna.files.options import ReadOptions
from lacuna.files.rows import read_records
from lacuna.files.writing import write
from lacuna.settings import Settings
from lacuna.store.database import Database

MILLION = 10**6
Load = Callable[[Database, Path], object]


def movielens(data: Path) -> Iterator[pl.DataFrame]:
    """In the published order, by user."""
    columns = "user_id,item_id,rating"
    records = read_records(data / "ml-1m/ratings.dat.gz", "feedback", ReadOptions(columns=columns))
    return (batch.select(columns.split(",")) for batch in records.batches)


def shop_log(millions: int) -> Iterator[pl.DataFrame]:
    """Distinct pairs in order of time, so that users and items come at random; 40 rows to a user."""
    rng = np.random.default_rng(0)
    users = 25_000 * millions
    for part in np.split(rng.choice(users * 10_000, millions * MILLION, replace=False), millions):
        yield pl.DataFrame({"pair": part, "rating": rng.integers(1, 6, MILLION)}).select(
            user_id=pl.format("u{}", pl.col("pair") // 10_000),
            item_id=pl.format("i{}", pl.col("pair") % 10_000),
            rating="rating",
            timestamp=1_700_000_000 + pl.int_range(MILLION),
        )


@contextmanager
def empty_store(server: str | None) -> Iterator[Database]:
    name = f"benchmark_{uuid.uuid4().hex}"
    url = server and make_url(server).set(database=name).render_as_string(hide_password=False)

    def administer(command: str) -> None:
        if server:
            with psycopg.connect(server, autocommit=True) as connection:
                connection.execute(f"{command} DATABASE {name}")

    administer("CREATE")
    try:
        with (
            tempfile.TemporaryDirectory() as home,
            closing(Database(Settings(home=Path(home), database_url=url))) as db,
        ):
            yield db
    finally:
        administer("DROP")


def lacuna(db: Database, path: Path) -> None:
    import_file(db, "feedback", path)


def pandas(db: Database, path: Path) -> None:
    with db.write() as connection:
        _read_csv(path).to_sql("feedback", connection, if_exists="append", index=False)


def pandas_on_sqlite3(db: Database, path: Path) -> None:
    """Without SQLAlchemy, which pandas allows for SQLite alone."""
    with db.write() as connection:
        driver = connection.connection.driver_connection
        _read_csv(path).to_sql("feedback", driver, if_exists="append", index=False)


def _read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}).assign(kind="like")


def seconds(load: Load, path: Path, server: str | None) -> float:
    with empty_store(server) as db:
        start = time.perf_counter()
        load(db, path)
        return time.perf_counter() - start


def compare(path: Path, server: str | None, repeats: int) -> None:
    loads = [lacuna, pandas] if server else [lacuna, pandas, pandas_on_sqlite3]
    runs = [[seconds(load, path, server) for load in loads] for _ in range(repeats)]
    ours, *others = map(statistics.median, zip(*runs, strict=True))
    print(f"  {path.stem}: lacuna {ours:.2f} s", end="")
    for load, theirs in zip(loads[1:], others, strict=True):
        print(f"; {load.__name__} {theirs:.2f} s ({theirs / ours:.1f}x)", end="")
    print(flush=True)


def whole_command(path: Path, server: str | None) -> None:
    """The command's time and peak memory. The child reads its own peak, which a fork does not inherit."""
    program = (
        "import atexit, re; from app.cli.main import main; atexit.register(lambda: "
        "print(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1])); main()"
    )
    with empty_store(server) as db:
        store = {"LACUNA_HOME": str(db.settings.home), "LACUNA_DATABASE_URL": db.settings.database_url}
        environment = {name: value for name, value in (os.environ | store).items() if value}
        start = time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, "-c", program, "import", "feedback", path], env=environment
        )
        took, peak = time.perf_counter() - start, int(output.split()[-1]) / 1024
    print(f"  {path.stem}: the command took {took:.2f} s and at most {peak:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--postgresql", metavar="URL", help="measure this server instead of SQLite")
    parser.add_argument("--command", action="store_true", help="the whole command's time and memory (Linux)")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if args.command:
        few = (frame.head(100) for frame in shop_log(1))
        inputs = {"shop-log-100": few, "shop-log-1M": shop_log(1), "shop-log-10M": shop_log(10)}
    else:
        inputs = {"movielens-1M": movielens(args.data), "shop-log-1M": shop_log(1)}
    print("PostgreSQL" if args.postgresql else "SQLite")
    with tempfile.TemporaryDirectory() as folder:
        for name, frames in inputs.items():
            write(path := Path(folder, f"{name}.csv"), frames)
            if args.command:
                whole_command(path, args.postgresql)
            else:
                compare(path, args.postgresql, args.repeats)


if __name__ == "__main__":
    main()
