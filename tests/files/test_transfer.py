"""Files into the store and out again, on both databases."""

from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from sqlalchemy import delete, select
from typer.testing import CliRunner

from lacuna.cli.main import cli
from lacuna.engine import transfer
from lacuna.engine.transfer import export_file, import_file
from lacuna.files import spool
from lacuna.files.rows import read_records
from lacuna.files.writing import write
from lacuna.store import changes, schema
from lacuna.store.upserts import EVENT_SCHEMA, FEEDBACK_SCHEMA, ITEM_SCHEMA, upsert_feedback, upsert_items
from lacuna_client.errors import Invalid
from lacuna_client.types.files import ImportOptions

AWKWARD = st.text("'\"=+-@|,;[]{}\\.# \t\r\n\xa0\x1f\ufeff0é1eNA", min_size=1, max_size=6)
TEXT = AWKWARD | st.sampled_from(["007", "NA", "null", "\\.", "\\N", "Total", "item_id", "12.0", "-5", "%s"])
NUMBER = st.none() | st.floats(0, 1e12) | st.sampled_from([1.234, 4.5])
TIME = st.none() | st.integers(-(10**15), 10**17)
ATTRIBUTES = st.dictionaries(TEXT, TEXT | NUMBER, max_size=2).map(lambda value: orjson.dumps(value).decode())
TAGS = st.lists(TEXT, max_size=3, unique=True)
ITEM = st.tuples(TEXT, *(st.none() | field for field in (TEXT, TEXT, TAGS, st.booleans(), ATTRIBUTES)))
ID = st.none() | TEXT
FEEDBACK = st.tuples(
    ID, TEXT, st.sampled_from(["like", "view"]), NUMBER, NUMBER, TIME, ID, ID, NUMBER, NUMBER, ID
).filter(lambda row: row[0] or row[7])


def stored(db, table):
    columns = table.c[tuple(ITEM_SCHEMA if table is schema.items else EVENT_SCHEMA)]
    with db.read() as connection:
        return [tuple(row) for row in connection.execute(select(columns).order_by(*table.primary_key))]


def basics(db):
    return [row[:6] for row in stored(db, schema.events)]


def position(db):
    with db.read() as connection:
        return changes.read_head(connection)


def clear(db):
    with db.write() as connection:
        connection.execute(delete(schema.items))
        connection.execute(delete(schema.events))


def one_by_one(rows):
    """The plain rule: a row replaces the fields that it gives, in the event of its key."""
    store = {}
    for user, item, kind, *values, time in rows:
        old = store.get(key := (user, item, schema.UNDATED if time is None else time, kind), (None, None))
        store[key] = [o if n is None else n for n, o in zip(values, old, strict=True)]
    return [(user, item, kind, *values, time) for (user, item, time, kind), values in sorted(store.items())]


def random_feedback(seed, count, users):
    rng = np.random.default_rng(seed)
    columns = [
        rng.integers(users, size=count),
        rng.integers(20, size=count),
        rng.choice(["like", "view"], count),
    ]
    columns += [pl.Series(rng.integers(-2, 5, count)).replace([-2, -1], None) for _ in range(3)]
    return pl.DataFrame(dict(zip(FEEDBACK_SCHEMA, columns, strict=True))).cast(FEEDBACK_SCHEMA)


@examples(max_examples=12)
@given(items=st.lists(ITEM, min_size=1, max_size=12), feedback=st.lists(FEEDBACK, min_size=1, max_size=12))
def test_export_then_import_is_lossless(db, tmp_path, items, feedback):
    clear(db)
    upsert_items(db, pl.DataFrame(items, ITEM_SCHEMA, orient="row"))
    upsert_feedback(db, pl.DataFrame(feedback, EVENT_SCHEMA, orient="row"))
    before = stored(db, schema.items), stored(db, schema.events)
    for suffix in ("csv", "tsv", "jsonl", "parquet"):
        paths = {entity: tmp_path / f"{entity}.{suffix}" for entity in ("items", "feedback")}
        for entity, path in paths.items():
            export_file(db, entity, path)
        clear(db)
        for entity, path in paths.items():
            import_file(db, entity, path)
        assert (stored(db, schema.items), stored(db, schema.events)) == before, suffix


