"""Writing, reading and erasing items, users and feedback."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from lacuna.api import schemas
from lacuna.api.deps import Db, FeedbackWriter, ItemWriter, LiveDep, PathId
from lacuna.api.schemas import FeedbackOut, ItemOut, Written
from lacuna.store import records
from lacuna_client.errors import Invalid, NoSuch
from lacuna_client.types.fields import Kind, Length, Request

router = APIRouter(tags=["Data"])


class Paging(Request):
    """In order of key. The cursor is the last key, so it never expires."""

    limit: Length = 100
    cursor: str | None = Field(None, max_length=4_000)

    def after(self, parts: int) -> list[str]:
        try:
            key = urlsafe_b64decode(self.cursor).decode().split("\0") if self.cursor else [""] * parts
        except ValueError:
            key = []
        if len(key) != parts:
            raise Invalid("cursor: this is not a next_cursor of this list.")
        return key

    def next_cursor(self, rows: records.Rows, parts: int) -> str | None:
        """`rows` has one more than the page if there is another page."""
        if len(rows) <= self.limit:
            return None
        return urlsafe_b64encode("\0".join(rows[self.limit - 1][:parts]).encode()).decode()


class OfKind(Request):
    kind: Kind | None = None


PagingDep = Annotated[Paging, Query()]
NoOptions = Annotated[Request, Query()]  # so that an option that was meant to narrow a deletion is refused


@router.post("/items")
async def upsert_items(writer: ItemWriter, body: schemas.ItemsIn) -> Written:
    """Add or update items, all or nothing."""
    await writer.store([item.row() for item in body.items])
    return Written(received=len(body.items))


@router.post("/feedback")
async def upsert_feedback(writer: FeedbackWriter, body: schemas.FeedbackBatch) -> Written:
    """Add or update feedback, all or nothing. For one user, item and kind, the later row wins."""
    await writer.store([feedback.row() for feedback in body.feedback])
    return Written(received=len(body.feedback))


@router.get("/items")
def list_items(db: Db, page: PagingDep) -> schemas.ItemPage:
    with db.read() as connection:
        rows = records.list_items(connection, page.after(1), page.limit + 1)
    return schemas.ItemPage(
        items=[*map(ItemOut.of, rows[: page.limit])], next_cursor=page.next_cursor(rows, 1)
    )


@router.get("/items/{item_id:id}")
def get_item(db: Db, item_id: PathId) -> ItemOut:
    with db.read() as connection:
        for row in records.get_items(connection, [item_id]):
            return ItemOut.of(row)
    raise NoSuch("item", item_id)


@router.patch("/items/{item_id:id}")
def patch_item(live: LiveDep, item_id: PathId, patch: schemas.ItemPatch) -> ItemOut:
    with live.writing() as db:
        return ItemOut.of(records.patch_item(db, item_id, patch.columns()))


@router.delete("/items/{item_id:id}", status_code=204)
def delete_item(live: LiveDep, item_id: PathId, _: NoOptions) -> None:
    """Erase an item and all feedback on it. To keep the feedback, hide the item instead."""
    with live.writing() as db:
        records.delete_item(db, item_id)


@router.get("/users")
def list_users(db: Db, page: PagingDep) -> schemas.UserPage:
    with db.read() as connection:
        rows = records.list_users(connection, page.after(1), page.limit + 1)
    users = [schemas.UserSummary(**row._mapping) for row in rows[: page.limit]]
    return schemas.UserPage(users=users, next_cursor=page.next_cursor(rows, 1))


@router.get("/users/{user_id:id}")
def get_user(db: Db, user_id: PathId) -> schemas.User:
    with db.read() as connection:
        if rows := records.user_feedback(connection, user_id):
            return schemas.User(user_id=user_id, feedback=[*map(schemas.TitledFeedback.of, rows)])
    raise NoSuch("user", user_id)


@router.delete("/users/{user_id:id}", status_code=204)
def delete_user(live: LiveDep, user_id: PathId, _: NoOptions) -> None:
    """Erase all of a user's feedback."""
    with live.writing() as db:
        records.delete_user(db, user_id)


@router.get("/feedback")
def list_feedback(db: Db, page: PagingDep) -> schemas.FeedbackPage:
    with db.read() as connection:
        rows = records.list_feedback(connection, page.after(3), page.limit + 1)
    feedback = [*map(FeedbackOut.of, rows[: page.limit])]
    return schemas.FeedbackPage(feedback=feedback, next_cursor=page.next_cursor(rows, 3))


@router.delete("/users/{user_id:id}/feedback/{item_id:id}", status_code=204)
def delete_feedback(
    live: LiveDep, user_id: PathId, item_id: PathId, query: Annotated[OfKind, Query()]
) -> None:
    """Erase one row or, with no `kind`, all that the user said of the item."""
    with live.writing() as db:
        records.delete_feedback(db, user_id, item_id, query.kind)
