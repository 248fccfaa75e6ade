"""Filling the blanks of any table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_series_equal

from lacuna_client.errors import Invalid, TooLarge
from lacuna_workers.training import tables
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables.estimation import size_mixtures


def frame(columns):
    return pl.DataFrame({name: pl.Series(cells, dtype=pl.String) for name, cells in columns.items()})


def fill(table):
    return tables.fill(table, seed=0, monitor=Monitor())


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
    assert set(filled.table[name]) == set(whole[name])
    assert (filled.table[name] == whole[name]).filter(given[name].is_null()).mean() > 0.85


def test_ids_free_text_and_empty_columns_are_left_alone_and_reported(case):
    _, given, filled = case
    for name in ("animal_id", "row", "tag", "notes", "vet"):
        assert_series_equal(filled.table[name], given[name])
    assert filled.report.empty == ["vet"]
    assert "ids: animal_id, row, tag, notes." in filled.report.describe()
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


SCATTERED = np.random.default_rng(0).integers(10_000, 99_999, 40)
DAYS = np.datetime64("2023-06-01") + SCATTERED % 400


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [(name, SCATTERED, "text") for name in ("userid", "itemID", "Order No.", "zipcode", "Phone Number")]
    + [(name, SCATTERED, "numeric") for name in ("acid", "paid", "NO", "phone_minutes", "number of calls")]
    + [
        ("contact", [f"user{n % 9}@example.org" for n in range(40)], "text"),
        ("day", [str(day).replace("-", "") for day in DAYS], "text"),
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
        fills = after.filter(before.is_null())
        if column.kind == "numeric":
            assert np.isfinite(fills.cast(pl.Float64).to_numpy()).all()
        else:
            assert set(fills) <= (set(before.drop_nulls()) if column.kind == "categorical" else {None})


def test_the_same_seed_gives_the_same_table():
    table = blanked(animals(50).select("metres", "grams"))
    assert fill(table).table.equals(fill(table).table)


def test_an_empty_or_oversized_table_is_refused():
    with pytest.raises(Invalid, match="no rows"):
        fill(frame({"a": []}))
    with pytest.raises(TooLarge, match="200 columns"):
        fill(frame({str(n): ["1"] for n in range(tables.MAX_COLUMNS + 1)}))
