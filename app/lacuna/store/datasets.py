"""The tables as arrays, for training and for serving."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import orjson
import polars as pl
from sqlalchemy import Connection, select

from lacuna.models import records
from lacuna.models.events import EventLog
from lacuna.models.feedback import STARS, FeedbackWeights, Pairs, Rows, Scale
from lacuna.models.imputer.data import Ratings
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna.store.schema import feedback, items
from lacuna.store.upserts import FEEDBACK_SCHEMA
from lacuna_client.errors import Invalid

BATCH_ROWS = 200_000
FETCH_ROWS = 500  # more would outlive young collections, and keep setting off full ones


@dataclass(frozen=True, slots=True)
class Item:
    item_id: str
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    hidden: bool = False
    attributes: str = ""  # JSON

    @classmethod
    def of(cls, row: Iterable[Any]) -> "Item":
        item_id, title, description, tags, hidden, attributes = row
        tags = tuple(orjson.loads(tags)) if tags else ()
        return cls(item_id, title or "", description or "", tags, bool(hidden), attributes or "")


def configured_weights(settings: Settings) -> FeedbackWeights:
    return FeedbackWeights(
        settings.kind_weights, Scale(*settings.rating_scale) if settings.rating_scale else None
    )


def read_items(connection: Connection) -> list[Item]:
    return [Item.of(row) for row in connection.execute(select(items).order_by(items.c.item_id))]


def read_events(
    connection: Connection, item_ids: list[str], meaning: FeedbackWeights
) -> tuple[list[str], EventLog, FeedbackWeights]:
    """All users' ids, every event with users and items by number, and `meaning` with its scale settled."""
    user_ids, stored, meaning = read_records(connection, item_ids, meaning)
    return user_ids, records.log_of(stored), meaning


def read_records(
    connection: Connection, item_ids: list[str], meaning: FeedbackWeights
) -> tuple[list[str], records.Records, FeedbackWeights]:
    numbering, users, batches = pl.Enum(item_ids), list[str](), [records.NO_RECORDS]
    for frame in _feedback_frames(connection):
        if users and users[-1] == frame["user_id"][0]:  # their rows span two batches
            users.pop()
        kinds = frame["kind"].unique()
        batches.append(
            records.records_of(
                frame["user_id"].rle_id().to_numpy() + len(users),
                frame["item_id"].cast(numbering).to_physical().to_numpy(),
                (kinds.to_list(), frame["kind"].cast(pl.Enum(kinds)).to_physical().to_numpy()),
                ([""], np.zeros(len(frame), int)),
                meaning.kind_weights,
                timestamps=frame["timestamp"].to_numpy() / 1e6,
                arrivals=np.arange(len(frame)) + sum(map(len, batches)),
                given_ratings=frame["rating"].to_numpy(),
                weights=frame["weight"].to_numpy(),
                quantities=np.nan,
            )
        )
        users += frame["user_id"].unique(maintain_order=True).to_list()
    stored = records.sort(np.concatenate(batches))
    ratings = stored["given_ratings"][~np.isnan(stored["given_ratings"])]
    scale = meaning.scale or (Scale.holding(ratings) if len(ratings) else None)
    return users, records.settle(stored, scale or STARS), meaning._replace(scale=scale)


def read_feedback(
    connection: Connection, item_ids: list[str], kind_weights: Mapping[str, float]
) -> tuple[list[str], Rows]:
    """The ids of all users, and every feedback row with users and items by number."""
    numbering, users, batches = pl.Enum(item_ids), list[str](), []
    for frame in _feedback_frames(connection):
        if users and users[-1] == frame["user_id"][0]:  # their rows span two batches
            users.pop()
        numbered = frame.select(
            (pl.col("user_id").rle_id() + len(users)).cast(pl.Int32),
            pl.col("item_id").cast(numbering).to_physical().cast(pl.Int32),
            pl.col("kind").replace_strict(kind_weights, default=1.0, return_dtype=pl.Float32),
            pl.col("rating", "weight").cast(pl.Float32),
            pl.col("timestamp") / 1e6,
        )
        users += frame["user_id"].unique(maintain_order=True).to_list()
        batches.append([column.to_numpy() for column in numbered])
    empty = [np.empty(0, dtype) for dtype in ("i4", "i4", "f4", "f4", "f4", "f8")]
    return users, Rows(*map(np.concatenate, zip(empty, *batches, strict=True)))


def load_interactions(db: Database) -> Interactions:
    with db.read() as connection:
        return read_interactions(connection, configured_weights(db.settings))[0]


def load_ratings(db: Database) -> Ratings:
    with db.read() as connection:
        return read_ratings(connection, configured_weights(db.settings))


def read_interactions(
    connection: Connection, meaning: FeedbackWeights
) -> tuple[Interactions, FeedbackWeights]:
    """The recommender's data, and the meaning with its scale settled."""
    catalogue = read_items(connection)
    if not catalogue:
        raise Invalid("There is no data to train on. Import items or feedback first.")
    item_ids = [item.item_id for item in catalogue]
    user_ids, rows = read_feedback(connection, item_ids, meaning.kind_weights)
    meaning = meaning._replace(scale=meaning.scale or rows.scale())
    pairs = Pairs.of(rows, meaning.scale)
    texts = Catalogue(
        *([getattr(item, name) for item in catalogue] for name in ("title", "description", "tags"))
    )
    strengths = pairs.matrix(pairs.strengths, (len(user_ids), len(item_ids)))
    timestamps = None if np.isnan(pairs.timestamps).all() else pairs.timestamps
    return Interactions(
        Vocabulary.of(user_ids), Vocabulary.of(item_ids), texts, strengths, timestamps
    ), meaning


def read_ratings(connection: Connection, meaning: FeedbackWeights) -> Ratings:
    item_ids = list(connection.scalars(select(items.c.item_id).order_by(items.c.item_id)))
    user_ids, rows = read_feedback(connection, item_ids, meaning.kind_weights)
    rated = ~np.isnan(rows.ratings)
    scale = meaning.scale or rows.scale()
    if scale is None or not rated.any():
        raise Invalid("There are no ratings to train on. Import feedback with a rating column first.")
    pairs = Pairs.of(Rows._make(column[rated] for column in rows), scale)
    values = pairs.matrix(pairs.ratings.clip(*scale), (len(user_ids), len(item_ids)))
    raters, rated_items = np.flatnonzero(np.diff(values.indptr)), np.flatnonzero(np.bincount(pairs.items))
    return Ratings(
        Vocabulary.of(user_ids[number] for number in raters),
        Vocabulary.of(item_ids[number] for number in rated_items),
        values[raters][:, rated_items],
        scale,
    )


def _feedback_frames(connection: Connection) -> Iterator[pl.DataFrame]:
    query = select(feedback).order_by(*feedback.primary_key).execution_options(yield_per=FETCH_ROWS)
    fetches = connection.execute(query).partitions()
    while True:
        columns: list[list[Any]] = [[] for _ in FEEDBACK_SCHEMA]
        for rows in islice(fetches, BATCH_ROWS // FETCH_ROWS):
            for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                column += values
        if not columns[0]:
            return
        yield pl.DataFrame(columns, FEEDBACK_SCHEMA, orient="col")
