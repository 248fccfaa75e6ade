"""An item file's other columns, as typed attributes."""

import polars as pl
import pytest

from lacuna.files.writing import write
from lacuna_client.errors import Invalid
from tests.files.reading import attributes, column, json_lines, rows

CATALOGUE = """\
sku;Name;Sale Price;Stock;Barcode;In stock?;Countries;Sizes;Region
a;Pan;1.200,50 €;3;0042;yes;DE|FR;[1, 2];NA
b;Pot;4,00 €;N/A;77;No;DE;;
c;Lid;ask us;0;;;;[];EU
"""


def test_each_column_takes_the_type_that_its_cells_show(load):
    assert attributes(load(CATALOGUE, "items", attributes="all")) == [
        {"sale_price": 1200.5, "stock": 3, "barcode": "0042", "in_stock": True}
        | {"countries": ["DE", "FR"], "sizes": [1, 2], "region": "NA"},
        {"sale_price": 4, "barcode": "77", "in_stock": False, "countries": ["DE"]},
        {"sale_price": "ask us", "stock": 0, "sizes": [], "region": "EU"},
    ]


def test_the_account_suggests_the_option_and_shows_the_types(load):
    assert "--attributes sale_price,stock,barcode or" in load(CATALOGUE, "items").report.describe()
    account = load(CATALOGUE, "items", attributes="price=Sale Price,barcode").report.describe()
    assert "Sale Price -> attributes.price" in account
    assert "Attributes: price (number), barcode (text)." in account


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_typed_formats_keep_their_types(load, tmp_path, form):
    item = {"zip": "12345", "inStock": True, "price": 1.234, "sizes": ["S"], "maker": {"land": "DE"}}
    pl.DataFrame([{"id": 1} | item]).write_parquet(tmp_path / "f")
    content = json_lines({"id": 1} | item) if form == "json" else tmp_path / "f"
    assert attributes(load(content, "items", attributes="all")) == [item]
    assert attributes(load(content, "items", attributes="land=maker.land")) == [{"land": "DE"}]


def test_columns_join_the_attributes_column(load):
    text = 'id,price,attributes\na,2,"{""price"": 1, ""new"": true}"\nb,,\n'
    assert attributes(load(text, "items", attributes="price")) == [{"price": 2, "new": True}, None]


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        ("id,price\na,1\n", "prize", "no column 'prize' among 'id', 'price'"),
        ("id,Size,size!\na,1,2\n", "all", "would both be size"),
        ("id;price\na;1.234\n", "all", "--decimal"),
        (f"id,html\na,{'x' * 20_000}\n", "all", "line 2, column attributes: is larger than"),
    ],
    ids=["unknown", "twice", "ambiguous", "large"],
)
def test_what_cannot_be_an_attribute_is_named(load, text, option, message):
    with pytest.raises(Invalid, match=message):
        load(text, "items", attributes=option)


def test_several_columns_for_one_field_are_all_kept_or_refused(load):
    text = "id,brand,colour,a,b\n1,Acme,red,One.,Two.\n"
    records = load(text, "items", columns="tags=brand,tags=colour,description=a,description=b")
    assert rows(records, "tags", "description") == [(["Acme", "red"], "One.\n\nTwo.")]
    with pytest.raises(Invalid, match="names title twice"):
        load(text, "items", columns="title=a,title=b")


def test_paragraphs_are_joined(load):
    text = json_lines({"id": 1, "description": ["One.", "", "Two."]}, {"id": 2, "description": "[New] pan"})
    assert column(load(text, "items"), "description") == ["One.\n\nTwo.", "[New] pan"]


def test_mended_rejects_keep_their_tags_and_attributes(load, tmp_path):
    text = "id,hidden,tags,category,price\na,no,x,y,1\nb,maybe,x,y,2\n"
    write(path := tmp_path / "rejects.csv", load(text, "items", skip_bad=True, attributes="all").rejects)
    mended = load(path.read_text().replace(",maybe,", ",yes,"), "items")
    assert rows(mended, "item_id", "tags", "attributes") == [("b", ["x", "y"], '{"price":2}')]
