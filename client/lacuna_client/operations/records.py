"""Items, users and events."""

from collections.abc import AsyncIterator, Iterable, Mapping
from types import NoneType
from typing import Any, TypeVar

from lacuna_client import limits
from lacuna_client.batches import Row, Rows, bodies, is_frame, rows_of
from lacuna_client.calls import AnyId, Caller, checked, checked_id, listing, operation
from lacuna_client.errors import Invalid
from lacuna_client.types.events import (
    FeedbackBatch,
    FeedbackIn,
    FeedbackOut,
    FeedbackPage,
    Merge,
    Merged,
    OfKind,
    User,
    UserPage,
    UserQuery,
    UserSummary,
)
from lacuna_client.types.items import ItemIn, ItemOut, ItemPage, ItemPatch, ItemsIn, Paging, Written

Page = TypeVar("Page", ItemPage, UserPage, FeedbackPage, User)

_LONG_PAGES = Paging(limit=limits.LIST_LENGTH)
_ITEM_FIELDS = frozenset(ItemIn.model_fields)


class Records(Caller):
    @operation
    async def add_items(self, items: Rows) -> Written:
        """Add or update items. A frame's columns that are not fields become attributes."""
        rows = map(_with_attributes, rows_of(items)) if is_frame(items) else rows_of(items)
        return await self._write("POST /items", bodies(ItemsIn, "items", rows))

    @operation
    async def add_feedback(self, feedback: Rows) -> Written:
        """Add events. With no timestamp, a frame's row is undated, and any other row happens now."""
        fields = FeedbackIn.model_fields
        if unknown := [str(name) for name in getattr(feedback, "columns", ()) if name not in fields]:
            raise Invalid(f"Rename or drop {', '.join(unknown)}. The columns may be {', '.join(fields)}.")
        batches = bodies(FeedbackBatch, "feedback", rows_of(feedback), undated=is_frame(feedback))
        return await self._write("POST /feedback", batches)

    @operation
    async def get_item(self, item_id: AnyId) -> ItemOut:
        return await self._call(ItemOut, "GET /items/{}", checked_id(item_id))

    @operation
    async def update_item(
        self,
        item_id: AnyId,
        *,
        title: str | None = None,
        description: str | None = None,
        tags: Iterable[str] | None = None,
        hidden: bool | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> ItemOut:
        """Change what is given. `attributes` are merged with the stored ones, and None removes one."""
        patch = checked(
            ItemPatch, title=title, description=description, tags=tags, hidden=hidden, attributes=attributes
        )
        return await self._call(ItemOut, "PATCH /items/{}", checked_id(item_id), request=patch)

    @operation
    async def delete_item(self, item_id: AnyId) -> None:
        """Erase an item and its events. To keep those, hide the item instead."""
        await self._call(NoneType, "DELETE /items/{}", checked_id(item_id))

    @operation
    async def get_user(self, user_id: AnyId) -> User:
        """All of a user's events, newest first."""
        user = User(user_id=checked_id(user_id), feedback=[], next_cursor=None)
        async for page in self._pages(User, "GET /users/{}", user.user_id, first=UserQuery()):
            user.feedback += page.feedback
        return user

    @operation
    async def merge_user(self, user_id: AnyId, *, visitor_id: AnyId) -> Merged:
        """Move a visitor's events to the user who has signed in."""
        request = checked(Merge, visitor_id=visitor_id)
        return await self._call(Merged, "POST /users/{}/merge", checked_id(user_id), request=request)

    @operation
    async def delete_user(self, user_id: AnyId) -> None:
        """Erase all that is known of a user."""
        await self._call(NoneType, "DELETE /users/{}", checked_id(user_id))

    @operation
    async def delete_feedback(self, user_id: AnyId, item_id: AnyId, *, kind: str | None = None) -> None:
        """Erase a user's events on an item: those of one kind, or all."""
        ids, query = map(checked_id, (user_id, item_id)), checked(OfKind, kind=kind)
        await self._call(NoneType, "DELETE /users/{}/feedback/{}", *ids, request=query)

    @listing
    async def items(self) -> AsyncIterator[ItemOut]:
        """Every item, in order of id."""
        async for page in self._pages(ItemPage, "GET /items"):
            for item in page.items:
                yield item

    @listing
    async def users(self) -> AsyncIterator[UserSummary]:
        """Every user, in order of id."""
        async for page in self._pages(UserPage, "GET /users"):
            for user in page.users:
                yield user

    @listing
    async def feedback(self) -> AsyncIterator[FeedbackOut]:
        """Every event, in order of user and item."""
        async for page in self._pages(FeedbackPage, "GET /feedback"):
            for event in page.feedback:
                yield event

    async def _write(self, route: str, batches: list[bytes]) -> Written:
        answers = [await self._call(Written, route, request=body) for body in batches]
        return Written(received=sum(answer.received for answer in answers))

    async def _pages(
        self, answer: type[Page], route: str, *ids: str, first: Paging = _LONG_PAGES
    ) -> AsyncIterator[Page]:
        page = await self._call(answer, route, *ids, request=first)
        yield page
        while page.next_cursor:
            query = first.model_copy(update={"cursor": page.next_cursor})
            page = await self._call(answer, route, *ids, request=query)
            yield page


def _with_attributes(row: Row) -> Row:
    others = {name: row.pop(name) for name in [*row] if name not in _ITEM_FIELDS}
    if others and isinstance(given := row.get("attributes", {}), dict):
        row["attributes"] = given | others
    return row
