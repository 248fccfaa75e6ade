import json
from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest

from lacuna.files.table_file import check_output, read_table, write_table
from lacuna_client.errors import Invalid


@pytest.fixture
def table_of(tmp_path):
    def table_of(text, name="in.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_table(tmp_path / name)

    return table_of


def refill(table, path, value="2.5"):
    write_table(path, table, table.frame.fill_null(value))
    return path.read_bytes().decode()


def test_blanks_without_a_header(table_of, tmp_path):
    table = table_of("2 38.50 ? 00000\n1 NA 66 02208 \n1 37 40 00000\n", "horses.data")
    assert table.frame.rows()[:2] == [("2", "38.50", None, "00000"), ("1", None, "66", "02208")]
    assert refill(table, tmp_path / "out.data") == "2 38.50 2.5 00000\n1 2.5 66 02208\n1 37 40 00000\n"
    assert refill(table, tmp_path / "out.csv").startswith("2,38.50,2.5,00000\n")


@pytest.mark.parametrize("header", ["c0,c1,c2", "0,1,2", "2019,2020,2021", "a,a,", ",b,c"])
def test_header_is_found_and_comes_back(table_of, tmp_path, header):
    table = table_of(f"{header}\n5,,1\n,,\n7,0.10,3\n")
    assert table.frame.shape == (3, 3)
    assert refill(table, tmp_path / "out.csv") == f"{header}\n5,2.5,1\n2.5,2.5,2.5\n7,0.10,3\n"


def test_header_over_text_alone(table_of):
    body = "red,small\nblue,large\n" * 10
    assert table_of("colour,size\n" + body).frame.columns == ["colour", "size"]
    assert table_of(body).frame.height == 20


def test_spreadsheet_export_keeps_everything_but_its_blanks(table_of, tmp_path):
    text = 'Sales\nname;price;note;\nAnn;1.200,50;=A1;\nBo;?;"a;b";\nCy;3;-;\nTotal;1.203,5;;\n;;;\n'
    table = table_of(text)
    assert table.frame.rows() == [("Ann", "1200.5", "=A1"), ("Bo", None, "a;b"), ("Cy", "3", "-")]
    assert refill(table, tmp_path / "out.csv") == text.replace("?", "2,5")


def test_stray_text_leaves_a_column_numeric_and_is_kept(table_of, tmp_path):
    text = "a,b\n" + "1,2\n" * 20 + "#DIV/0!,\n"
    table = table_of(text)
    assert table.frame["a"][-1] is None
    assert "'#DIV/0!' on line 22" in table.notes[0]
    assert refill(table, tmp_path / "out.csv").endswith("\n#DIV/0!,2.5\n")


def test_a_word_for_missing_does_not_make_numbers_categories(table_of):
    table = table_of(
        "size,doors\n" + "".join(f"{n}.5,{n % 3 + 2}\n-,more\n" for n in range(8)).replace("-,more", "9,2", 3)
    )
    assert table.frame.rows()[-2:] == [("7.5", "3"), (None, "more")]
    assert "5 cell(s) that are not numbers, such as '-' on line 9" in table.notes[0]


def test_formatted_numbers_are_learned_from_and_filled_alike(table_of, tmp_path):
    table = table_of(text := 'price,share,change\n"$1,250.50",5%,(0.5)\n-$3,?,2-\nNA,7.5%,１２\n')
    assert table.frame.rows() == [("1250.5", "5", "-0.5"), ("-3", None, "-2"), (None, "7.5", "12")]
    assert refill(table, tmp_path / "out.csv", "-2.5") == text.replace("?", "-2.5%").replace("NA", "-$2.5")
    assert table_of("n,price\n1,$5\n2,€5\n").frame["price"].to_list() == ["$5", "€5"]


def test_row_of_units_is_kept_and_not_filled(table_of, tmp_path):
    table = table_of(text := "name,mass,size\n,kg,-\nAnn,61,?\nBo,72,3\n")
    assert table.frame.rows() == [("Ann", "61", None), ("Bo", "72", "3")]
    assert refill(table, tmp_path / "out.csv") == text.replace("?", "2.5")


def test_first_row_of_blanks_is_data(table_of):
    assert table_of("?,?\n1,2\n3,4\n").frame.rows() == [(None, None), ("1", "2"), ("3", "4")]


def test_workbook_comes_back_as_itself(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Stock"], [], [None, "size", "label"], [None, 1.5, None], [None, "?", "b"], [None, 3, "b"]):
        book.active.append(row)
    book.active["B4"].number_format = "0.00"
    book.create_sheet("notes").append(["=1+1"])
    book.save(tmp_path / "in.xlsx")
    table = read_table(tmp_path / "in.xlsx")
    check_output(tmp_path / "out.xlsx", table)
    filled = table.frame.with_columns(pl.col("size").fill_null("2.5"), pl.col("label").fill_null("=A1"))
    write_table(tmp_path / "out.xlsx", table, filled)
    sheet, notes = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert list(sheet.values)[3:] == [(None, 1.5, "=A1"), (None, 2.5, "b"), (None, 3, "b")]
    assert (sheet["C4"].data_type, sheet["B4"].number_format, notes["A1"].value) == ("s", "0.00", "=1+1")


def test_cells_that_were_not_filled_come_back(table_of, tmp_path):
    table = table_of(text := "a,b\n1,NA\n2,?\n")
    write_table(tmp_path / "out.csv", table, table.frame)
    assert (tmp_path / "out.csv").read_text() == text


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame(
        {
            "id": ["1", "2"],
            "size": pl.Series([0.1, None], dtype=pl.Float32),
            "count": pl.Series([None, 3], dtype=pl.Int16),
            "sold": [True, False],
            "day": date(2024, 3, 15),
            "at": datetime(2024, 3, 15, 1, 2, 3, 4, UTC),
        }
    )
    frame.write_parquet(tmp_path / "in")
    table = read_table(tmp_path / "in")
    write_table(tmp_path / "out.parquet", table, table.frame.fill_null("2"))
    out = pl.read_parquet(tmp_path / "out.parquet")
    assert out.schema == frame.schema
    assert out.equals(frame.fill_null(2))


def test_other_formats(table_of, tmp_path):
    table = table_of('{"id": "12", "x": 1, "note": "=A1"}\n{"id": "13", "x": null, "note": "b"}\n')
    assert json.loads(refill(table, tmp_path / "out.json"))[1] == {"id": "13", "x": 2.5, "note": "b"}
    assert refill(table, tmp_path / "out.csv") == "id,x,note\n12,1,'=A1\n13,2.5,b\n"
    assert refill(table_of("id,x\n007,\n8,1\n"), tmp_path / "out.jsonl").startswith('{"id":"007","x":2.5}')
    with pytest.raises(Invalid, match="must end in"):
        check_output(tmp_path / "out.xlsx", table)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n1,2,3\n4,5\n", "Line 3 has more than 2 columns"), ("name,age\n", "only one row")],
)
def test_bad_table_names_the_cause(table_of, text, message):
    with pytest.raises(Invalid, match=message):
        table_of(text)
