"""The change log, which API processes follow.

An entry names what changed, and the tables say what it is now:

    user_id  item_id
    -        set       an item
    set      set       a feedback row; the entry also keeps the row as it was, for cursors
    set      -         a user, erased
    -        -         too much to list: start again from the tables
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, and_, bindparam, delete, func, insert, select, update

from lacuna.store.database import Database
from lacuna.store.schema import changes, feedback, head, items
from lacuna_client import limits

KEPT_SECONDS = 3600
MOST_LISTED = limits.ROWS

Key = tuple[str, str, str]  # user_id, item_id, kind
PairRow = tuple[
    str, str, str | None, float | None, float | None, int | None
]  # kind is None if no row is left


class Position(NamedTuple):
    """A point in the log. The time tells apart equal revisions of two databases, as after a restore."""

    revision: int
    at: float


class Head(NamedTuple):
    position: Position
    rows_changed: int
    recommender: int | None
    imputer: int | None


_HEAD = select(head)
_ADVANCE = update(head).values(rows_changed=head.c.rows_changed + bindparam("rows"))
_SAME_PAIR = and_(feedback.c.user_id == changes.c.user_id, feedback.c.item_id == changes.c.item_id)
_KEEP_OLD_ROWS = (
    update(changes)
    .where(changes.c.revision == bindparam("new"), _SAME_PAIR, feedback.c.kind == changes.c.kind)
    .values(existed=True, rating=feedback.c.rating, weight=feedback.c.weight)
)
_LATER = changes.c.revision > bindparam("since")
_ANCHOR = select(changes.c.at).where(changes.c.revision == bindparam("since")).limit(1)
_ENTRIES = select(changes.c.user_id, changes.c.item_id, *list(feedback.c)[2:])
_ENTRIES = _ENTRIES.outerjoin(feedback, _SAME_PAIR).where(_LATER).distinct()
_ITEMS = select(items).where(items.c.item_id.in_(select(changes.c.item_id).where(_LATER)))


def read_head(connection: Connection) -> Head:
    revision, at, *rest = connection.execute(_HEAD).one()
    return Head(Position(revision, at), *rest)


@dataclass
class Revision:
    """One write to items or feedback. Name what you will touch, touch it, then add to `rows_changed`."""

    connection: Connection
    position: Position
    rows_changed: int = 0

    def touch_items(self, item_ids: Sequence[str]) -> None:
        self._log([{"item_id": item_id} for item_id in item_ids])

    def touch_feedback(self, keys: Sequence[Key]) -> None:
        self._log([{"user_id": user_id, "item_id": item_id, "kind": kind} for user_id, item_id, kind in keys])
        self.connection.execute(_KEEP_OLD_ROWS, {"new": self.position.revision})

    def touch_user(self, user_id: str) -> None:
        """Note an erasure. The user's entries become those of their items, which they may have brought in."""
        blank = dict.fromkeys(("user_id", "kind", "existed", "rating", "weight"))
        own = and_(changes.c.user_id == user_id, changes.c.item_id.is_not(None))
        self.connection.execute(update(changes).where(own).values(blank))
        self._log([{"user_id": user_id}])

    def touch_everything(self) -> None:
        """For more than MOST_LISTED rows, where listing them would cost more than it saves."""
        self._log([{}])

    def _log(self, entries: list[dict[str, Any]]) -> None:
        if entries:
            self.connection.execute(insert(changes), [self.position._asdict() | entry for entry in entries])


@contextmanager
def revise(db: Database) -> Iterator[Revision]:
    """A write transaction that enters the log. If it changes no row, it leaves no trace."""
    with db.write() as connection:
        revision = Revision(connection, Position(read_head(connection).position.revision + 1, time.time()))
        yield revision
        if revision.rows_changed:
            connection.execute(_ADVANCE, {"rows": revision.rows_changed, **revision.position._asdict()})
        else:
            connection.rollback()


@dataclass(frozen=True)
class Delta:
    """What has become of everything that was touched after some position."""

    items: dict[str, Row[Any] | None]  # None if deleted
    erased_users: list[str]
    pairs: list[PairRow]
    complete: bool  # or there is more, which only the tables know


def reaches(connection: Connection, position: Position) -> bool:
    """Whether the log still leads from `position` to the present."""
    return bool(connection.scalar(_ANCHOR, {"since": position.revision}) == position.at)


def lists_all(connection: Connection, revision: int, within: int) -> bool:
    """Whether the entries after `revision` name every change, and are no more than `within`."""
    counts = select(func.count(), func.count(func.coalesce(changes.c.user_id, changes.c.item_id))).where(
        _LATER
    )
    entries, named = connection.execute(counts, {"since": revision}).one()
    return bool(entries == named <= within)


def since(connection: Connection, revision: int) -> Delta:
    entries = connection.execute(_ENTRIES, {"since": revision}).all()
    # Feedback that is gone again leaves the item that it named.
    touched = {item_id for _, item_id, kind, *_ in entries if item_id and not kind}
    rows = connection.execute(_ITEMS, {"since": revision}) if touched else ()
    return Delta(
        items=dict.fromkeys(touched) | {row.item_id: row for row in rows if row.item_id in touched},
        erased_users=[user_id for user_id, item_id, *_ in entries if user_id and not item_id],
        pairs=[entry for entry in entries if entry[0] and entry[1]],
        complete=all(entry[0] or entry[1] for entry in entries),
    )


def rewind(connection: Connection, revision: int, user_id: str | None) -> list[PairRow]:
    """The pairs touched after `revision`, of one user or of all, as they were then."""
    whose = and_(
        changes.c.user_id == user_id if user_id else changes.c.user_id.is_not(None),
        changes.c.item_id.is_not(None),
    )
    rows = {
        tuple(row[:3]): tuple(row) for row in connection.execute(_ENTRIES.where(whose), {"since": revision})
    }
    undo = select(changes).where(_LATER, whose).order_by(changes.c.revision.desc())
    for old in connection.execute(undo, {"since": revision}):
        kind = old.kind if old.existed else None
        rows[old.user_id, old.item_id, old.kind] = (
            old.user_id,
            old.item_id,
            kind,
            old.rating,
            old.weight,
            None,
        )
    return list(rows.values())


def prune(connection: Connection) -> None:
    """Drop old entries but the newest of them, which followers need to know that they missed nothing."""
    # Both of these walk the index from the entries that go, and never through those that stay.
    young = select(changes.c.revision).where(changes.c.at >= time.time() - KEPT_SECONDS)
    first_young = connection.scalar(young.order_by(changes.c.revision).limit(1))
    old = select(func.max(changes.c.revision))
    newest_old = connection.scalar(
        old if first_young is None else old.where(changes.c.revision < first_young)
    )
    if newest_old is not None:
        connection.execute(delete(changes).where(changes.c.revision < newest_old))
