"""What a file of events would mean to a model, and whether it suits the store. For an import's account."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sqlalchemy import exists, select

from lacuna.files.rows import Records
from lacuna.files.spool import Spool
from lacuna.models.feedback import FEW_RATINGS, RatingTally, Scale
from lacuna.models.kinds import weight_of
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna.store.schema import deleted_items, items
from lacuna_client.errors import Invalid

FEWEST_LIKES = 0.1  # for each rating. With fewer, the column most likely holds something else.
MOST_ZEROS = 0.25  # of the ratings. With more, 0 most likely stands for none.


class Opinions(NamedTuple):
    likes: int
    dislikes: int
    ratings: int
    scale: Scale


def notes(db: Database, records: Records) -> list[str]:
    """Raises Invalid if hardly a rating is a like, unless a setting vouches for the scale."""
    likes, dislikes, ratings, scale = _opinions(records.batches, db.settings)
    counts = f"{likes:,} likes and {dislikes:,} dislikes"
    if ratings >= FEW_RATINGS and likes < FEWEST_LIKES * ratings and not db.settings.rating_scale:
        low, high = (f"{end:g}" for end in scale)
        raise Invalid(
            f"On a scale of {low} to {high}, the {records.batches.rows:,} rows are {counts}, so none was "
            "stored. If the ratings are counts, read them with --columns weight=HEADER. If 0 means unrated, "
            f"leave those cells empty. If they are right, set LACUNA_RATING_SCALE='[{low}, {high}]'."
        )
    on_scale = f", with ratings on a scale of {scale.low:g} to {scale.high:g}" if ratings else ""
    counted = (
        [f"Likes: {likes:,}. Dislikes: {dislikes:,}{on_scale}."] if dislikes or ratings or not likes else []
    )
    zeros = sum(int((frame["rating"] == 0).sum()) for frame in records.batches) if scale.low == 0 else 0
    if scale.high > 1 and ratings >= FEW_RATINGS and zeros > MOST_ZEROS * ratings:
        counted.append(
            f"{zeros:,} ratings are 0, and count as dislikes. If 0 means unrated, leave those cells empty."
        )
    return [*counted, *_unmatched(db, records.batches), *_deleted(db, records.batches)]


def _opinions(spool: Spool, settings: Settings) -> Opinions:
    tally = RatingTally()
    for frame in spool:
        tally = tally.plus(frame["rating"].cast(pl.Float32).to_numpy())
    scale = Scale(*settings.rating_scale) if settings.rating_scale else tally.scale
    likes = dislikes = 0
    for frame in spool:
        kinds = frame["kind"].fill_null("like")
        weights = {kind: weight_of(kind, settings.kind_weights) for kind in kinds.unique()}
        liking = (frame["rating"] - np.mean(scale)).fill_null(
            kinds.replace_strict(weights, return_dtype=pl.Float64)
        )
        if "quantity" in frame:
            liking = liking.filter(frame["quantity"].fill_null(0) >= 0)
        likes, dislikes = likes + int((liking > 0).sum()), dislikes + int((liking < 0).sum())
    return Opinions(likes, dislikes, tally.ratings, scale)


def _unmatched(db: Database, spool: Spool) -> list[str]:
    """A note, if the events seem to name items otherwise than the catalogue does, as by SKU and by id."""
    ids = next(frame for frame in spool if len(frame))["item_id"].unique(maintain_order=True).head(500)
    titled = select(items.c.item_id).where(items.c.title.is_not(None)).limit(1)
    with db.read() as connection:
        if connection.scalar(titled.where(items.c.item_id.in_(ids.to_list()))):
            return []
        other = connection.scalar(titled)
    doubt = f"The first item ids, such as {ids[0]!r}, match no titled item, such as {other!r}."
    return [f"{doubt} If the two files use different ids, choose with --columns."] if other else []


def _deleted(db: Database, spool: Spool) -> list[str]:
    is_back = exists().where(items.c.item_id == deleted_items.c.item_id)
    with db.read() as connection:
        gone = list(connection.scalars(select(deleted_items.c.item_id).where(~is_back)))
    count = sum(int(frame["item_id"].is_in(gone).sum()) for frame in spool) if gone else 0
    note = f"{count:,} row(s) name a deleted item, and are left out. Import the item to bring it back."
    return [note] if count else []
