"""Events from files: orders, guests and nested records, however the file was saved."""

import csv
import io
import random
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from pydantic import ValidationError

from lacuna_client import limits
from lacuna_client.errors import Invalid
from lacuna_client.types.events import FeedbackIn
from lacuna_client.types.items import ItemIn
from tests.files.reading import column, json_lines, rows

HEADER = ["InvoiceNo", "CustomerID", "StockCode", "Event", "Quantity", "Line total", "InvoiceDate"]
FIELDS = ("order_id", "user_id", "item_id", "kind", "quantity", "value", "timestamp")
TIMES = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d/%m/%y %H:%M"),
    *("%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M", "%B %d, %Y %H:%M", "%Y%m%d%H%M%S"),
]


def orders(rng):
    for number in range(40):
        user = rng.choice([None, "007", "José", "Zoë Müller", "7"])
        time = datetime(2023, 3, 1, tzinfo=UTC) + timedelta(days=number, minutes=rng.randrange(1440))
        for item in rng.sample(["85123A", "crème-2", "0042", 'disc 7"', "a, b; c"], rng.randint(1, 3)):
            count = rng.choice([-2, 1, 3, 1200])
            yield f"C{number}", user, item, "purchase", count, count * 1.25, time


def saved(lines, rng):
    separator, spelling = rng.choice(",;\t|"), rng.choice(TIMES)
    case, mark = rng.choice([str, str.lower, str.upper]), rng.choice(".,")
    table = [[*map(case, HEADER)]]
    for *ids, kind, count, total, time in lines:
        table += [[], [""] * len(HEADER)][: rng.choice([0] * 8 + [1, 2])]
        table.append([*ids, case(kind), count, f"{total:.2f}".replace(".", mark), case(f"{time:{spelling}}")])
    above = rng.choice([[], [["Orders, spring 2023"], []], [["Exported by", "Ann"]]])
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=end).writerows(
        above + table
    )
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.parametrize("seed", range(30))
def test_an_order_file_gives_the_same_events_however_it_is_saved(load, seed):
    rng = random.Random(seed)
    lines = list(orders(rng))
    assert rows(load(saved(lines, rng)), *FIELDS) == [
        (*line[:-1], line[-1].timestamp() * 1e6) for line in lines
    ]


def test_only_a_row_with_an_order_may_lack_its_user(load):
    records = load("invoice,user,item\n1,,pan\n,,pot\n,ann,lid\n", skip_bad=True)
    assert rows(records, "user_id", "order_id") == [(None, "1"), ("ann", None)]
    assert records.report.problems[0].describe("line") == "line 3, column user: is empty"
    with pytest.raises(Invalid, match="No column is known as user_id"):
        load("invoice,Käufer,item\n1,ann,pan\n")
    assert rows(load("invoice,item\n1,pan\n", columns="user_id="), "user_id", "order_id") == [(None, "1")]


def test_a_default_kind_overrules_neither_a_kind_nor_a_return(load):
    records = load("user,item,event,qty\na,x,view,\na,y,,2\na,y,,-2\n", kind="Purchase")
    assert column(records, "kind") == ["view", "purchase", None]
    with pytest.raises(Invalid, match="--kind is for feedback"):
        load("id\n1\n", "items", kind="view")


def test_money(load):
    assert rows(load("user,item,qty,value\na,x,(2),9.50-\n"), "quantity", "value") == [(-2, -9.5)]
    assert column(load("user;item;revenue\na;x;1.200 €\na;y;-3,50 €\n"), "value") == [1200, -3.5]
    assert column(load("user,item,Quantity,UnitPrice\na,x,3,0.1\n"), "value") == [0.3]


@pytest.mark.parametrize("dates", [["24-03-15", "23-12-31"], ["15/03/24"], ["99.12.31 10:00"]])
def test_a_short_year_that_could_come_first_stops_the_import(load, dates):
    with pytest.raises(Invalid, match=r"Line 2, column date.*--dates year-first"):
        load("user,item,date\n" + "".join(f"a,x,{date}\n" for date in dates))


