"""Writing, reading and erasing events, and the users whose they are."""

from collections.abc import Hashable
from typing import Annotated

from fastapi import Query

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, FeedbackWriter, NoOptions, PathId
from lacuna.engine import events
from lacuna_client.types.events import (
    FeedbackBatch,
    FeedbackPage,
    Merge,
    Merged,
    OfKind,
    User,
    UserPage,
    UserQuery,
)
from lacuna_client.types.items import Paging, Written

router = Router(tags=["Data"])


@router.post("/feedback")
async def upsert_feedback(writer: FeedbackWriter, body: FeedbackBatch) -> Written:
    """Add events, all or nothing. A retry adds none."""
    keys: set[Hashable] = {(row.user_id, row.item_id) for row in body.feedback}
    await writer.store(
        body, len(body.feedback), keys | {row.event_id for row in body.feedback if row.event_id}
    )
    return Written(received=len(body.feedback))


@router.get("/feedback")
def list_feedback(engine: EngineDep, page: Annotated[Paging, Query()]) -> FeedbackPage:
    """By user, item and time."""
    return events.list_feedback(engine, page)


@router.get("/users")
def list_users(engine: EngineDep, page: Annotated[Paging, Query()]) -> UserPage:
    return events.list_users(engine, page)


@router.get("/users/{user_id:id}")
def get_user(engine: EngineDep, user_id: PathId, page: Annotated[UserQuery, Query()]) -> User:
    return events.get_user(engine, user_id, page)


@router.post("/users/{user_id:id}/merge")
def merge_user(engine: EngineDep, user_id: PathId, body: Merge) -> Merged:
    """Move a visitor's events to the user who has signed in. Late events for the visitor follow."""
    return events.merge_user(engine, user_id, body)


@router.delete("/users/{user_id:id}", status_code=204)
def delete_user(engine: EngineDep, user_id: PathId, _: NoOptions) -> None:
    """Erase all of a user's events, with those of the visitors who were merged into them."""
    events.delete_user(engine, user_id)


@router.delete("/users/{user_id:id}/feedback/{item_id:id}", status_code=204)
def delete_feedback(
    engine: EngineDep, user_id: PathId, item_id: PathId, query: Annotated[OfKind, Query()]
) -> None:
    """Erase the user's events on the item: all, or those of one `kind`."""
    events.delete_feedback(engine, user_id, item_id, query)
