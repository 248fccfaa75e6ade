"""Files as people save them give the clean file's rows, or a message that names the cause."""

import codecs
import gzip
import json
import re
import zipfile
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest

from lacuna.files.rows import read_records
from lacuna_client import limits
from lacuna_client.errors import Invalid, TooLarge
from tests.files.reading import column, rows

IDS = ["007", "7", "1e5", "NA", "null", "Ab", "aB", "größe-42", "a b", "box/12"]
CLEAN = "user_id,item_id,rating\n007,Café,4.5\n7,12,0\nAb,12,3\n"
ROWS = [("007", "Café", 4.5), ("7", "12", 0.0), ("Ab", "12", 3.0)]
OBJECTS = [dict(zip(("user_id", "item_id", "rating"), row, strict=True)) for row in ROWS]
RATED = ("user_id", "item_id", "rating")


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n"),
    "spaces around values": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Ratings, March 2024\nExported by,Ann\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "totals": CLEAN + "Total,,7.5\n",
    "rule under the header": CLEAN.replace("rating\n", "rating\n-------,-------,------\n"),
    "markdown": "|"
    + CLEAN.replace("rating\n", "rating\n---,:---,---:\n").replace(",", "|").replace("\n", "|\n|"),
    "psql": CLEAN.replace(",", " | ").replace("rating\n", "rating\n---+---+---\n") + "(3 rows)\n\n",
    "mysql": "+---+\n|" + CLEAN.replace(",", "|").replace("\n", "|\n|")[:-1] + "+---+\n",
    "zeros kept by a formula": CLEAN.replace("007", '="007"'),
    "joined files": CLEAN.replace("Ab,", "user_id,item_id,rating\nAb,"),
    "other headers": CLEAN.replace("user_id,item_id,rating", "Customer ID,SKU,Stars (1-5)"),
    "movielens headers": CLEAN.replace("user_id,item_id", "userId,movieId"),
    "utf-8 with a mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("cp1252"), mtime=0),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, indent=2),
    "request body": json.dumps({"feedback": OBJECTS}),
    "json numbers as ids": json.dumps(OBJECTS).replace('"12"', "12.0").replace('"7"', "7"),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_file_give_the_same_rows(load, form):
    assert rows(load(SAME[form]), *RATED) == ROWS


@pytest.mark.parametrize("form", ["csv", "ndjson", "json", "parquet", "xlsx"])
def test_ids_stay_distinct_text(load, tmp_path, form):
    frame, path = pl.DataFrame({"user_id": IDS, "item_id": IDS[::-1]}), tmp_path / "ids"
    if form == "xlsx":
        workbook(path, data=[frame.columns, *frame.rows()])
    else:
        getattr(frame, f"write_{form}")(path)
    assert rows(load(path, "pairs"), "user_id", "item_id") == frame.rows()
    assert column(load(path, "items"), "item_id") == IDS[::-1]


def test_typed_parquet(load, tmp_path):
    when = datetime(2024, 3, 15, 10, 30, tzinfo=UTC)
    frame = pl.DataFrame({"user": [1], "item": [12.0], "time": [when], "tags": [["a|b", "c"]]})
    frame.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo")).write_parquet(tmp_path / "f")
    assert rows(load(tmp_path / "f"), "user_id", "item_id", "timestamp") == [
        ("1", "12", when.timestamp() * 1e6)
    ]
    assert column(load(tmp_path / "f", "items"), "tags") == [["a|b", "c"]]


