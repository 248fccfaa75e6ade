"""Lists of items and of users."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from lacuna_client.calls import AnyId, Caller, checked, checked_id, listing, operation, plain
from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types import lists
from lacuna_client.types.lists import (
    AudienceQuery,
    Choice,
    Entry,
    HistoryEvent,
    ItemList,
    ItemLists,
    LeaningQuery,
    ListQuery,
    Pin,
    RecommendQuery,
    SearchQuery,
    UserList,
    UsersQuery,
)

MOST_IN_URL = 50  # exclusions


class Options(TypedDict, total=False):
    """The fields of `ListOptions`, as a caller may give them."""

    m: int
    tag: Iterable[str]
    all_tags: Iterable[str]
    not_tag: Iterable[str]
    exclude: Iterable[AnyId]
    keep_seen: bool
    seen_kinds: Iterable[str]
    filter: str | None
    params: Mapping[str, Any]
    boost: str | None
    pin: Iterable[Pin | Mapping[str, Any]]
    max_per: Mapping[str, int]
    diversity: float
    explore: float
    source: Choice | None
    explain: bool
    attributes: bool


class Query(Options, total=False):
    scenario: str | None
    cursor: str | None
    preview: bool


class Recommend(Query, total=False):
    history: Iterable[AnyId | HistoryEvent | Mapping[str, Any]]
    basket: Iterable[AnyId]
    text: str | None
    candidates: Iterable[AnyId] | None
    keep_candidates: bool


class Lists(Caller):
    @operation
    async def recommend(self, user_id: AnyId | None = None, **options: Unpack[Recommend]) -> ItemList:
        """What comes next for a user, a `history`, a `basket` or a `text`, or for several together."""
        given = plain(options)
        if "user_ids" in given:
            raise Invalid("user_ids: call recommend_many.")
        if user_id is not None and given.keys() <= Query.__optional_keys__:
            query = checked(ListQuery, **given)
            if not query.params and len(query.exclude) <= MOST_IN_URL:  # which may be too long for a URL
                route = "GET /users/{}/recommendations"
                return await self._call(ItemList, route, checked_id(user_id), request=query)
        request = checked(RecommendQuery, user_id=user_id, **given)
        return await self._call(ItemList, "POST /recommendations", request=request)

    @operation
    async def recommend_many(self, user_ids: Iterable[AnyId], **options: Unpack[Recommend]) -> ItemLists:
        """One list for each user, in as few requests as the limits allow."""
        if isinstance(user_ids, str):
            raise Invalid("user_ids: give a list of ids, even for one.")
        users, given, found = [*plain(user_ids)], plain(options), ItemLists(lists=[])
        shared = checked(RecommendQuery, **given)
        length = len(shared.candidates or ()) if shared.keep_candidates else shared.m
        step = min(lists.MOST_USERS, lists.MOST_ENTRIES // max(length, 1))
        step = min(step, lists.MOST_SUPPLIED // max(len(shared.history), 1))
        while some := users[len(found.lists) : len(found.lists) + step]:
            request = checked(RecommendQuery, user_ids=some, **given)
            try:
                found.lists += (await self._call(ItemLists, "POST /recommendations", request=request)).lists
            except TooLarge:  # only the server knows how long their histories are
                if not (step := len(some) // 2):
                    raise
        return found

    @operation
    async def similar_items(
        self, item_id: AnyId, *, user_id: AnyId | None = None, **options: Unpack[Query]
    ) -> ItemList:
        """Items to take instead of this one. `user_id` leans the list towards a user."""
        query = _leaning(LeaningQuery, user_id, options)
        return await self._call(ItemList, "GET /items/{}/similar", checked_id(item_id), request=query)

    @operation
    async def together(
        self, item_id: AnyId, *, user_id: AnyId | None = None, **options: Unpack[Query]
    ) -> ItemList:
        """Items to take with this one."""
        query = _leaning(LeaningQuery, user_id, options)
        return await self._call(ItemList, "GET /items/{}/together", checked_id(item_id), request=query)

    @operation
    async def again(self, user_id: AnyId, **options: Unpack[Query]) -> ItemList:
        """The user's own items, those that are due first."""
        query = checked(ListQuery, **options)
        return await self._call(ItemList, "GET /users/{}/again", checked_id(user_id), request=query)

    @operation
    async def trending(self, *, user_id: AnyId | None = None, **options: Unpack[Query]) -> ItemList:
        """What is popular now."""
        return await self._call(ItemList, "GET /trending", request=_leaning(LeaningQuery, user_id, options))

    @operation
    async def search(self, q: str, *, user_id: AnyId | None = None, **options: Unpack[Query]) -> ItemList:
        """Items by id, words and meaning."""
        query = _leaning(SearchQuery, user_id, {"q": q, **options})
        return await self._call(ItemList, "GET /search", request=query)

    @operation
    async def similar_users(self, user_id: AnyId, *, m: int = 10) -> UserList:
        """Users with like taste."""
        query = checked(UsersQuery, m=m)
        return await self._call(UserList, "GET /users/{}/similar", checked_id(user_id), request=query)

    @operation
    async def audience(self, item_id: AnyId, *, m: int = 10, keep_seen: bool = False) -> UserList:
        """The users who are likeliest to want an item."""
        query = checked(AudienceQuery, m=m, keep_seen=keep_seen)
        return await self._call(UserList, "GET /items/{}/audience", checked_id(item_id), request=query)

    @listing
    async def follow(
        self, method: Callable[..., ItemList | Awaitable[ItemList]], /, *args: Any, **options: Any
    ) -> AsyncIterator[Entry]:
        """Every entry of a list, with a page fetched as it is needed: `follow(shop.recommend, "ann")`."""
        options = plain(options)
        while True:
            answer = method(*args, **options)
            page = answer if isinstance(answer, ItemList) else await answer
            for entry in page.items:
                yield entry
            if not page.next_cursor:
                return
            options["cursor"] = page.next_cursor


def _leaning(model: type[LeaningQuery], user_id: AnyId | None, options: Mapping[str, Any]) -> LeaningQuery:
    return checked(model, user_id=None if user_id is None else checked_id(user_id), **options)
