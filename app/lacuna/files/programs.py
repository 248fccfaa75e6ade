"""The exports of other programs, where a field is more than a column with a usual header.

Each is told by its header. In its expressions a column is text, and null if the file lacks it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl
from polars import coalesce, col, lit, when

from lacuna.files.columns import find, key, last_key
from lacuna.files.grid import Grid


@dataclass(frozen=True)
class Export:
    name: str
    signs: str  # patterns, each of which some header matches
    fields: dict[str, pl.Expr]  # the others are found by their usual headers
    group: str | None = None  # rows that follow each other with one value of this header
    shared: tuple[str, ...] = ()  # say these on their first row only
    skipped: tuple[str, pl.Expr] | None = None  # what some rows are instead of records, and which
    refunded: pl.Expr | None = None  # the purchases that were later undone

    def matches(self, names: Sequence[str]) -> bool:
        forms = [form(name) for name in names for form in (str.lower, key, last_key)]
        return all(any(re.fullmatch(sign, form) for form in forms) for sign in self.signs.split())

    @property
    def headers(self) -> list[str]:
        tests = [self.skipped[1] if self.skipped else lit(None), self.refunded]
        return _headers(*self.fields.values(), *(test for test in tests if test is not None))


def _headers(*expressions: pl.Expr) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.meta.root_names()))


def _among(header: str, *words: str) -> pl.Expr:
    return col(header).str.to_lowercase().is_in(words)


def _unless(text: pl.Expr, placeholder: str) -> pl.Expr:
    return when(text != placeholder).then(text)


def _either(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """True or false as text, and null only if both are."""
    return coalesce(first | second, first, second).cast(pl.String)


_NONE = lit(None, pl.String)
_SHOPIFY_SKU = coalesce("Variant SKU", "SKU")
_GA4_ITEM = _unless(col("item_id"), "(not set)")
_SEGMENT_ITEM = coalesce("product_id", "sku", "item_id")
_GORSE_OBJECT = col("Labels").str.starts_with("{")

OF_ITEMS = [
    Export(
        "Shopify's products",
        "(url)?handle title variantsku|variantprice|option1name",
        {
            "item_id": coalesce(_SHOPIFY_SKU, "Handle", "URL handle"),
            "hidden": _either(
                _among("Status", "draft", "archived", "unlisted"), _among("Published", "false")
            ),
        },
        group="Handle|URL handle",
        shared=(
            *("Title", "Body (HTML)", "Description", "Vendor", "Product Category", "Type", "Tags"),
            *("Published", "Status"),
        ),
        skipped=("are further images, or variants with no SKU", coalesce("Title", _SHOPIFY_SKU).is_null()),
    ),
    Export(
        "WooCommerce's products",
        "visibilityincatalog(ue)?",
        {
            "hidden": _either(
                coalesce("Visibility in catalog", "Visibility in catalogue").str.to_lowercase() == "hidden",
                _among("Published", "0", "-1"),
            ),
            "description": coalesce("Description", "Short description").str.replace_all(r"\\n", "\n"),
        },
    ),
    Export(
        "Gorse's items",
        "itemid ishidden labels",
        {
            "description": coalesce("description", "Comment"),
            "tags": when(~_GORSE_OBJECT).then("Labels"),
            "attributes": when(_GORSE_OBJECT).then("Labels"),
        },
    ),
    Export("RecBole's items", ".*:token class", {"tags": col("class")}),
]
OF_FEEDBACK = [
    Export(
        "Shopify's orders",
        "name lineitemsku lineitemquantity",
        {"order_id": col("Name"), "kind": lit("purchase"), "quantity": col("Lineitem quantity")},
        group="Name",
        shared=("Email", "Created at", "Financial Status", "Cancelled at"),
        skipped=("have no SKU", col("Lineitem sku").is_null()),
        refunded=_among("Financial Status", "refunded", "voided") | col("Cancelled at").is_not_null(),
    ),
    Export(
        "WooCommerce's orders",
        "customeruserid",
        {
            "user_id": coalesce(_unless(col("Customer User Id"), "0"), "Email"),  # 0 is every guest
            "kind": lit("purchase"),
            "quantity": coalesce("Quantity", "Qty"),
        },
        refunded=_among("Order Status", "refunded", "cancelled", "failed"),
    ),
    Export(
        "WooCommerce's orders",  # as its API gives them
        "customerid datecreated lineitems productid",
        {
            "user_id": _unless(col("customer_id"), "0"),
            "order_id": col("id"),
            "kind": lit("purchase"),
            "timestamp": coalesce("date_created_gmt", "date_created"),
            "quantity": col("line_items.quantity"),
            "value": col("line_items.total"),
        },
        refunded=_among("status", "refunded", "cancelled", "failed"),
    ),
    Export(
        "GA4's events",
        "eventname eventtimestamp|userpseudoid itemid",
        {
            "user_id": coalesce("user_id", "user_pseudo_id"),
            "item_id": _GA4_ITEM,
            "order_id": _unless(col("transaction_id"), "(not set)"),
            "value": col("item_revenue"),
        },
        skipped=("name no item", _GA4_ITEM.is_null()),
    ),
    Export(
        "Segment's events",
        "event anonymousid|messageid productid|sku",
        {
            "user_id": coalesce("userId", "anonymousId"),
            "item_id": _SEGMENT_ITEM,
            "timestamp": coalesce("timestamp", "originalTimestamp", "receivedAt"),
            "quantity": col("quantity"),
            "unit_price": col("price"),
        },
        skipped=("name no item", _SEGMENT_ITEM.is_null()),
    ),
    Export(
        "Amazon Personalize's interactions",
        "eventtype eventvalue",
        {
            "kind": col("EVENT_TYPE"),
            "rating": when(col("EVENT_TYPE").str.contains("(?i)rating|^rate|^review")).then("EVENT_VALUE"),
        },
    ),
    Export(
        "Gorse's feedback",
        "feedbacktype value",
        {"weight": _unless(col("Value"), "0"), "value": _NONE},  # a strength, and 0 if none was given
    ),
    Export("RecBole's interactions", ".*:token label", {"rating": coalesce("rating", "label")}),
]


@dataclass
class Derived:
    """Where an export's fields were added to a grid, and the file's own columns that each came from."""

    places: dict[str, int] = field(default_factory=dict)
    sources: dict[str, list[int]] = field(default_factory=dict)


def derive(grid: Grid, export: Export) -> Derived:
    """Add a column to `grid` for each of the export's fields, unless the file lacks all that it needs."""
    names, derived = list(grid.names), Derived()
    found = {header: find(names, header) for header in export.headers}
    for name, expression in export.fields.items():
        headers = _headers(expression)
        sources = [at for header in headers for at in found[header]]
        if sources or not headers:
            derived.places[name], derived.sources[name] = len(grid.names), sources
            grid.names.append(" or ".join(names[at] for at in sources) or name)
    grid.notes.append(f"Read as an export of {export.name}.")
    grid.batches = _derived(grid.batches, export, names, derived, grid.notes)
    return derived


