"""A table of any format and encoding comes back as it came, but for its blanks, by command and over HTTP."""

import codecs
import csv
import gzip
import io
import json
import random
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import openpyxl
import polars as pl
import pytest
from typer.testing import CliRunner

from lacuna.cli.main import cli
from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually

NAMES = ["code", "name", "phone", "size", "mass", "price", "day"]
WORDS = {
    "cp1252": ["Muñoz", "Peña; García", "Ibáñez, José"],
    "cp1251": ["Война и мир", "Иван, сын"],
    "cp932": ["千と千尋の神隠し", "東京の天気、晴れ"],
}
AWKWARD = ["=1+1", "@ann", 'say "hi"', "two\nlines", " padded ", "a|b\tc"]


class Form(NamedTuple):
    suffix: str
    encoding: str = "utf-8"
    separator: str = ","
    mark: bytes = b""


FORMS = [
    Form(".csv"),
    Form(".csv", "utf-8", ";", codecs.BOM_UTF8),
    Form(".tsv", "utf-16-le", "\t", codecs.BOM_UTF16_LE),
    Form(".txt", "utf-16-be", "|", codecs.BOM_UTF16_BE),
    *(Form(".csv", encoding, ";") for encoding in WORDS),
    *map(Form, (".csv.gz", ".json", ".jsonl", ".parquet", ".xlsx")),
]


def table(rng, form):
    """Rows of Python values, with blanks among the sizes, masses and prices."""
    rows = []
    for n in range(40):
        mass, name = rng.uniform(10, 99), rng.choice(WORDS.get(form.encoding, ["李雷", "Zoë"]) * 3 + AWKWARD)
        amounts = ["large" if mass > 55 else "small", Decimal(f"{mass:.2f}"), round(90 * mass)]
        if n % 3 == 2:
            amounts[n // 3 % 3] = None
        rows.append([f"{n:04}", name, f"+44 20 {7000 + n}", *amounts, date(2024, 1, 1) + timedelta(n)])
    return rows


def save(rows, form, rng):
    file = io.BytesIO()
    if form.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (NAMES, *rows):
            book.active.append(row)
            book.active.cell(book.active.max_row, 2).data_type = "s"
        book.save(file)
    elif form.suffix == ".parquet":
        pl.DataFrame(rows, NAMES, orient="row").write_parquet(file)
    elif "json" in form.suffix:
        records = [{n: v for n, v in zip(NAMES, row, strict=True) if v or rng.random() < 0.5} for row in rows]
        texts = [json.dumps(record, default=str, ensure_ascii=rng.random() < 0.5) for record in records]
        file.write(("\n".join(texts) if form.suffix == ".jsonl" else f"[{', '.join(texts)}]").encode())
    else:
        end, quoting = rng.choice(["\n", "\r\n"]), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        text = io.StringIO(f"sep=;{end}" * (form.separator == ";"), newline="")
        text.seek(0, io.SEEK_END)
        spelt = ([rng.choice(["", "?"]) if cell is None else cell for cell in row] for row in rows)
        csv.writer(text, delimiter=form.separator, lineterminator=end, quoting=quoting).writerows(
            [NAMES, *spelt]
        )
        file.write(form.mark + text.getvalue().encode(form.encoding))
    return gzip.compress(file.getvalue()) if form.suffix.endswith(".gz") else file.getvalue()


def cells(content, form) -> list[list[Any]]:
    """By another reader than Lacuna's."""
    if form.suffix == ".xlsx":
        return list(map(list, openpyxl.load_workbook(io.BytesIO(content)).active.values))
    if form.suffix == ".parquet":
        frame = pl.read_parquet(content)
        return [[*frame.schema.items()], *map(list, frame.rows())]
    if "json" in form.suffix:
        records = json.loads(content) if form.suffix == ".json" else map(json.loads, content.split(b"\n"))
        return [[record.get(name) for name in NAMES] for record in records]
    content = gzip.decompress(content) if form.suffix.endswith(".gz") else content
    text = content.decode(form.encoding)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=form.separator)
    return [[text.count("\r")], *([None if cell in ("", "?") else cell for cell in row] for row in rows)]


def changed(before, after, form):
    """The number of blanks that were filled, each with a value of its column's type. Nothing else differs."""
    count, old, new = 0, cells(before, form), cells(after, form)
    for row, again in zip(old, new, strict=True):
        for at, (cell, back) in enumerate(zip(row, again, strict=True)):
            if cell is None and back is not None:
                count += 1
                assert type(back) in {type(other[at]) for other in old[-20:]} | {int}
            else:
                assert (type(back), back) == (type(cell), cell)
    return count


def uploads(seed):
    rng = random.Random(seed)
    return [(form, save(table(rng, form), form, rng)) for form in FORMS]


@pytest.mark.parametrize(("form", "content"), uploads(0), ids=[f"{f.suffix} {f.encoding}" for f in FORMS])
def test_by_command(tmp_path, form, content):
    (source := tmp_path / f"in{form.suffix}").write_bytes(content)
    target = tmp_path / f"out{form.suffix}"
    done = CliRunner().invoke(cli, ["impute", "table", str(source), str(target)], catch_exceptions=False)
    count = changed(content, target.read_bytes(), form)
    assert count > 10 and f"Filled {count} of 13 blanks." in done.output


def test_over_http(tmp_path):
    with shop.client_of(Settings(home=tmp_path, encoder="none", **shop.KEYS)) as client:
        sent = [
            (form, content, client.post("/impute/table", content=content)) for form, content in uploads(1)
        ]
        marked = client.post(
            "/impute/table?mark=true&intervals=true&blanks=-", content="a,b\n1,2\n-,2\n3,2\n"
        )
        for form, content, accepted in sent:
            answer = result(client, address := accepted.headers["Location"])
            report = client.get(f"{address}/report").json()["result"]
            assert changed(content, answer.content, form) == report["filled"] > 10
            suffix = form.suffix.replace(".txt", ".csv")
            assert answer.headers["Content-Disposition"].endswith(f'{suffix}"')
        assert client.get(address, params={"report": True}).json()["result"] == report
        lines = result(client, marked.headers["Location"]).text.splitlines()
        assert (lines[0], lines[1], lines[2][-2:]) == ("a,b,a_low,a_high,filled", "1,2,,,", ",a")
        assert client.get("/impute/table/999/report").status_code == 404


def result(client, address):
    return eventually(
        lambda: (answer := client.get(address)).status_code != 202 and answer, 180
    ).raise_for_status()