@pytest.mark.parametrize("item", [("Total", "1984"), ("12.0", "NULL"), ('="7"', "\\N"), ("---", None)])
def test_export_is_not_tidied_on_its_way_back(tmp_path, item):
    write(path := tmp_path / "items.csv", [pl.DataFrame([(*item, *[None] * 4)], ITEM_SCHEMA, orient="row")])
    assert read_records(path, "items").batches[0].row(0)[:2] == item


@pytest.mark.parametrize("tags", [["a, b"], ["{a}"], ["{a", "b}"]])
def test_exported_tags_are_not_split_again(tmp_path, tags):
    frame = pl.DataFrame([("a", None, None, tags, None, None)], ITEM_SCHEMA, orient="row")
    write(path := tmp_path / "items.csv", [frame])
    assert read_records(path, "items").batches[0].equals(frame)


def test_export_keeps_a_private_file_private(db, tmp_path):
    (path := tmp_path / "out.csv").touch(mode=0o600)
    export_file(db, "feedback", path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("dry_run", [False, True])
def test_merged_rows_are_counted(db, tmp_path, dry_run):
    (path := tmp_path / "plays.csv").write_text("user,track\n" + "ann,Joga\n" * 3 + "ann,Isobel\n")
    report = import_file(db, "feedback", path, ImportOptions(dry_run=dry_run))
    assert report.notes[0].startswith("2 row(s) repeat an event")
    assert len(stored(db, schema.events)) == (0 if dry_run else 2)


def test_feedback_that_names_items_otherwise_is_pointed_out(db, tmp_path):
    def notes(entity, text):
        (path := tmp_path / "in.csv").write_text(text)
        return [note for note in import_file(db, entity, path).notes if "match no titled" in note]

    assert not notes("feedback", "user,sku\nann,cap\n")
    assert not notes("items", "ID,SKU,Name\n45,cap,Cap\n")
    assert "'cap', match no titled item, such as '45'" in notes("feedback", "user,sku\nann,cap\n")[0]
    assert not notes("feedback", "user,product_id\nann,46\nann,45\n")


def test_interrupted_import_says_so_and_a_rerun_finishes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LACUNA_HOME", "home")
    Path("in.csv").write_text("user,item\na,1\nb,2\nc,3\n")
    monkeypatch.setattr(transfer, "_BATCH_ROWS", 1)
    batches = transfer._event_batches

    def interrupted(spool):
        yield next(batches(spool))
        raise KeyboardInterrupt

    def run(command):
        return CliRunner().invoke(cli, command).output

    with monkeypatch.context() as patch:
        patch.setattr(transfer, "_event_batches", interrupted)
        assert "Run it again to finish" in run("import feedback in.csv")
    assert "import the same file again to finish it, or undo it" in run("imports list")
    assert "changed 2 rows" in run("import feedback in.csv")
    assert run("imports list").splitlines()[1].split()[3:] == ["finished", "3", "3", "in.csv"]
    assert "changed 3 rows" in run("imports undo 1")
    run("migrate")
    assert "Wrote 0 rows" in run("export feedback out.csv")


@pytest.mark.parametrize("count", [1, 40, 700])  # one statement, several, and COPY
def test_upsert_follows_the_plain_rule(db, count):
    first = random_feedback(0, count, users=8)
    second = random_feedback(1, count, users=12).unique(
        ["user_id", "item_id", "kind", "timestamp"], maintain_order=True
    )
    assert upsert_feedback(db, first) == len(before := one_by_one(first.rows()))
    changed = upsert_feedback(db, second)
    assert basics(db) == (after := one_by_one(first.rows() + second.rows()))
    assert changed == len(set(after) - set(before))
    assert {row[0] for row in stored(db, schema.items)} == {row[1] for row in after}


@pytest.mark.parametrize("count", [2, 300])
def test_item_upsert_keeps_what_is_omitted(db, count):
    ids = ["\\.", *map(str, range(count - 1))]

    def upsert(*rows):
        frame = pl.DataFrame([(id_, *row) for id_ in ids for row in rows], ITEM_SCHEMA, orient="row")
        return upsert_items(db, frame)

    assert upsert(("old", "plot", ["a"], True, None), ("new", None, None, None, None)) == count
    assert upsert((None, "", [], False, None)) == count
    assert upsert(("new", None, None, False, None)) == 0
    assert stored(db, schema.items) == [(id_, "new", "", "[]", False, None) for id_ in sorted(ids)]


def test_large_file_in_many_batches_and_again(db, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_RANGE_BYTES", 20_000)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 30_000)
    monkeypatch.setattr(transfer, "_BATCH_ROWS", 200)
    frame = random_feedback(2, 3_000, users=40)
    frame.write_csv(path := tmp_path / "feedback.csv")
    expected = one_by_one(frame.with_columns(pl.col("timestamp") * 10**6).rows())
    fractions = []
    report = import_file(db, "feedback", path, progress=lambda stage, fraction: fractions.append(fraction))
    assert (report.read, report.changed) == (3_000, len(expected))
    assert basics(db) == expected
    assert len(fractions) > 8
    assert fractions == sorted(fractions)

    before = position(db)
    assert import_file(db, "feedback", path).changed == 0
    assert position(db) == before


@pytest.mark.parametrize(("entity", "schema"), [("items", ITEM_SCHEMA), ("feedback", FEEDBACK_SCHEMA)])
def test_omitted_fields_have_their_stored_types(tmp_path, entity, schema):
    (tmp_path / "ids.csv").write_text("user_id,item_id\nann,7\n")
    assert read_records(tmp_path / "ids.csv", entity).batches[0].schema == schema


def test_bad_rows_store_nothing_unless_skipped(db, tmp_path):
    path, rejects = tmp_path / "in.csv", tmp_path / "rejects.csv"
    path.write_text("Customer,SKU,Stars,Shop\na,1,5,x\n'=b,2,five,y\n")
    with pytest.raises(Invalid, match="line 3, column Stars: 'five' is not a number"):
        import_file(db, "feedback", path)
    dry = import_file(db, "feedback", path, ImportOptions(skip_bad=True, dry_run=True), rejects=rejects)
    assert (dry.rejected, dry.changed, rejects.exists(), stored(db, schema.events)) == (1, None, False, [])

    assert import_file(db, "feedback", path, ImportOptions(skip_bad=True), rejects=rejects).changed == 1
    rejects.write_text(rejects.read_text().replace(",five,", ",4,"))
    assert import_file(db, "feedback", rejects).changed == 1
    assert [(row[0], row[3]) for row in stored(db, schema.events)] == [("=b", 4), ("a", 5)]


def test_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LACUNA_HOME", "home")

    def run(command):
        return CliRunner().invoke(cli, command, catch_exceptions=False).output

    run("migrate")
    assert "Wrote 0 rows" in run("export feedback out.csv")
    assert Path("out.csv").read_text() == ",".join(EVENT_SCHEMA) + "\n"
    Path("u.data").write_text("1\t10\t0\t01/02/2024\n2\t10\tx\t\n")
    output = run(
        "import feedback u.data --columns user_id,item_id,rating,timestamp --dates day-first --skip-bad"
    )
    for part in (
        "3 -> rating",
        "u.data.rejects.csv",
        "line 2, column 3: 'x' is not a number",
        "changed 1 row",
    ):
        assert part in output
    run("export feedback out.csv")
    assert Path("out.csv").read_text().endswith("\n1,10,like,0.0,,2024-02-01T00:00:00Z,,,,,\n")