def _derived(
    batches: Iterable[pl.DataFrame], export: Export, names: list[str], derived: Derived, notes: list[str]
) -> Iterator[pl.DataFrame]:
    def cells(*headers: str) -> list[str]:
        return [str(at) for header in headers for at in find(names, header)]

    def evaluated(batch: pl.DataFrame, *expressions: pl.Expr) -> pl.DataFrame:
        named = batch.select("line", **{h: coalesce(*cells(h), _NONE) for h in _headers(*expressions)})
        aliased = [each.alias(str(at)) for at, each in enumerate(expressions)]
        return named.with_columns(aliased).select(map(str, range(len(aliased))))

    group, shared = cells(*(export.group or "").split("|"))[:1], cells(*export.shared)
    previous: list[pl.DataFrame] = []  # the last row, whose group may go on
    skipped = 0
    for batch in batches:
        idle = pl.repeat(False, len(batch), eager=True)
        if export.skipped:
            idle = evaluated(batch, export.skipped[1])["0"] & batch["fault"].is_null()
            skipped += int(idle.sum())
        if group and shared:
            runs = col(group[0]).rle_id()
            carried = when(col(group[0]).is_not_null()).then(col(shared).forward_fill().over(runs))
            batch = pl.concat([*previous, batch]).with_columns(carried.otherwise(col(shared)).name.keep())
            batch, previous = batch.slice(len(previous)), [batch.tail(1)]
        if (batch := batch.filter(~idle)).is_empty():
            continue
        values = evaluated(batch, *(export.fields[name] for name in derived.places))
        batch = batch.with_columns(
            value.alias(str(at)) for value, at in zip(values, derived.places.values(), strict=True)
        )
        if export.refunded is not None:
            batch = _with_refunds(batch, evaluated(batch, export.refunded)["0"], derived)
        yield batch
    if export.skipped and skipped:
        notes.append(f"Skipped {skipped:,} row(s) that {export.skipped[0]}.")


def _with_refunds(batch: pl.DataFrame, refunded: pl.Series, derived: Derived) -> pl.DataFrame:
    """A refund follows its purchase, so that it also cancels the one that an earlier export gave."""
    refunds = batch.filter(refunded).with_columns(lit("refund").alias(str(derived.places["kind"])))
    if cell := derived.places.get("quantity"):
        refunds = refunds.with_columns(("-" + col(str(cell))).alias(str(cell)))
    return pl.concat([batch, refunds]).sort("line", maintain_order=True)
