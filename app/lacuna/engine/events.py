"""Writing, reading and erasing events, and the users whose they are."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from lacuna.engine import Engine, paging
from lacuna.store import events, posts, users
from lacuna.store.events import Event
from lacuna.store.schema import UNDATED
from lacuna_client.types.events import (
    FeedbackBatch,
    FeedbackIn,
    FeedbackPage,
    Merge,
    Merged,
    OfKind,
    User,
    UserPage,
    UserQuery,
    UserSummary,
)
from lacuna_client.types.items import Paging, Written

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def add_feedback(engine: Engine, request: FeedbackBatch) -> Written:
    add_all(engine, [request])
    return Written(received=len(request.feedback))


def add_all(engine: Engine, requests: Sequence[FeedbackBatch]) -> None:
    """Several requests in one transaction. No two may share a pair or an event_id."""
    sent = [[_event(row, request.undated) for row in request.feedback] for request in requests]
    with engine.writing() as db:
        posts.post(db, sent)


def list_feedback(engine: Engine, request: Paging) -> FeedbackPage:
    after = paging.key_after(request, str, str, int, str, str, str)
    with engine.db.read() as connection:
        listed = events.listed(connection, after, request.limit + 1)
    rows, cursor = paging.page(listed, request.limit, lambda event: event[: len(events.KEY)])
    return FeedbackPage.model_validate({"feedback": list(map(_shown, rows)), "next_cursor": cursor})


def list_users(engine: Engine, request: Paging) -> UserPage:
    [after] = paging.key_after(request, str) or [events.GUEST]
    with engine.db.read() as connection:
        listed = users.listed(connection, after, request.limit + 1)
    rows, cursor = paging.page(listed, request.limit, lambda row: row[:1])
    return UserPage(users=[UserSummary(user_id=id_, rows=count) for id_, count in rows], next_cursor=cursor)


def get_user(engine: Engine, user_id: str, request: UserQuery) -> User:
    before = paging.key_after(request, int, int)
    with engine.db.read() as connection:
        with users.events_of(connection, user_id, before, request.limit + 1) as own:
            rows, cursor = paging.page(own, request.limit, lambda row: (row.timestamp, row.arrival))
        if not rows and not events.known(connection, [user_id]):
            raise users.unknown(connection, user_id)
    feedback = [_shown(Event._make(row[:-1])) | {"title": row[-1]} for row in rows]
    return User.model_validate({"user_id": user_id, "feedback": feedback, "next_cursor": cursor})


def merge_user(engine: Engine, user_id: str, request: Merge) -> Merged:
    with engine.writing() as db:
        owner, moved = users.merge(db, user_id, request.visitor_id)
    return Merged(user_id=owner, moved=moved)


def delete_user(engine: Engine, user_id: str) -> None:
    with engine.writing() as db:
        users.erase(db, user_id)


def delete_feedback(engine: Engine, user_id: str, item_id: str, request: OfKind) -> None:
    with engine.writing() as db:
        users.erase_pair(db, user_id, item_id, request.kind)


def _event(row: FeedbackIn, undated: bool) -> Event:
    if row.timestamp:
        timestamp = (row.timestamp - _EPOCH) // _MICROSECOND
    else:
        timestamp = UNDATED if undated else posts.NULL if "timestamp" in row.model_fields_set else posts.NOW
    return Event(
        row.user_id or events.GUEST,
        row.item_id,
        timestamp,
        row.kind or events.default_kind(row.order_id, row.quantity),
        row.order_id or "",
        row.event_id or "",
        row.rating,
        row.weight,
        row.quantity,
        row.value,
        row.recommendation_id,
    )


def _shown(event: Event) -> dict[str, Any]:
    return event._asdict() | {
        "user_id": event.user_id or None,
        "timestamp": None if event.timestamp == UNDATED else _EPOCH + event.timestamp * _MICROSECOND,
        "order_id": event.order_id or None,
        "event_id": event.event_id or None,
    }
