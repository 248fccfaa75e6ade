"""The tables as arrays, for training and for serving."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection, func, select

from lacuna.models import records
from lacuna.models.events import GUEST, EventLog
from lacuna.models.feedback import FeedbackWeights, RatingTally, Scale
from lacuna.models.kinds import USUAL_WEIGHTS
from lacuna.models.records import RECORD, Records
from lacuna.settings import Settings
from lacuna.store.schema import UNDATED, events, items
from lacuna.store.upserts import EVENT_SCHEMA, FEEDBACK_SCHEMA

BATCH_ROWS = 200_000
FETCH_ROWS = 500  # more would outlive young collections, and keep setting off full ones

_READ = pl.Schema(
    {name: EVENT_SCHEMA[name] for name in (*FEEDBACK_SCHEMA, "order_id", "quantity")}
    | {"arrival": pl.Int64()}
)


@dataclass(frozen=True, slots=True)
class Item:
    item_id: str
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    hidden: bool = False
    attributes: str = ""  # JSON
    first_seen: float | None = None  # epoch seconds

    @classmethod
    def of(cls, row: Iterable[Any]) -> "Item":
        item_id, title, description, tags, hidden, attributes, first_seen = row
        tags = tuple(orjson.loads(tags)) if tags else ()
        return cls(item_id, title or "", description or "", tags, bool(hidden), attributes or "", first_seen)


def configured_weights(settings: Settings) -> FeedbackWeights:
    return FeedbackWeights(
        USUAL_WEIGHTS | settings.kind_weights,
        Scale(*settings.rating_scale) if settings.rating_scale else None,
    )


def read_items(connection: Connection) -> list[Item]:
    return [Item.of(row) for row in connection.execute(select(items).order_by(items.c.item_id))]


def read_events(
    connection: Connection, item_ids: list[str], weights: FeedbackWeights
) -> tuple[list[str], EventLog, FeedbackWeights]:
    """All users' ids, every event with users and items by number, and `weights` with its scale settled."""
    user_ids, stored, tally = read_records(connection, item_ids, weights)
    scale = weights.scale or (tally.scale if tally.ratings else None)
    return user_ids, records.log_of(stored), weights._replace(scale=scale)


def read_records(
    connection: Connection, item_ids: list[str], weights: FeedbackWeights
) -> tuple[list[str], Records, RatingTally]:
    """The ids of all users, every event in the order of a log, and the tally of their ratings."""
    stored = np.empty(connection.execute(select(func.count()).select_from(events)).scalar_one(), RECORD)
    numbering, users, ends, tally = pl.Enum(item_ids), [""], [0], RatingTally()  # guests sort first
    for frame in _event_frames(connection):
        if users[-1] == frame["user_id"][0]:  # their events span two batches
            users.pop()
        batch = stored[ends[-1] : ends[-1] + len(frame)]
        batch[:] = records.records_of(
            frame["user_id"].rle_id().to_numpy().astype(np.int32) + len(users) + GUEST,
            frame["item_id"].cast(numbering).to_physical().to_numpy(),
            _coded(frame["kind"]),
            _coded(frame["order_id"]),
            weights.kind_weights,
            timestamps=seconds(frame["timestamp"].to_numpy()),
            arrivals=frame["arrival"].to_numpy(),
            given_ratings=frame["rating"].to_numpy(),
            weights=frame["weight"].to_numpy(),
            quantities=frame["quantity"].to_numpy(),
        )
        users += frame["user_id"].unique(maintain_order=True).to_list()
        ends.append(ends[-1] + len(frame))
        tally = tally.plus(batch["given_ratings"])

    numbers = stored["users"].copy()
    bounds = [0, *numbers.searchsorted(numbers[ends[1:-1]]), len(stored)]  # whole users, a batch at a time
    for start, end in pairwise(bounds):
        stored[start:end] = records.settle(records.sort(stored[start:end]), weights.scale or tally.scale)
    return users[1:], stored, tally


def seconds(timestamps: NDArray[np.int64]) -> NDArray[np.float64]:
    """The table's timestamps as a log holds them."""
    return np.where(timestamps == UNDATED, np.nan, timestamps / 1e6)


def _coded(texts: pl.Series) -> tuple[list[str], NDArray[np.integer]]:
    distinct = texts.unique()
    return distinct.to_list(), texts.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _event_frames(connection: Connection) -> Iterator[pl.DataFrame]:
    query = select(*events.c[tuple(_READ)]).order_by(events.c.user_id).execution_options(yield_per=FETCH_ROWS)
    fetches = connection.execute(query).partitions()
    while True:
        columns: list[list[Any]] = [[] for _ in _READ]
        for rows in islice(fetches, BATCH_ROWS // FETCH_ROWS):
            for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                column += values
        if not columns[0]:
            return
        yield pl.DataFrame(columns, _READ, orient="col")