def test_workbook_with_notes_a_margin_and_typed_cells(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in ([], [None, "User", "Item", "Date"], [None, 7, 12.0, datetime(1970, 1, 2)]):
        sheet.append(row)
    sheet["B3"].number_format = "000"
    book.save(tmp_path / "book")
    assert rows(load(tmp_path / "book"), "user_id", "item_id", "timestamp") == [("007", "12", 86_400 * 10**6)]
    with pytest.raises(Invalid, match=r"no sheet 'other'.*data"):
        load(tmp_path / "book", sheet="other")


def test_spreadsheet_error_is_not_a_missing_rating(load, tmp_path):
    with pytest.raises(Invalid, match="row 2, column rating: '#DIV/0!' is not a number"):
        load(workbook(tmp_path / "book", data=[RATED, ("u", "i", "#DIV/0!")]))


def test_formula_needs_a_saved_value(load, tmp_path):
    book = openpyxl.Workbook()
    for row in (RATED, ("u", "formatted"), ("u", "plain"), ("u", "sum", "=2+3")):
        book.active.append(row)
    book.active["C2"].number_format = "0.0"
    book.save(tmp_path / "book")
    with pytest.raises(Invalid, match="Cell C4 has a formula with no saved value"):
        load(tmp_path / "book")
    for saved, rating in ((b'"C4"><f>2+3</f><v>5</v>', 5), (b'"C4" t="str"><f>""</f><v></v>', None)):
        with zipfile.ZipFile(tmp_path / "book") as old, zipfile.ZipFile(tmp_path / "saved", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb'"C4">.*?(?=</c>)', saved, old.read(name)))
        assert column(load(tmp_path / "saved"), "rating") == [None, None, rating]


def test_sheets_left_out_are_named(load, tmp_path):
    book = workbook(tmp_path / "book", March=[RATED, ROWS[0]], April=[RATED, ROWS[1]], Empty=[])
    assert load(book).report.notes == ["Left out the other sheets: 'April'. Read one with --sheet."]
    assert not load(book, sheet="April").report.notes


@pytest.mark.parametrize(
    "text",
    [
        "Name,Email,Created at,Lineitem quantity,Lineitem sku,Id\n#1,7,1970-01-02 01:00:00 +0100,2,mug,55",
        "order_id,product_id,customer_id,date_created,product_qty\n1,mug,7,1970-01-02 00:00:00,2",
        '"Order Date","Customer User Id",SKU,"Item Name","Quantity (- Refund)"\n1970-01-02,7,mug,Mug,2',
    ],
    ids=["Shopify", "WooCommerce's table", "WooCommerce's export"],
)
def test_orders_of_a_shop(load, text):
    assert rows(load(text), "user_id", "item_id", "quantity", "timestamp") == [
        ("7", "mug", 2, 86_400 * 10**6)
    ]


def test_columns_by_header(load):
    text = "Handle,Title,Tags,Variant SKU,Vendor\nmug,Mug,home,M-1,Acme\nmug,,,,\n"
    fields = ("item_id", "title", "description", "tags")
    assert rows(load(text, "items", columns="item_id=handle"), *fields)[0] == ("mug", "Mug", None, ["home"])
    records = load(text, "items", columns="item_id=Handle, description=Title, tags=")
    assert rows(records, *fields)[0] == ("mug", None, "Mug", None)
    for columns, message in (("tags=Brand", "known as tags"), ("item_id=Handle,title", "field=Header")):
        with pytest.raises(Invalid, match=message):
            load(text, "items", columns=columns)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["men, summer", "home", '["a, b|c"]'], [["men", "summer"], ["home"], ["a, b|c"]]),
        (["Mind, Body", "a|b"], [["Mind, Body"], ["a", "b"]]),
        (['{sci-fi,"a, \\"b\\""}', "{one}", "{}"], [["sci-fi", 'a, "b"'], ["one"], []]),
    ],
)
def test_tags_as_shops_and_databases_write_them(load, cells, expected):
    assert column(load(pl.DataFrame({"id": "a", "tags": cells}).write_csv(), "items"), "tags") == expected


def test_accent_far_into_a_windows_file(load):
    text = (
        "id,title\n" + "".join(f"{n},Plain title number {n}\n" for n in range(20_000)) + "x,Les Misérables\n"
    )
    assert column(load(text.encode("cp1252"), "items"), "title")[-1] == "Les Misérables"


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1250", "Příliš žluťoučký kůň"),
        ("cp1251", "Война и мир"),
        ("cp1252", "Smørrebrød naïve"),
        ("cp1252", "Muñoz García Ibáñez Peña"),
        ("cp1253", "Καλημέρα κόσμε"),
        ("cp1254", "Çalışkan öğrenci"),
        ("cp932", "千と千尋の神隠し"),
    ],
)
def test_code_page_is_found_and_its_reading_shown(load, encoding, title):
    records = load(f"item_id,title\n1,{title}\n2,Plain\n".encode(encoding), "items")
    assert column(records, "title") == [title, "Plain"]
    assert f"a guess, which gives '{title.split()[0]}'" in records.report.describe()


