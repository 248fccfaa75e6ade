"""Other programs' exports go in as they are."""

import polars as pl
import pytest

from lacuna.files import delimited
from lacuna_client.errors import Invalid
from tests.files.reading import attributes, column, json_lines, rows

DAY = 86_400 * 10**6

SHOPIFY_PRODUCTS = """\
Handle,Title,Body (HTML),Vendor,Tags,Published,Option1 Name,Variant SKU,Variant Price,Image Src,Status
tee,Tee,Soft,Acme,"men, summer",TRUE,Size,TEE-S,9.50,a.jpg,active
tee,,,,,,,TEE-M,11.00,,
tee,,,,,,,,,b.jpg,
wrap,Gift wrap,,,,TRUE,Title,,2.00,,draft
"""


@pytest.mark.parametrize("block", [2**21, 16], ids=["one batch", "many"])
def test_shopify_products(load, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    chosen = "brand=Vendor,price=Variant Price,parent_id=Handle"
    records = load(SHOPIFY_PRODUCTS, "items", attributes=chosen, separator=",")
    assert rows(records, "item_id", "title", "description", "tags", "hidden") == [
        ("TEE-S", "Tee", "Soft", ["men", "summer"], False),
        ("TEE-M", "Tee", "Soft", ["men", "summer"], False),
        ("wrap", "Gift wrap", None, None, True),
    ]
    assert attributes(records)[1:] == [
        {"brand": "Acme", "price": 11, "parent_id": "tee"},
        {"price": 2, "parent_id": "wrap"},
    ]
    assert "Skipped 1 row(s) that are further images" in records.report.describe()


def test_a_column_that_a_layout_uses_can_be_an_attribute_too(load):
    records = load(
        "Handle,Title,Variant Price,Status\ntop,Top,3,draft\n", "items", attributes="handle,status"
    )
    assert attributes(records) == [{"handle": "top", "status": "draft"}]


def test_shopify_orders(load):
    records = load(
        "Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem price,Lineitem sku\n"
        "#1,ann@example.org,paid,21,1970-01-02 01:00:00 +0100,2,9.50,TEE-S\n"
        "#1,,,,,1,2.00,CAP\n"
        "#1,,,,,1,1.00,\n"
        "#2,,refunded,2,1970-01-03 00:00:00 +0000,1,2.00,CAP\n"
    )
    assert rows(records, "user_id", "item_id", "kind", "order_id", "quantity", "value", "timestamp") == [
        ("ann@example.org", "TEE-S", "purchase", "#1", 2, 19, DAY),
        ("ann@example.org", "CAP", "purchase", "#1", 1, 2, DAY),
        (None, "CAP", "purchase", "#2", 1, 2, 2 * DAY),
        (None, "CAP", "refund", "#2", -1, -2, 2 * DAY),
    ]


def test_woocommerce_products(load):
    records = load(
        'ID,SKU,Name,Published,"Visibility in catalog","Short description",Description,Categories,Tags\n'
        '7,P-1,Pan,1,visible,Short,,"Kitchen, Sale",\n'
        "8,P-2,Pot,1,hidden,Short,Deep\\nWide,Kitchen,iron\n"
        "9,P-3,Lid,-1,visible,,,,\n",
        "items",
    )
    assert rows(records, "item_id", "description", "tags", "hidden") == [
        ("7", "Short", ["Kitchen", "Sale"], False),
        ("8", "Deep\nWide", ["iron", "Kitchen"], True),
        ("9", None, None, True),
    ]


def test_woocommerce_guests_are_not_one_customer(load):
    records = load(
        "Order Number,Order Status,Customer User Id,SKU,Quantity (- Refund)\n"
        "5,Completed,0,pan,1\n6,Cancelled,12,pot,1\n"
    )
    assert rows(records, "user_id", "order_id", "kind") == [
        (None, "5", "purchase"),
        ("12", "6", "purchase"),
        ("12", "6", "refund"),
    ]
    line = {"id": 9, "product_id": 7, "quantity": 2, "total": "8.00"}
    order = {"id": 5, "customer_id": 0, "date_created": "1970-01-02", "total": "9.50", "line_items": [line]}
    assert rows(load(json_lines(order)), "user_id", "order_id", "item_id", "value") == [(None, "5", "7", 8)]


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_ga4_from_bigquery(load, tmp_path, form):
    def event(name, user, order, *items):
        visit = {"event_date": "19700102", "event_timestamp": DAY * 20_000, "user_pseudo_id": "1.2"}
        lines = [{"item_id": id_, "quantity": count, "item_revenue": sum_} for id_, count, sum_ in items]
        return visit | {
            "event_name": name,
            "user_id": user,
            "ecommerce": {"transaction_id": order},
            "items": lines,
        }

    events = [
        event("purchase", "ann", "T1", ("pan", 2, 9.5), ("pot", 1, 3.0)),
        event("page_view", None, None),
        event("view_item", None, "(not set)", ("pan", None, None)),
    ]
    pl.DataFrame(events).write_parquet(tmp_path / "f")
    records = load(json_lines(*events) if form == "json" else tmp_path / "f")
    assert rows(records, "user_id", "item_id", "kind", "order_id", "quantity", "value") == [
        ("ann", "pan", "purchase", "T1", 2, 9.5),
        ("ann", "pot", "purchase", "T1", 1, 3),
        ("1.2", "pan", "view_item", None, None, None),
    ]
    assert set(column(records, "timestamp")) == {DAY * 20_000}


def test_segment(load):
    products = [{"product_id": "pan", "price": 4, "quantity": 2}, {"product_id": "pot", "price": 3}]
    order = {"order_id": "T1", "revenue": 11, "products": products}
    records = load(
        json_lines(
            {"messageId": "m1", "anonymousId": "v1", "type": "page", "properties": {"path": "/"}},
            {"messageId": "m2", "anonymousId": "v1", "event": "Product Viewed", "properties": products[1]},
            {
                "messageId": "m3",
                "anonymousId": "v1",
                "userId": "ann",
                "event": "Order Completed",
                "properties": order,
            },
        )
    )
    assert rows(records, "user_id", "item_id", "kind", "event_id", "order_id", "value") == [
        ("v1", "pot", "product viewed", "m2", None, None),
        ("ann", "pan", "order completed", "m3/1", "T1", 8),
        ("ann", "pot", "order completed", "m3/2", "T1", 3),
    ]


def test_a_file_of_nothing_but_skipped_rows_is_a_failure(load):
    with pytest.raises(Invalid, match=r"no rows.*Skipped 1 row\(s\) that name no item"):
        load("event_name,event_timestamp,user_id,item_id\npage_view,1,ann,\n")


def test_personalize(load):
    text = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nbo,x,86400,Rating,2\nbo,y,86400,Watch,0.4\n"
    assert rows(load(text), "kind", "rating", "timestamp") == [("rating", 2, DAY), ("watch", None, DAY)]


def test_gorse(load):
    item = {
        "IsHidden": False,
        "Categories": ["Toys"],
        "Timestamp": "0001-01-01T00:00:00Z",
        "Comment": "A top",
    }
    items = json_lines(
        item | {"ItemId": "a", "Labels": ["wood"]}, item | {"ItemId": "b", "Labels": {"age": 3}}
    )
    assert rows(load(items, "items"), "description", "tags", "attributes") == [
        ("A top", ["Toys", "wood"], None),
        ("A top", ["Toys"], '{"age":3}'),
    ]
    feedback = (
        "feedback_type,user_id,item_id,value,time_stamp\n"
        "star,bo,a,0,1970-01-02 01:00:00 +0100 CET\nread,bo,b,7,0001-01-01 00:00:00 +0000 UTC\n"
    )
    assert rows(load(feedback), "kind", "weight", "value", "timestamp") == [
        ("star", None, None, DAY),
        ("read", 7, None, None),
    ]


def test_recbole(load):
    items = "item_id:token\tmovie_title:token_seq\tclass:token_seq\n5\tThe Top\tWar Comedy\n"
    assert rows(load(items, "items"), "title", "tags") == [("The Top", ["War", "Comedy"])]
    assert column(load("user_id:token\titem_id:token\tlabel:float\n1\t5\t0\n"), "rating") == [0]
