"""Removing events from all over the table, in short transactions."""

import time
from collections.abc import Iterator

from sqlalchemy import ColumnElement, delete, select, tuple_, update

from lacuna.store import changes, events, schema
from lacuna.store.database import Database
from lacuna.store.schema import UNDATED, head, replaced_events

RANGE_ROWS = 50_000
EXPIRY_SECONDS = 3600  # how long an event may outstay its time, so that the table is read only this often
_DAY = 86_400


def ranges(db: Database, *conditions: ColumnElement[bool]) -> Iterator[list[ColumnElement[bool]]]:
    """Conditions that part the table by key, for each part that holds an event that meets `conditions`."""
    columns, key = schema.events.primary_key, tuple_(*schema.events.primary_key)
    keys, after = select(*columns).order_by(*columns).limit(1), list[ColumnElement[bool]]()
    while True:
        with db.read() as connection:
            if not (first := connection.execute(keys.where(*after, *conditions)).first()):
                return
            last = connection.execute(keys.where(key >= tuple(first)).offset(RANGE_ROWS)).first()
        yield [key >= tuple(first), *([key < tuple(last)] if last else []), *conditions]
        if not last:
            return
        after = [key >= tuple(last)]


def expire(db: Database) -> None:
    """Remove the dated events that are older than the settings allow. Call this as often as you like."""
    if not (days := db.settings.keep_events_days):
        return
    cutoff = max(round((time.time() - days * _DAY) * 1e6), UNDATED + 1)
    overdue = head.c.oldest < cutoff - round(min(EXPIRY_SECONDS, days * _DAY / 24) * 1e6)
    with db.write() as connection:
        if not connection.execute(update(head).where(overdue).values(oldest=cutoff)).rowcount:
            return
        connection.execute(
            delete(replaced_events).where(replaced_events.c.timestamp.between(UNDATED + 1, cutoff))
        )
    for part in ranges(db, schema.events.c.timestamp.between(UNDATED + 1, cutoff)):
        with changes.revise(db) as revision:
            events.remove(revision, *part)