def test_encoding_can_be_named(load):
    records = load("id,name\n1,Crème\n".encode("mac_roman"), "items", encoding="mac_roman")
    assert (column(records, "title"), records.report.notes) == (["Crème"], [])


def test_ids_that_pandas_made_floats(load):
    records = load("user,item\n17850.0,1.0\n12.0,1.5\n")
    assert rows(records, "user_id", "item_id") == [("17850", "1.0"), ("12", "1.5")]
    assert "'17850.0' are read as whole numbers" in records.report.notes[0]


def test_parquet_ids_as_decimals_and_bytes(load, tmp_path):
    users = pl.Series([120, 7]).cast(pl.Decimal(10, 2))
    pl.DataFrame({"user": users, "item": ["größe 42".encode(), b"\x00\xff"]}).write_parquet(tmp_path / "f")
    assert rows(load(tmp_path / "f"), "user_id", "item_id") == [("120", "größe 42"), ("7", "00ff")]


def test_database_dump(load):
    records = load('id,title,tags\nNULL,"Say \\"hi\\", Ann",\\N\n2,NULL,a\n', "items")
    assert rows(records, "item_id", "title", "tags") == [("NULL", 'Say "hi", Ann', None), ("2", None, ["a"])]
    assert "'NULL' is kept as an id" in records.report.notes[0]


def test_stray_quotes_that_pair_up_across_rows_are_pointed_out(load):
    notes = load('id\ttitle\n1\t"Weird Al\n2\tB\n3\tDisc 7"\n4\tC\n', "items").report.notes
    assert notes[0].startswith("Lines 2 to 4 are read as one row")
    assert not load('id,title\n1,"Two\nlines"\n', "items").report.notes


def test_quotes(load):
    text = (
        'id,title,plot\n1,12" vinyl,a\n2,"Great Performances" Cats,"b, c"\n3,"Unclosed,d\n'
        '4,"Two\r\nlines","say ""hi"""\n5, " padded " ,e\n6,bare ,"f,"\n'
    )
    assert rows(load(text, "items"), "title", "description") == [
        ('12" vinyl', "a"),
        ('"Great Performances" Cats', "b, c"),
        ('"Unclosed', "d"),
        ("Two\r\nlines", 'say "hi"'),
        (" padded ", "e"),
        ("bare", "f,"),
    ]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_records_that_cross_blocks(load, form):
    plot = "word, word\n" * 700
    items = pl.DataFrame({"id": [f"i{n}" for n in range(700)] + [None], "plot": plot})
    records = load(getattr(items, f"write_{form}")(), "items", skip_bad=True)
    assert rows(records, "item_id", "description") == items.head(700).rows()
    assert records.report.problems[0].line == (2 + 700 * 701 if form == "csv" else 701)


@pytest.mark.parametrize("form", ["ndjson", "json", "parquet"])
def test_long_records_come_in_small_batches(load, tmp_path, form):
    getattr(pl.DataFrame({"id": range(200), "plot": "word " * 18_000}), f"write_{form}")(tmp_path / "f")
    heights = [batch.height for batch in load(tmp_path / "f", "items").batches]
    assert (sum(heights), max(heights) < 100) == (200, True)


def test_key_that_first_appears_late(load):
    text = '{"user": 1, "item": 2}\n' * 60_000 + '{"item": 3, "rating": 5, "user": 1}\n'
    assert rows(load(text), *RATED)[-2:] == [("1", "2", None), ("1", "3", 5)]


