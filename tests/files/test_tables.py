import json
import re
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest
from openpyxl.chart import BarChart, Reference

from lacuna.files.numbers import Style
from lacuna.files.tables.reading import read_table
from lacuna.files.tables.writing import Added, check_output, write_table
from lacuna_client.errors import Invalid
from lacuna_client.types.tables import TableOptions


@pytest.fixture
def table_of(tmp_path):
    def table_of(text, name="in.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_table(tmp_path / name, TableOptions(**options))

    return table_of


def fills(table, value="2.5", **values):
    return table.blanks.select(
        pl.when(name).then(pl.lit(values.get(name, value), pl.String)).alias(name) for name in table.places
    )


def refill(table, path, value="2.5", added=()):
    write_table(path, table, fills(table, value), added)
    return path.read_bytes().decode()


def test_blanks_without_a_header(table_of, tmp_path):
    table = table_of("2 38.50 ? 00000\n1 NA 66 02208 \n1 37 40 00000\n", "horses.data")
    assert table.frame.rows()[:2] == [("2", "38.50", None, "00000"), ("1", None, "66", "02208")]
    assert refill(table, tmp_path / "out.data") == "2 38.50 2.5 00000\n1 2.5 66 02208 \n1 37 40 00000\n"
    assert refill(table, tmp_path / "out.csv").startswith("2,38.50,2.5,00000\n")


@pytest.mark.parametrize("header", ["c0,c1,c2", "0,1,2", "2019,2020,2021", "a,a,", ",b,c"])
def test_header_is_found_and_comes_back(table_of, tmp_path, header):
    table = table_of(f"{header}\n5,,1\n,,\n7,0.10,3\n")
    assert table.frame.shape == (2, 3)
    assert refill(table, tmp_path / "out.csv") == f"{header}\n5,2.5,1\n,,\n7,0.10,3\n"


def test_header_over_text_alone(table_of):
    body = "red,small\nblue,large\n" * 10
    assert table_of("colour,size\n" + body).frame.columns == ["colour", "size"]
    assert table_of(body).frame.height == 20


def test_spreadsheet_export_keeps_everything_but_its_blanks(table_of, tmp_path):
    text = 'Sales\nname;price;note;\nAnn;1.200,50;=A1;\nBo;?;"a;b";\nCy;3;-;\nTotal;1.203,5;;\n;;;\n'
    table = table_of(text)
    assert table.frame.rows() == [("Ann", "1200.50", "=A1"), ("Bo", None, "a;b"), ("Cy", "3", "-")]
    assert refill(table, tmp_path / "out.csv") == text.replace("?", "2,5")


def test_stray_text_leaves_a_column_numeric_and_is_kept(table_of, tmp_path):
    text = "a,b\n" + "1,2\n" * 20 + "#DIV/0!,\n"
    table = table_of(text)
    assert table.frame["a"][-1] is None
    assert "'#DIV/0!' on line 22" in table.grid.notes[0]
    assert refill(table, tmp_path / "out.csv").endswith("\n#DIV/0!,2.5\n")
    assert [each.blanks["a"].sum() for each in (table, table_of(text, blanks="#DIV/0!"))] == [0, 1]


def test_a_word_for_missing_does_not_make_numbers_categories(table_of):
    table = table_of(
        "size,doors\n" + "".join(f"{n}.5,{n % 3 + 2}\n-,more\n" for n in range(8)).replace("-,more", "9,2", 3)
    )
    assert table.frame.rows()[-2:] == [("7.5", "3"), (None, "more")]
    assert "5 cell(s) that are not numbers, such as '-' on line 9" in table.grid.notes[0]


def test_formatted_numbers_are_learned_from_and_filled_alike(table_of, tmp_path):
    table = table_of(text := 'price,share,change\n"$1,250.50",5%,(0.5)\n-$3,?,2-\nNA,7.5%,１２\n')
    assert table.frame.rows() == [("1250.50", "5", "-0.5"), ("-3", None, "-2"), (None, "7.5", "12")]
    assert refill(table, tmp_path / "out.csv", "-2.5") == text.replace("?", "-2.5%").replace("NA", "-$2.5")
    assert '\n"$12,345.60",' in refill(table, tmp_path / "out.csv", "12345.60")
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
    write_table(tmp_path / "out.xlsx", table, fills(table, label="=A1"))
    sheet, notes = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert list(sheet.values)[3:] == [(None, 1.5, "=A1"), (None, 2.5, "b"), (None, 3, "b")]
    assert (sheet["C4"].data_type, sheet["B4"].number_format, notes["A1"].value) == ("s", "0.00", "=1+1")


def test_workbook_keeps_its_charts_and_the_values_of_its_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b", "c"], [1, "=A2*2", 1], [None, '=""', 2], [3, 6, None], [4, 8, None], [5, 1, 2]):
        book.active.append(row)
    book.active.merge_cells("C4:C5")
    (chart := BarChart()).add_data(Reference(book.active, 1, 2, 1, 5))
    book.active.add_chart(chart)
    book.save(tmp_path / "draft")
    with zipfile.ZipFile(tmp_path / "draft") as old, zipfile.ZipFile(tmp_path / "in", "w") as new:
        for name in old.namelist():
            saved = re.sub(rb"(A2\*2</f>)(<v ?/>|<v></v>)", rb"\1<v>2</v>", old.read(name))
            new.writestr(name, saved.replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    table = read_table(tmp_path / "in")
    assert table.blanks.sum().row(0) == (1, 0, 0)
    write_table(
        tmp_path / "out", table, fills(table), [Added(pl.Series("n", [None, "7", None, None, None]), Style())]
    )
    with (tmp_path / "out").open("rb") as file:
        values = list(openpyxl.load_workbook(file, data_only=True, read_only=True).active.values)
    assert values[:3] == [("a", "b", "c", "n"), (1, 2, 1), (2.5, None, 2, 7)]
    assert "xl/charts/chart1.xml" in zipfile.ZipFile(tmp_path / "out").namelist()


def test_totals_and_empty_rows_are_no_records(table_of, tmp_path):
    text = "team,hours,cost\nA,1,20\nA,,40\nSubtotal,,60\n,,\nB,3,60\nB,4,80\nB Total,,140\n"
    assert refill(table_of(text), tmp_path / "out.csv") == text.replace("A,,", "A,2.5,")
    assert table_of("eclipse,minutes\n" + "Total,3\nPartial,90\n" * 3).frame.height == 6


def test_na_among_labels_is_a_label_unless_something_says_otherwise(table_of):
    text = "region,sales\nNA,9\nEU,5\nEU,\n"
    assert table_of(text).frame["region"][0] == "NA"
    assert table_of(text, blanks="NA").frame["region"][0] is None
    assert table_of(text + "EU,NA\n").frame["region"][0] is None


def test_added_columns_follow_the_others_and_run_no_formula(table_of, tmp_path):
    table = table_of("=a;b\r\n1,5;x\r\n;y\r\nTotal;\r\n", header=True)
    added = [
        Added(pl.Series("=a_low", [None, "-0.5"]), Style(decimal=",")),
        Added(pl.Series("b", [None, "=a"])),
    ]
    expected = "=a;b;'=a_low;b_\r\n1,5;x;;\r\n2,5;y;-0,5;'=a\r\nTotal;;;\r\n"
    assert refill(table, tmp_path / "out.csv", added=added) == expected


def test_cells_that_were_not_filled_come_back(table_of, tmp_path):
    table = table_of(text := "a,b\n1,NA\n2,?\n")
    write_table(tmp_path / "out.csv", table, fills(table, None))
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
    write_table(tmp_path / "out.parquet", table, fills(table, "2"))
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
