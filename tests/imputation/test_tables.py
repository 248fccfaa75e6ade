"""Filling the blanks of any table."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_series_equal

from lacuna_client.errors import Invalid, TooLarge
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables import filling
from lacuna_workers.training.tables.estimation import size_mixtures


def frame(columns):
    return pl.DataFrame({name: pl.Series(cells, dtype=pl.String) for name, cells in columns.items()})


def fill(table):
    filled = filling.fill(table, seed=0, monitor=Monitor())
    whole = pl.DataFrame([filled.fills[cells.name].fill_null(cells) for cells in table])
    return SimpleNamespace(table=whole, report=filled.report, spreads=filled.spreads)


def blanked(table, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        [cells.clone().scatter(np.flatnonzero(rng.random(len(cells)) < 0.15), None) for cells in table]
    )


def animals(rows):
    """A species sets the length, which sets the mass and the price, each on a scale of its own."""
    rng = np.random.default_rng(rows)
    species = rng.integers(3, size=rows)
    metres = 0.3 + 0.5 * species + rng.normal(0, 0.08, rows)
    return frame(
        {
            "animal_id": [str(7 * n + 1000) for n in range(rows)],
            "row": [str(n) for n in range(rows)],
            "tag": [f"{n:05}" for n in rng.permutation(rows)],
            "notes": [f"Seen {n} times, near the river" for n in range(rows)],
            "species": np.array(["cat", "dog", "pony"])[species].tolist(),
            "pen": [str(10 * n) for n in species],
            "metres": [f"{x:.3f}" for x in metres],
            "grams": [f"{x:.0f}" for x in 9e4 * metres**2 * rng.normal(1, 0.03, rows)],
            "price": [f"{x:.3e}" for x in 1e-7 * metres * rng.normal(1, 0.03, rows)],
            "vet": [None] * rows,
        }
    )


@pytest.fixture(scope="module", params=[50, 400])
def case(request):
    whole = animals(request.param)
    given = blanked(whole)
    return whole, given, fill(given)


@pytest.mark.parametrize("name", ["metres", "grams", "price"])
def test_numbers_on_any_scale_are_filled_far_better_than_by_their_mean(case, name):
    whole, given, filled = case
    truth, known, made = (table[name].cast(pl.Float64) for table in (whole, given, filled.table))
    assert ((made - truth).filter(known.is_null()) ** 2).mean() ** 0.5 < 0.35 * truth.std()
    assert known.min() <= made.min() and made.max() <= known.max()


def test_a_filled_number_is_written_like_its_neighbours(case):
    for name, pattern in {"metres": r"^\d\.\d{3}$", "grams": r"^\d+$", "price": r"^[\d.]+e-\d+$"}.items():
        assert case[2].table[name].str.contains(pattern).all()


@pytest.mark.parametrize("name", ["species", "pen"])
def test_a_category_takes_an_observed_value_and_mostly_the_right_one(case, name):
    whole, given, filled = case
    assert set(filled.table[name].drop_nulls()) == set(whole[name])
    assert filled.table[name].eq_missing(whole[name]).filter(given[name].is_null()).mean() > 0.85


def test_ids_free_text_and_empty_columns_are_left_alone_and_reported(case):
    _, given, filled = case
    for name in ("animal_id", "row", "tag", "notes", "vet"):
        assert_series_equal(filled.table[name], given[name])
    assert filled.report.empty == ["vet"]
    assert filled.report.describe().count("Left blank, since it holds free text or ids.") == 4
    assert filled.report.filled == (given.null_count() - filled.table.null_count()).sum_horizontal().item()


@pytest.mark.parametrize("strays", [["9999"], ["-999999"] * 3], ids=["one", "repeated"])
def test_a_stray_number_stays_and_does_not_spoil_the_fills(strays):
    whole = animals(50).select("species", "metres", "grams")
    given = blanked(whole)
    metres = given["metres"].scatter(given["metres"].is_not_null().arg_true()[: len(strays)], strays)
    made = fill(given.with_columns(metres)).table["metres"]
    assert (made == metres).all()
    errors = (made.cast(pl.Float64) - whole["metres"].cast(pl.Float64)).filter(metres.is_null())
    assert errors.abs().max() < 0.25


def test_the_rare_amounts_of_a_column_of_zeros_are_no_strays():
    claims = ["0"] * 600 + [str(n) for n in range(500, 510)]
    table = frame({"claim": [*claims, None], "crashed": ["no"] * 600 + ["yes"] * 11})
    assert int(fill(table).table["claim"][-1]) > 400


def test_the_account_and_the_intervals_tell_the_truth():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1200)
    y, up = 3 * x + rng.normal(size=1200), x + rng.normal(size=1200) > 0
    whole = frame(
        {"x": np.char.mod("%.3f", x), "y": np.char.mod("%.3f", y), "side": np.where(up, "up", "down")}
    )
    filled = fill(blanked(whole).with_columns(whole["x"]))
    _, numbers, labels = filled.report.columns
    low, high = (cells.cast(pl.Float64) for cells in filled.spreads["y"])
    errors = (filled.table["y"].cast(pl.Float64) - y).filter(low.is_not_null())
    assert numbers.error == pytest.approx((errors**2).mean() ** 0.5, rel=0.15)
    assert numbers.baseline == pytest.approx(y.std(), rel=0.05)
    assert 0.72 < ((low <= pl.Series(y)) & (pl.Series(y) <= high)).mean() < 0.88
    chances = filled.spreads["side"][0].cast(pl.Float64)
    right = (filled.table["side"] == whole["side"]).filter(chances.is_not_null()).mean()
    assert (chances.mean(), 1 - labels.error) == pytest.approx((right, right), abs=0.08)


NOISE = np.random.default_rng(1).normal(size=(2, 200))


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["Scale broke."] * 3 + [None] * 197, "only 3 known"),
        (["ok", "ok", "late"] * 10 + [None] * 170, "do not predict"),
        (np.where(NOISE[1] > 0, "heads", "tails").tolist()[:180] + [None] * 20, "do not predict"),
        (["too heavy" if x > 1 else "too light" if x < -1 else None for x in NOISE[0]], "unlike the others"),
        (np.char.mod("%.2f", NOISE[1]).tolist()[:40] + [None] * 160, "do not predict"),
    ],
    ids=["three remarks", "rare remarks", "coin", "remarks on extremes", "rare numbers"],
)
def test_nothing_is_invented(cells, reason):
    column = fill(frame({"mass": np.char.mod("%.3f", NOISE[0]), "other": cells})).report.columns[1]
    assert column.filled == 0 and reason in column.left


def test_a_label_that_nearly_every_row_has_is_a_harmless_default():
    table = frame({"mass": np.char.mod("%.3f", NOISE[0]), "unit": ["kg"] * 185 + ["lb"] * 5 + [None] * 10})
    assert set(fill(table).table["unit"].tail(10)) == {"kg"}


def test_a_field_that_does_not_apply_stays_blank():
    depths = [f"{2 + x / 4:.1f}" for x in NOISE[0, :30]]
    filled = fill(frame({"pool": ["yes"] * 31 + ["no"] * 20, "depth": depths + [None] * 21}))
    assert filled.table["depth"].count() == 31
    assert filled.report.columns[1].left == "it is never given where pool is 'no'"


@pytest.mark.parametrize("towns", [6, 90])
def test_what_another_column_settles_is_looked_up_and_never_guessed(towns):
    stores = [*range(90)] * 3 + [90]
    whole = frame({"store": [f"S{n}" for n in stores], "town": [f"T{n % towns}" for n in stores]})
    whole = whole.with_columns(rent=pl.Series([str(n * n % 97) for n in stores]))
    given = whole.with_columns(pl.when(pl.int_range(pl.len()) < 230).then(pl.col("town", "rent")).name.keep())
    made = fill(given).table
    assert made.head(270).equals(whole.head(270)) and made["town"][-1] is None


def test_a_few_duplicate_rows_make_no_lookup():
    keys, values = ([f"{kind}{n}" for n in [*range(60), *range(5)]] for kind in "kv")
    assert fill(frame({"key": keys + keys, "value": values + [None] * 65})).report.filled == 0


def test_a_date_is_filled_only_between_equal_neighbours_in_sorted_rows():
    days = ["1 May 2024", None, "1 May 2024", None, "2 May 2024", "3 May 2024"]
    assert fill(frame({"day": days})).table["day"].to_list()[1:4] == ["1 May 2024", "1 May 2024", None]
    assert fill(frame({"day": [*days, days[0]]})).report.filled == 0


SCATTERED = np.random.default_rng(0).integers(10_000, 99_999, 40)
DAYS = np.datetime64("2023-06-01") + SCATTERED % 400


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [(name, SCATTERED, "text") for name in ("userid", "itemID", "Order No.", "zipcode", "Phone Number")]
    + [(name, SCATTERED, "numeric") for name in ("acid", "paid", "NO", "phone_minutes", "number of calls")]
    + [
        ("contact", [f"user{n % 9}@example.org" for n in range(40)], "text"),
        ("day", [str(day).replace("-", "") for day in DAYS], "date"),
        ("revenue", 20_000_000 + 7 * SCATTERED, "numeric"),
        ("invoice", 10_000 + np.cumsum(1 + SCATTERED % 8), "text"),
        ("salary", np.sort(SCATTERED), "numeric"),
    ],
)
def test_ids_and_dates_are_told_from_measures(name, values, kind):
    (column,) = fill(frame({name: [*map(str, values), None]})).report.columns
    assert (column.kind, column.filled) == (kind, kind == "numeric")


def test_the_mixtures_of_a_wide_table_learn_from_fewer_rows():
    cells = np.zeros((2_000, 500))
    cells[:, ::5] = np.nan
    narrow, wide = (size_mixtures(cells[:, :width])[0] for width in (50, 500))
    assert narrow == 1_600 and 100 < wide < 500


CELLS = [
    st.floats().map(repr),
    st.floats(-9, 9).map("{:.2f}".format),
    st.integers(-(10**30), 10**30).map(str),
    st.sampled_from(["0", "1"]),
    st.sampled_from(["red", "Red", " red", "=1+1", "größe"]),
    st.just("7.50"),
    st.text(min_size=1),
    st.none(),
]


@st.composite
def any_table(draw):
    rows = draw(st.sampled_from([1, 2, 11, 30]))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    columns = {f"c{n}": draw(st.lists(kind, min_size=rows, max_size=rows)) for n, kind in enumerate(kinds)}
    return blanked(frame(columns), draw(st.integers(0, 99)))


@settings(max_examples=30)
@given(any_table())
def test_known_cells_come_back_unchanged_and_fills_suit_their_column(table):
    filled = fill(table)
    assert filled.table.columns == table.columns
    for before, after, column in zip(table, filled.table, filled.report.columns, strict=True):
        assert_series_equal(after.filter(before.is_not_null()), before.drop_nulls())
        fills = after.filter(before.is_null()).drop_nulls()
        assert column.filled == len(fills) and bool(column.left) == (column.filled < column.blanks)
        if column.kind == "numeric":
            assert np.isfinite(fills.cast(pl.Float64).to_numpy()).all()
        else:
            assert set(fills) <= set(before)


def test_the_same_seed_gives_the_same_table():
    table = blanked(animals(50).select("metres", "grams"))
    assert fill(table).table.equals(fill(table).table)


def test_an_empty_or_oversized_table_is_refused():
    with pytest.raises(Invalid, match="no rows"):
        fill(frame({"a": []}))
    with pytest.raises(TooLarge, match="200 columns"):
        fill(frame({str(n): ["1"] for n in range(filling.MAX_COLUMNS + 1)}))