@pytest.mark.parametrize("header", ["", "user_id\tx\titem_id\trating\n", "Kunde\tOrt\tArtikel\tNote\n"])
def test_columns_by_position_drop_any_header(load, header):
    records = load(header + "1\ta\t10\t5\n2\tb\t11\t3\n", columns="user_id,_,item_id,rating")
    assert rows(records, *RATED) == [("1", "10", 5), ("2", "11", 3)]
    assert [column.field for column in records.report.columns] == ["user_id", None, "item_id", "rating"]


@pytest.mark.parametrize("first", ["u1,i1", "alice,i1", "NA,7", "ann,dune"])
def test_first_row_of_data_is_kept(load, first):
    rest = "bob,emma\ncy,ulysses\n" if first == "ann,dune" else "u2,i2\nu3,i3\n"
    assert load(f"{first}\n{rest}", columns="user_id,item_id").report.read == 3


def test_rare_first_value_is_not_a_header(load):
    assert load("u0,i0,buy\n" + "u1,i1,view\n" * 30, columns="user_id,item_id,kind").report.read == 31


def test_header_can_be_declared(load):
    assert load("wer,was\nbob,emma\n", columns="user_id,item_id", header=True).report.read == 1
    assert load("user,item\nbob,emma\n", columns="user_id,item_id", header=False).report.read == 2


def test_movielens_layout_and_a_film_called_like_a_header(load):
    text = '1::Book::Drama|War\n2::"Heat", The Movie (1995)::Action\n3::Item::Comedy\n'
    assert rows(load(text, "items", columns="item_id,title,tags"), "title", "tags") == [
        ("Book", ["Drama", "War"]),
        ('"Heat", The Movie (1995)', ["Action"]),
        ("Item", ["Comedy"]),
    ]


def test_account_of_the_columns(load):
    account = load("Name,Year,SKU,Genres\nDune,1965,12.0,a\n", "items").report.describe()
    for part in (
        "Name   -> title",
        "SKU    -> item_id",
        "Genres -> tags",
        "ignored: Year",
        "'12.0' are read",
    ):
        assert part in account


def test_one_column_is_not_split_at_its_spaces(load):
    assert column(load("Item ID\na b\nc d\n", "items"), "item_id") == ["a b", "c d"]


def test_doubtful_values_are_kept_and_pointed_out(load):
    records = load("id,title,tags\n9.78E+12,CafÃ©,a; b\n", "items")
    assert rows(records, "item_id", "title", "tags") == [("9.78E+12", "CafÃ©", ["a; b"])]
    assert len(records.report.notes) == 3


def timestamps(load, cells, **options):
    text = "user\titem\ttime\n" + "".join(f"u\ti\t{cell}\n" for cell in cells)
    return [micros and micros / 1e6 for micros in column(load(text, **options), "timestamp")]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "cell",
    [
        *("1710513000", "1710513000000", "1710513000000000", "1710513000000000000", "1710513000.0"),
        *(
            "2024-03-15T14:30:00",
            "2024-03-15 14:30:00Z",
            "2024-03-15T16:30:00.000+02:00",
            "2024-03-15 09:30-05",
        ),
        *(
            "2024-03-15 14:30:00 UTC",
            "2024/03/15 14:30",
            "15.03.2024 14:30",
            "3/15/24 2:30 PM",
            "20240315143000",
        ),
        *(
            "15-Mar-2024 14:30:00",
            "March 15th, 2024 at 2:30pm",
            "Fri, 15 Mar 2024 20:00:00 +0530",
            "45366.6041667",
            "Fri Mar 15 07:30:00 -0700 2024",
            "Fri Mar 15 2024 15:30:00 GMT+0100 (Central European Standard Time)",
        ),
    ],
)
def test_spellings_of_a_time(load, cell):
    assert timestamps(load, [cell, "", "NULL"]) == [utc(2024, 3, 15, 14, 30), None, None]


def test_a_counter_is_not_taken_for_spreadsheet_days(load):
    assert timestamps(load, ["5", "45366"]) == [5, 45366]


def test_earliest_time_is_shown_as_it_was_read(load):
    notes = load("user,item,date\nu,a,2020\nu,b,2019\n").report.notes
    assert notes == ["Column date: '2019' is read as 1970-01-01 00:33:39 UTC."]


