"""Frames of items and of events into the tables. A null keeps the stored value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from lacuna.store import bulk, changes, erasures, events, item_edits, items, schema
from lacuna.store.bulk import Incoming
from lacuna.store.database import Database
from lacuna.store.schema import UNDATED

ITEM_SCHEMA = pl.Schema(
    {
        "item_id": pl.String(),
        "title": pl.String(),
        "description": pl.String(),
        "tags": pl.List(pl.String),
        "hidden": pl.Boolean(),
        "attributes": pl.String(),
    }
)
STORED_ITEM_SCHEMA = pl.Schema(ITEM_SCHEMA | {"tags": pl.String()})  # tags as JSON
FEEDBACK_SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "kind": pl.String(),
        "rating": pl.Float64(),
        "weight": pl.Float64(),
        "timestamp": pl.Int64(),
    }
)
EVENT_SCHEMA = pl.Schema(
    FEEDBACK_SCHEMA
    | {
        "event_id": pl.String(),
        "order_id": pl.String(),
        "quantity": pl.Float64(),
        "value": pl.Float64(),
        "recommendation_id": pl.String(),
    }
)
# What the table's key holds in place of NULL.
ABSENT: dict[str, Any] = {"user_id": events.GUEST, "timestamp": UNDATED, "order_id": "", "event_id": ""}

_MOST_NAMED = 200_000
_FIELDS = ITEM_SCHEMA.names()[1:]
_MERGE_ITEMS = "(item_id) DO UPDATE SET {} WHERE {}".format(
    ", ".join(f"{name} = coalesce(excluded.{name}, items.{name})" for name in _FIELDS),
    " OR ".join(
        f"coalesce(excluded.{name} <> items.{name}, excluded.{name} IS NOT NULL)" for name in _FIELDS
    ),
)
_RESTATED = """
    SELECT events.user_id, events.item_id FROM {{incoming}} CROSS JOIN events
    WHERE events.user_id = incoming.user_id AND coalesce(events.rating, events.weight) IS NOT NULL
      AND events.arrival > {arrival} AND coalesce(events.import_id > {import_id}, true)
"""


@dataclass
class Origin:
    """The import that a batch belongs to. What was written after it was asked for outranks its rows."""

    import_id: int
    arrival: int
    merges_attributes: bool = False
    named: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # items that had a row
    revision: int = 0  # when they did


def upsert_items(db: Database, frame: pl.DataFrame) -> int:
    """Store rows of either item schema in one transaction. Returns how many items were added or altered."""
    frame = item_rows(frame)
    with changes.revise(db) as revision:
        put_items(revision, frame)
    return revision.rows_changed


def upsert_feedback(db: Database, frame: pl.DataFrame) -> int:
    """Store rows with any of the columns of EVENT_SCHEMA likewise. Those with no timestamp stay undated."""
    frame = in_key_order(event_rows(frame))
    with changes.revise(db) as revision:
        put_events(revision, frame)
    return revision.rows_changed


def item_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """As the table holds them, one for each id, in its order."""
    frame = _merge_repeats(frame, ["item_id"]).sort("item_id")
    if frame["tags"].dtype == pl.String:
        return frame
    return frame.with_columns(tags=pl.Series(map(items.as_json, frame["tags"].to_list()), dtype=pl.String))


def event_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """As the table holds them, one for each identity, by user and then in the order given."""
    omitted = [pl.lit(None, dtype).alias(name) for name, dtype in EVENT_SCHEMA.items() if name not in frame]
    frame, quantity = frame.with_columns(omitted), pl.col("quantity")
    default_kind = (
        pl.when(quantity < 0)
        .then(pl.lit(events.default_kind(None, -1)))
        .when(quantity.is_not_null() | pl.col("order_id").is_not_null())
        .then(pl.lit(events.default_kind(None, 1)))
        .otherwise(pl.lit(events.default_kind(None, None)))
    )
    if frame["event_id"].count():
        frame = frame.filter(pl.col("event_id").is_null() | pl.col("event_id").is_last_distinct())
    fills = [pl.col(name).fill_null(fill) for name, fill in (ABSENT | {"kind": default_kind}).items()]
    rows = _merge_repeats(frame.with_columns(fills), events.KEY)
    # Ids repeat, so sorting the distinct ones takes a fraction of the time of sorting the rows.
    users = rows.select("user_id").with_row_index("places").group_by("user_id").agg("places")
    return rows[users.sort("user_id")["places"].explode()]


def in_key_order(rows: pl.DataFrame) -> pl.DataFrame:
    """What `event_rows` gave, so that a transaction writes few pages. `arrival` keeps its order."""
    return rows.with_row_index("arrival").sort(pl.col("user_id").rle_id(), "item_id", "timestamp")


def _merge_repeats(frame: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Each key's rows as if stored one after another, in the place of the last.

    The merged row then meets the stored one as a whole, so that storing a frame twice changes nothing.
    """
    if len(frame) < 2:
        return frame
    telling = [key[0], *(name for name in key[1:] if bulk.varies(frame[name]))]
    if frame.select(telling).hash_rows().n_unique() == len(frame):
        return frame
    merged = frame.with_row_index("place").group_by(key).agg(pl.all().drop_nulls().last())
    return merged.sort("place").select(frame.columns)


