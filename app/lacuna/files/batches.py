"""From a batch of cells to records and rejects."""

from dataclasses import dataclass

import orjson
import polars as pl

from lacuna.files import attributes, fields
from lacuna.files.attributes import Attribute
from lacuna.files.columns import FEEDBACK, Places, Shape
from lacuna.files.grid import Grid
from lacuna.files.remarks import VALUE_SHOWN
from lacuna_client import limits

EVENT = [field for field in FEEDBACK.spellings if field != "unit_price"]
BASIC = EVENT[:6]  # every batch of feedback has these
_TYPES: dict[str, pl.DataType] = {"timestamp": pl.Int64(), "tags": pl.List(pl.String), "hidden": pl.Boolean()}
_TYPES |= dict.fromkeys(fields.NUMBERS, pl.Float64())


@dataclass(frozen=True)
class BatchReader:
    grid: Grid
    shape: Shape
    places: Places
    attributes: list[Attribute]
    spelling: fields.Spelling
    kind: str | None

    def sort_out(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A batch's good rows as values, and its bad rows as they came."""
        values, faults = self._values(batch)
        columns, causes = [], [pl.col("fault")]
        for at, cause, rows in faults:
            if rows.any():
                cell = pl.lit(None, pl.String) if at is None else pl.col(str(at))
                value = pl.format("'{}' ", cell.str.head(VALUE_SHOWN).str.replace_all(r"\p{Cc}", "�"))
                label = "attributes" if at is None else self.grid.label(at)
                columns.append(pl.when(rows & pl.col("fault").is_null()).then(pl.lit(label)))
                causes.append(pl.when(rows).then(value.fill_null("") + cause))
        batch = batch.with_columns(
            **values, column=pl.coalesce(*columns, pl.lit(None, pl.String)), cause=pl.coalesce(causes)
        )
        # Under the fields' own names, the mended rows import without options.
        sole = {field: str(at[0]) for field, at in self.places.items() if len(at) == 1}
        if self.attributes:
            sole.pop("attributes", None)
        kept = [pl.col(sole.get(field, field)).alias(field) for field in values]
        others = [cell for cell in self.grid.cells if cell not in sole.values()]
        ignored = pl.col(others).name.map(lambda cell: f"column_{int(cell) + 1}")
        good, bad = batch, batch.clear()
        if batch["cause"].count():
            good, bad = batch.filter(sound := batch["cause"].is_null()), batch.filter(~sound)
        return self._completed(good), bad.select("line", "column", "cause", *kept, ignored)

    def _values(
        self, batch: pl.DataFrame
    ) -> tuple[dict[str, pl.Series], list[tuple[int | None, str, pl.Series]]]:
        """Each field that the file has, and each fault: its column, its cause and its rows."""
        values: dict[str, pl.Series] = {}
        faults: list[tuple[int | None, str, pl.Series]] = []
        for field, columns in self.places.items():
            parsed = {at: fields.parse(field, batch[str(at)], self.spelling) for at in columns}
            values[field] = fields.combine(field, [column for column, _ in parsed.values()])
            if field == "event_id" and "part" in batch:  # each line of an order is an event of its own
                values[field] += ("/" + batch["part"].cast(pl.String)).fill_null("")
            faults += [(at, *fault) for at in columns for fault in parsed[at][1].items()]
            faults += [(columns[0], *fault) for fault in fields.check(field, values[field]).items()]
        for field in filter(values.__contains__, ("item_id", "user_id")):
            empty = values[field].is_null()
            if field == "user_id" and "order_id" in values:  # a guest
                empty &= values["order_id"].is_null()
            faults.insert(0, (self.places[field][0], "is empty", empty))
        if "user_id" in self.shape.required and "user_id" not in values:
            faults.append((self.places["order_id"][0], "is empty", values["order_id"].is_null()))
        if self.attributes:
            own = values.get("attributes", [None] * len(batch))
            added = attributes.values(batch, self.attributes, self.spelling.decimal)
            merged = (
                orjson.loads(text or "{}") | more or None for text, more in zip(own, added, strict=True)
            )
            values["attributes"], refused = fields.each(merged, fields.dump_attributes)
            faults += [(None, *fault) for fault in refused.items()]
        return values, faults

    def _completed(self, good: pl.DataFrame) -> pl.DataFrame:
        """The entity's fields, with the kinds and values that follow from the others."""

        def given(field: str) -> pl.Expr:
            return pl.col(field) if field in good else pl.lit(None, _TYPES.get(field, pl.String))

        if "kind" not in self.shape.spellings:
            return good.select(given(field).alias(field) for field in self.shape.spellings)
        if "unit_price" in good:
            bought = given("order_id").is_not_null() | given("kind").is_null()
            total = (pl.col("unit_price") * given("quantity").fill_null(1)).round(6)
            within = total.abs() <= limits.MAGNITUDE
            good = good.with_columns(value=pl.coalesce(given("value"), pl.when(bought & within).then(total)))
        if self.kind:  # the store takes a row with none and a negative quantity for a return
            default = pl.when(given("quantity").fill_null(0) >= 0).then(pl.lit(self.kind))
            good = good.with_columns(kind=pl.coalesce(given("kind"), default))
        return good.select(given(field).alias(field) for field in EVENT if field in BASIC or field in good)