def test_day_and_month_are_settled_by_the_whole_column(load):
    unclear = ["01/02/2024"] * 150_000  # more than one block
    assert timestamps(load, [*unclear, "13/02/2024"])[0] == utc(2024, 2, 1)
    assert timestamps(load, ["01/02/2024", "02/13/2024"])[0] == utc(2024, 1, 2)
    assert timestamps(load, ["01/02/2024"], dates="day-first") == [utc(2024, 2, 1)]
    assert timestamps(load, ["24-03-15"], dates="year-first") == [utc(2024, 3, 15)]
    assert timestamps(load, ["02/02/2024 12:05 am"]) == [utc(2024, 2, 2, 0, 5)]
    for cells in (["03/03/2024", "01/02/2024"], ["13/01/2024", "01/02/2024", "01/13/2024"]):
        with pytest.raises(Invalid, match=r"Line 3, column time: '01/02/2024'.*--dates day-first"):
            timestamps(load, cells, skip_bad=True)


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["1.234", "2,5"], [1234, 2.5]),
        ("\t", ["1.234", "15.000,5"], [1234, 15000.5]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        ("\t", ["1.234", "7"], [1.234, 7]),
        ("\t", ["1,234", "1,234,567"], [1234, 1234567]),
        (";", ["1\xa0234,5", "1,5E+2"], [1234.5, 150]),
        (";", ["1.234", "7"], None),
        ("\t", ["1,234", "7"], None),
    ],
)
def test_decimal_marks(load, separator, cells, expected):
    text = "\n".join(separator.join(("user", "item", cell)) for cell in ["plays", *cells])
    if expected is None:
        with pytest.raises(Invalid, match=r"Line 2, column plays.*--decimal point or --decimal comma"):
            load(text)
        assert {column(load(text, decimal=mark), "weight")[0] for mark in ("point", "comma")} == {1.234, 1234}
    else:
        assert column(load(text), "weight") == expected


