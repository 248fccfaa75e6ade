import csv
import gzip
import json
import os

import numpy as np
import polars as pl
import pytest

from lacuna.files.writing import write
from lacuna_client.errors import Invalid


def test_text_that_starts_like_a_formula_is_escaped_and_numbers_are_not(tmp_path):
    text = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\t=1", " =1", "'=1", "-5", "+1.5e3", "'tis", "a=b"]
    write(tmp_path / "out.csv", [pl.DataFrame({"text": text, "score": -0.5})])
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["'" * (at < 7) + cell, "-0.5"] for at, cell in enumerate(text)]


def test_batches_of_factors(tmp_path):
    frame = pl.DataFrame({"id": ["a", "b", "c"], "factors": np.arange(6, dtype=np.float32).reshape(3, 2)})
    for name in ("out.parquet", "out.csv.gz", "out.JSONL", "out.json"):
        assert write(tmp_path / name, [frame.head(0), frame.head(2), frame.tail(1)]) == 3
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).startswith(b'id,factors\na,"[0.0,1.0]"\nb')
    assert list(map(json.loads, (tmp_path / "out.JSONL").read_text().splitlines())) == frame.to_dicts()
    assert json.loads((tmp_path / "out.json").read_text()) == frame.to_dicts()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def frames():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / name, frames())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_link_is_followed_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "link.csv").symlink_to("real.csv")
    write(tmp_path / "link.csv", [pl.DataFrame({"a": [1]})])
    assert (tmp_path / "real.csv").read_text() == "a\n1\n"
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(Invalid, match="not an ordinary file"):
        write(tmp_path / "pipe.csv", [])


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet.gz", "missing/out.csv"])
def test_bad_path_fails_before_any_work(tmp_path, name):
    with pytest.raises(Invalid):
        write(tmp_path / name, map(pytest.fail, ["a frame was asked for"]))