def put_items(revision: changes.Revision, rows: pl.DataFrame, origin: Origin | None = None) -> None:
    """Store what `item_rows` gave."""
    connection, merges = revision.connection, bool(origin and origin.merges_attributes)
    item_edits.note(connection, rows.iter_rows(named=True), merges, origin.import_id if origin else None)
    if origin:
        rows = erasures.without_erased(connection, origin.import_id, rows)
        rows = item_edits.without_edited(connection, origin.import_id, rows)
    if merges:
        given = dict(rows.select("item_id", "attributes").drop_nulls().iter_rows())
        merged = items.with_stored_attributes(connection, given)
        rows = rows.with_columns(attributes=pl.Series(map(merged.get, rows["item_id"]), dtype=pl.String))
    if len(rows):
        revision.item_count += len(items.absent(connection, rows["item_id"]))
        incoming = Incoming.of_frame(schema.items, rows, first_seen=revision.position.at)
        revision.rows_changed += incoming.insert(connection, _MERGE_ITEMS)
        revision.touch_items(rows["item_id"], len(rows))


def put_events(revision: changes.Revision, rows: pl.DataFrame, origin: Origin | None = None) -> None:
    """Store what `in_key_order` gave."""
    connection, first = revision.connection, revision.arrivals(len(rows)).start
    if origin:  # under the ids that the file gives, and again under those that they stand for
        rows = erasures.without_erased(connection, origin.import_id, rows)
    merged, known = events.owners(connection, _users(rows))
    if merged:
        rows = _merge_repeats(
            rows.sort("arrival").with_columns(pl.col("user_id").replace(merged)), events.KEY
        )
    if origin:
        rows = erasures.without_erased(connection, origin.import_id, rows) if merged else rows
        rows = _without_restated(revision, rows, known, origin)
    if deleted := _name_items(revision, rows["item_id"].unique(), origin):
        rows = rows.filter(~pl.col("item_id").is_in(deleted))
    if rows.is_empty():
        return

    import_id = pl.lit(origin and origin.import_id, pl.Int32)
    rows = rows.with_columns(pl.col("arrival").cast(pl.Int64) + first, import_id=import_id)
    strangers = set(_users(rows)) - known
    revision.touch_slots(rows.select("user_id", "item_id", "timestamp").iter_rows(), len(rows))
    revision.holds(rows["timestamp"].filter(rows["timestamp"] != UNDATED).bottom_k(1))
    if bulk.can_copy(connection, rows):
        free = pl.col("user_id").is_in(strangers) & (pl.col("event_id") == "")
        if len(copied := rows.filter(free)):
            bulk.copy(connection, schema.events, copied)
            events.count_in(revision, len(copied), arrived := set(_users(copied)))
            rows, strangers = rows.filter(~free), strangers - arrived
    if len(rows):
        incoming = Incoming.of_frame(schema.events, rows)
        events.put_incoming(revision, incoming, len(rows), strangers, origin.arrival if origin else None)


def _users(rows: pl.DataFrame) -> list[str]:
    return rows["user_id"].unique().to_list()


def _name_items(revision: changes.Revision, item_ids: pl.Series, origin: Origin | None) -> set[str]:
    """Most batches name the same items, and none has gone unless another writer has had a turn."""
    if not origin:
        return items.add_named(revision, item_ids.to_list())
    if revision.before.position.revision != origin.revision:
        origin.named = origin.named.clear()
    item_ids = item_ids.filter(~item_ids.is_in(origin.named.implode()))
    deleted = items.add_named(revision, item_ids.to_list())
    origin.named = pl.concat([origin.named, item_ids.filter(~item_ids.is_in(deleted))]).head(_MOST_NAMED)
    origin.revision = revision.position.revision
    return deleted


def _without_restated(
    revision: changes.Revision, rows: pl.DataFrame, known: set[str], origin: Origin
) -> pl.DataFrame:
    """An undated rating or total counts as the latest, so it must not follow one that was sent after it."""
    timeless = (pl.col("timestamp") == UNDATED) & pl.coalesce("rating", "weight").is_not_null()
    user_ids = list(known.intersection(_users(rows.filter(timeless)))) if known else []
    users = Incoming.of_ids(schema.events, user_ids)
    if not (pairs := users.select(revision.connection, _RESTATED.format(**vars(origin)))):
        return rows
    restated = pl.concat_str("user_id", "item_id", separator="\0").is_in(["\0".join(pair) for pair in pairs])
    return rows.filter(~(timeless & restated))
