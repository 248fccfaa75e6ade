"""MovieLens ratings as the Ae²I paper splits them, read from a folder that holds ml-100k/ and ml-1m/."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from lacuna.models.feedback import Scale
from lacuna.models.imputer.data import Ratings
from lacuna.models.vocabulary import Vocabulary

NAMES = ["ml-100k", "ml-1m"]
COLUMNS = ["user_id", "item_id", "rating"]


def split(folder: Path, name: str, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Training and test rows: ML-100K's u1.base and u1.test, or a random 90:10 cut of ML-1M."""
    if name == "ml-100k":
        base, test = ((folder / name / f"u1.{part}").read_bytes() for part in ("base", "test"))
        return _rows(base), _rows(test)
    rows = _rows(gzip.decompress((folder / name / "ratings.dat.gz").read_bytes()).replace(b"::", b"\t"))
    held = np.random.default_rng(seed).random(len(rows)) < 0.1
    return rows.filter(~held), rows.filter(held)


def ratings(rows: pl.DataFrame) -> Ratings:
    ids, numbers = zip(*(np.unique(rows[name], return_inverse=True) for name in COLUMNS[:2]), strict=True)
    values = csr_array((rows["rating"].to_numpy(), tuple(np.int32(numbers))), dtype=np.float32)
    return Ratings(*(Vocabulary.of(map(str, own)) for own in ids), values, Scale.holding(values.data))


def _rows(text: bytes) -> pl.DataFrame:
    table = pl.read_csv(text, has_header=False, separator="\t")
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=False)))  # without the timestamps
