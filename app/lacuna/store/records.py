"""Reading, listing and erasing items, users and feedback."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, tuple_, update

from lacuna.store import changes
from lacuna.store.database import Database
from lacuna.store.schema import feedback, items
from lacuna_client.errors import NoSuch, NotFound

Rows = Sequence[Row[*tuple[Any, ...]]]
_KEY = (feedback.c.user_id, feedback.c.item_id, feedback.c.kind)


def get_items(connection: Connection, item_ids: Sequence[str]) -> Rows:
    return connection.execute(select(items).where(items.c.item_id.in_(item_ids))).all()


def list_items(connection: Connection, after: Sequence[str], limit: int) -> Rows:
    return connection.execute(
        select(items).where(items.c.item_id > after[0]).order_by("item_id").limit(limit)
    ).all()


def list_users(connection: Connection, after: Sequence[str], limit: int) -> Rows:
    """(user_id, rows). A user is whoever has feedback."""
    users = select(feedback.c.user_id, func.count().label("rows")).where(feedback.c.user_id > after[0])
    return connection.execute(users.group_by("user_id").order_by("user_id").limit(limit)).all()


def list_feedback(connection: Connection, after: Sequence[str], limit: int) -> Rows:
    return connection.execute(
        select(feedback).where(tuple_(*_KEY) > tuple(after)).order_by(*_KEY).limit(limit)
    ).all()


def user_feedback(connection: Connection, user_id: str) -> Rows:
    """Newest first, each with its item's title."""
    rows = select(feedback, items.c.title).join(items, items.c.item_id == feedback.c.item_id)
    order = (feedback.c.timestamp.desc().nulls_last(), *_KEY)
    return connection.execute(rows.where(feedback.c.user_id == user_id).order_by(*order)).all()


def counts(connection: Connection) -> dict[str, int]:
    per_user = (
        select(func.count().label("rows")).select_from(feedback).group_by(feedback.c.user_id).subquery()
    )
    users, rows = connection.execute(select(func.count(), func.sum(per_user.c.rows))).one()
    n_items = connection.execute(select(func.count()).select_from(items)).scalar_one()
    return {"items": n_items, "users": users, "feedback": int(rows or 0)}


def patch_item(db: Database, item_id: str, values: dict[str, Any]) -> Row[*tuple[Any, ...]]:
    """Unlike an upsert, this cannot bring back an item that has just been deleted."""
    patch = update(items).filter_by(item_id=item_id).values(item_id=item_id, **values).returning(items)
    with changes.revise(db) as revision:
        if not (row := revision.connection.execute(patch).first()):
            raise NoSuch("item", item_id)
        revision.touch_items([item_id])
        revision.rows_changed += 1
    return row


def delete_item(db: Database, item_id: str) -> None:
    """Its feedback goes too, or that would bring it back."""
    with changes.revise(db) as revision:
        if not revision.connection.execute(delete(items).filter_by(item_id=item_id)).rowcount:
            raise NoSuch("item", item_id)
        revision.touch_items([item_id])
        revision.rows_changed += 1 + _delete_feedback(revision, feedback.c.item_id == item_id)


def delete_user(db: Database, user_id: str) -> None:
    with changes.revise(db) as revision:
        revision.touch_user(user_id)
        revision.rows_changed += revision.connection.execute(
            delete(feedback).filter_by(user_id=user_id)
        ).rowcount
    if not revision.rows_changed:
        raise NoSuch("user", user_id)


def delete_feedback(db: Database, user_id: str, item_id: str, kind: str | None) -> None:
    """One row, or with no kind all that the user said of the item."""
    of_kind = [feedback.c.kind == kind] if kind else []
    with changes.revise(db) as revision:
        pair = (feedback.c.user_id == user_id, feedback.c.item_id == item_id)
        revision.rows_changed += _delete_feedback(revision, *pair, *of_kind)
    if not revision.rows_changed:
        raise NotFound(f"User {user_id!r} has no such feedback on item {item_id!r}.")


def _delete_feedback(revision: changes.Revision, *conditions: ColumnElement[bool]) -> int:
    keys = revision.connection.execute(select(*_KEY).where(*conditions).limit(changes.MOST_LISTED + 1)).all()
    if len(keys) > changes.MOST_LISTED:
        revision.touch_everything()
    else:
        revision.touch_feedback([(user_id, item_id, kind) for user_id, item_id, kind in keys])
        conditions += (feedback.c.user_id.in_({key.user_id for key in keys}),)  # spares a second scan
    return revision.connection.execute(delete(feedback).where(*conditions)).rowcount if keys else 0
