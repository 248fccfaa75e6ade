"""Each command's wall time, from start to exit, on a trained embedded store. It adds some rows to the store.

    python -m benchmarks.commands HOME [--only PATTERN]

`benchmarks.scale`, `training` and `imputer` time the imports of whole files and the trainings.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.load import lacuna

USERS = 1_000

COMMANDS = [
    "--help",
    "keys",
    "migrate",
    "models list",
    "imports list",
    "export items {folder}/items.parquet",
    "export feedback {folder}/feedback.parquet",
    "export recommendations {folder}/some.csv --users {folder}/users.csv --titles",
    "export factors {folder}/factors.parquet",
    "export titles {folder}/titles.csv",
    "impute pairs {folder}/pairs.csv {folder}/ratings.csv",
    "import feedback {folder}/pairs.csv",
    "backup {folder}/backup.db",
]


def write_inputs(home: Path, folder: Path) -> None:
    if not (events := folder / "feedback.parquet").exists():
        lacuna(home, "export", "feedback", events)
    pairs = pl.scan_parquet(events).select("user_id", "item_id").gather_every(37).head(USERS).collect()
    pairs.select("user_id").write_csv(folder / "users.csv")
    pairs.with_columns(pl.col("item_id").reverse()).write_csv(folder / "pairs.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the commands")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        for command in filter(re.compile(options.only).search, COMMANDS):
            if re.search("users.csv|pairs.csv", command):
                write_inputs(options.home, Path(folder))
            try:
                outcome = f"{lacuna(options.home, *command.format(folder=folder).split()):8.1f} s"
            except subprocess.CalledProcessError:
                outcome = "  refused"
            print(f"{command.split(' {')[0]:26}{outcome}", flush=True)


if __name__ == "__main__":
    main()
