"""What is erased while an import is under way stays erased, whenever the import comes to those rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from sqlalchemy import Connection, insert, select

from lacuna.models.arrays import fingerprints
from lacuna.store.schema import UNDER_WAY, erasures, imports

_NOTED = pl.Schema({"user_mark": pl.Int64(), "item_id": pl.String(), "kind": pl.String()})


def note(
    connection: Connection, user_ids: Sequence[str] = (), item_id: str | None = None, kind: str | None = None
) -> None:
    """What is not given is any."""
    marks = _marks(user_ids).tolist() or [None]
    for import_id in connection.scalars(select(imports.c.id).where(imports.c.state.in_(UNDER_WAY))).all():
        noted = insert(erasures).values(import_id=import_id, item_id=item_id, kind=kind)
        connection.execute(noted, [{"user_mark": mark} for mark in marks])


def without_erased(connection: Connection, import_id: int, frame: pl.DataFrame) -> pl.DataFrame:
    """A batch of items or events, less the rows that have been erased since the import was asked for."""
    rows = connection.execute(select(*erasures.c[tuple(_NOTED)]).filter_by(import_id=import_id)).all()
    if not rows:
        return frame
    noted, kept = pl.DataFrame(list(map(tuple, rows)), _NOTED, orient="row"), frame
    if "user_id" in frame:
        users = frame["user_id"].unique()
        kept = frame.with_columns(
            user_mark=frame["user_id"].replace_strict(users, pl.Series(_marks(users.to_list())))
        )
    for _, alike in noted.group_by(pl.all().is_null().name.suffix("_is_any")):
        given = [name for name in _NOTED if not alike[name].has_nulls()]
        if set(given) <= set(kept.columns):
            kept = kept.join(alike.select(given), on=given, how="anti", maintain_order="left")
    return kept.select(frame.columns)


def _marks(user_ids: Sequence[str]) -> np.ndarray:
    return fingerprints(user_ids).view(np.int64)