def test_nested_values_are_found_by_their_path_or_its_last_part(load):
    text = json_lines(
        {"user": {"id": 7, "name": "Ann"}, "context": {"page": {"sku": "a", "ref": "b"}, "stars": 2}}
    )
    assert rows(load(text), "user_id", "item_id", "rating") == [("7", "a", 2)]
    assert [one.name for one in load(text).report.columns if not one.field] == ["user.name"]
    assert column(load(text, columns="item_id=context.page.ref"), "item_id") == ["b"]
    assert column(load(json_lines({"id": 1, "brand": {"name": "Acme"}}), "items"), "title") == [None]
    with pytest.raises(Invalid, match=r"'seen.sku' and 'bought.sku'. Choose with --columns"):
        load(json_lines({"user": 1, "seen": {"sku": 2}, "bought": {"sku": 3}}))


def test_positions_do_not_overrule_a_clear_header(load):
    text = "item_id,user_id\npan,ann\n"
    with pytest.raises(Invalid, match="its header says 'item_id'"):
        load(text, columns="user_id,item_id")
    assert column(load(text, columns="user_id=item_id,item_id=user_id"), "user_id") == ["pan"]


def test_feedback_is_not_taken_for_items(load):
    text = "customer,sku,name,stars\n1,pan,Ann Lee,5\n"
    with pytest.raises(Invalid, match="'customer', 'stars' are those of feedback"):
        load(text, "items")
    assert column(load(text, "items", columns="item_id=sku"), "title") == ["Ann Lee"]


def test_parquet_with_an_offset_for_a_zone_and_a_json_column(load, tmp_path):
    time = pl.Series([5]).cast(pl.Datetime("us", "Poland"))
    extra = pl.Series(['{"a": 1}']).ext.to(pl.Extension("arrow.json", pl.String()))
    pl.DataFrame({"user": "a", "item": "x", "time": time, "extra": extra}).write_parquet(tmp_path / "f")
    schema = pl.read_parquet_metadata(tmp_path / "f")["ARROW:schema"].encode()  # Polars writes no such zone
    offset = b64encode(b64decode(schema).replace(b"Poland", b"+05:30"))
    assert column(load((tmp_path / "f").read_bytes().replace(schema, offset)), "timestamp") == [5]


def test_pairs_may_be_dated_and_users_listed(load):
    assert rows(load("user,item,date\na,x,1970-01-01\n", "pairs"), "item_id", "timestamp") == [("x", 0)]
    assert column(load("7\n8\n", "users"), "user_id") == ["7", "8"]
    assert column(load("Email,Name\na@example.org,Ann\n", "users"), "user_id") == ["a@example.org"]


def test_a_dry_run_shows_the_first_rows(load):
    text = "user,item,date\n" + "a,x,2 Jan 1970\n" * 9
    first = {"user_id": "a", "item_id": "x", "timestamp": "1970-01-02T00:00:00Z"}
    assert (load(text, dry_run=True).report.sample, load(text).report.sample) == ([first] * 5, [])


def around(length):
    return ["x" * length, "x" * (length + 1), "a\0"]


EDGES = {
    "feedback": {
        **dict.fromkeys(
            ["user_id", "item_id", "event_id", "order_id", "recommendation_id"], around(limits.ID_LENGTH)
        ),
        **dict.fromkeys(
            ["rating", "weight", "quantity", "value"], (-1, limits.MAGNITUDE, 2 * limits.MAGNITUDE)
        ),
        "kind": around(limits.KIND_LENGTH),
        "timestamp": [
            "0999-12-31T00:00:00",
            "1000-01-01T00:00:00",
            "9998-12-31T23:59:59",
            "9999-01-01T00:00:00",
        ],
    },
    "items": {
        "title": around(limits.TITLE_LENGTH),
        "description": around(limits.DESCRIPTION_LENGTH),
        "tags": [[tag] for tag in around(limits.ID_LENGTH)] + [[*range(limits.TAGS + n)] for n in (0, 1)],
        "attributes": [
            {"a": 2**64},
            {"a": [1]},
            *({"a": text} for text in around(limits.ATTRIBUTES_BYTES - 8)),
        ],
    },
}


@pytest.mark.parametrize("entity", EDGES)
def test_a_file_and_a_request_refuse_the_same_rows(load, entity):
    model, base = (FeedbackIn, {"user_id": "a"}) if entity == "feedback" else (ItemIn, {})
    edges = [
        base | {"item_id": "x", field: value} for field, values in EDGES[entity].items() for value in values
    ]

    def refused(record):
        try:
            model(**record)
        except ValidationError:
            return True
        return False

    rejects = pl.concat(load(json_lines(*edges), entity, skip_bad=True).rejects)
    assert rejects["line"].to_list() == [line for line, record in enumerate(edges, 1) if refused(record)]