def test_item_fields(load):
    text = 'id;tags;hidden;attributes\na;x | y||x;Yes;{"price": 9.5}\nb;["p|q", 3];0;\nc;[draft];;\n'
    text += """d;["Children's", 'War'];;"""
    assert rows(load(text, "items"), "tags", "hidden", "attributes") == [
        (["x", "y"], True, '{"price":9.5}'),
        (["p|q", "3"], False, None),
        (["[draft]"], None, None),
        (["Children's", "War"], None, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("[]", "no rows"),
        (json.dumps({"count": 3, "results": OBJECTS}, indent=1), "Give an array of records"),
        ("--\n-- PostgreSQL database dump\n--\n", "SQL dump"),
        (b"SQLite format 3\0\x10\xff", "a database"),
        ('<?xml version="1.0"?>\n<rss/>', "XML"),
        ("Book Id,Title,My Rating\n1,Dune,5\n", "user_id=HEADER.*one person's history"),
        ('"Order No","Customer Ref","Item Ref"\n1,2,3\n', "among 'Order No', 'Customer Ref', 'Item Ref'"),
        ("[[1, 2]]", "should be an object"),
        ("user_id,item_id\n", "no rows"),
        ("1,2,5\n3,4,5\n", "Line 1 is not a header.*--columns"),
        ("who,item_id\nann,2\nbo,3\n", "user_id.*--columns"),
        ("user,item,Item\n1,2,3\n", "Two columns"),
        (CLEAN + "u,i,NaN\n", "line 5, column rating: 'NaN' is not a number"),
        (CLEAN + "u,i,-Infinity\n", "line 5, column rating: '-Infinity' is beyond"),
        (CLEAN + "u,i,4,5\n", "line 5: has more than 3 columns"),
        (CLEAN + "u,i\n", "line 5: has 2 of the 3 columns"),
        (CLEAN + ",i,1\n", "line 5, column user_id: is empty"),
        (CLEAN + "u,i\0,1\n", "line 5, column item_id: .* NUL"),
        (CLEAN + f"{'u' * 257},i,1\n", "line 5, column user_id: .* longer than 256"),
        ("user,item,date\nu,i,2024-02-30\n", "line 2, column date: '2024-02-30' is not a date"),
        ("user,item,date\nu,i,1e300\n", "line 2, column date"),
        ('{"user": "u", "item": "i"}\n{"user": \n', "line 2: is not JSON"),
        ('{"user": "u", "item": "i"}\n{"user": "\\ud800", "item": "i"}\n', "line 2: .*surrogate"),
        ('{"user": "u", "item": "i"}\n{"user": ["u"], "item": "i"}\n', "line 2, column user: .*not text"),
        ('[{"user": "u", "item": "i", "rating": NaN}]', "record 1, column rating"),
        ('[{"user": "u", "item": "i"},\n{"user": "v", "it', "Record 2, on line 2, is not JSON"),
        ('[{"user": "u", "item": "i"}]\n[{"user": "v", "item": "i"}]', "goes on"),
        ('{"rows": [{"user": "u", "item": "i"}]}\n{"rows": [{"user": "v", "item": "i"}]}', "goes on"),
        ('[{"user": 1, "item": 2, "plays": 1.234}, {"user": 1, "item": 3, "plays": "2,5"}]', "--decimal"),
        (CLEAN.replace("rating\n", "rating\n,,stars\n"), "line 2, column user_id: is empty"),
        (CLEAN + "u,i,about 4\n", "line 5, column rating: 'about 4' is not a number"),
        ("```json\n" + json.dumps(OBJECTS) + "\n```", "no comments or fences"),
        ((CLEAN + "u,é,1\n" * 30_000).encode() + b"u,\xe9,1\n", "Line 30005 .*--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"PAR1\x15 and nothing more", "Parquet"),
        (b"PK\x03\x04 and nothing more", "xlsx"),
        (bytes(range(255, 0, -1)) * 9, r"Line \d"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_bad_feedback_names_the_cause(load, content, message):
    with pytest.raises(Invalid, match=message):
        load(content)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("hidden", "maybe"),
        ("title", "x" * (limits.TITLE_LENGTH + 1)),
        ("tags", [str(n) for n in range(limits.TAGS + 1)]),
        ("tags", ["a\0"]),
        ("tags", [{"id": "a"}]),
        ("attributes", [1]),
        ("attributes", {"a": float("nan")}),
        ("attributes", {"a": "\0"}),
        ("attributes", {"a": json.loads("[" * 20 + "]" * 20)}),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_items_name_the_field(load, field, value):
    with pytest.raises(Invalid, match=f"line 1, column {field}"):
        load(json.dumps({"item_id": "a", field: value}), "items")


def test_skipping_every_row_is_a_failure(load):
    with pytest.raises(Invalid, match="line 2, column rating"):
        load("user,item,rating\nu,i,good\n", skip_bad=True)


def test_size_limit_holds_packed_or_not(load, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    text = CLEAN + "u,i,1\n" * 10_000
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", text)
    pl.DataFrame({"user": ["a long id" * 9] * 1000, "item": "i"}).write_parquet(tmp_path / "parquet")
    for content in (text, gzip.compress(text.encode()), tmp_path / "zip", tmp_path / "parquet"):
        with pytest.raises(TooLarge):
            load(content)


def test_parquet_that_unpacks_too_far_is_refused_early(load, tmp_path):
    ids = pl.repeat("u" * 250, 20_000_000, dtype=pl.Categorical, eager=True)  # 5 GB as text
    pl.DataFrame({"item_id": ids}).write_parquet(tmp_path / "bomb")
    fractions = []
    with pytest.raises(TooLarge):
        read_records(tmp_path / "bomb", "items", progress=fractions.append)
    assert len(fractions) < 10


def test_gzip_bomb_is_refused_long_before_its_end(load):
    member = gzip.compress(b"u,i\n" * 2**22)
    with pytest.raises(TooLarge):
        load(member * 8 + b"?" * 400 * len(member))  # reading this far would be Invalid
