"""Every list that Lacuna answers: recommendations, neighbours and search."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self
from zlib import crc32

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from app import limits
from app.errors import Invalid, NotFound, NotTrained, Unavailable
from app.models.data import Floats, Numbers
from app.models.ranking import INELIGIBLE, TOP, Mask, Ranked
from app.serving import pages, rankings
from app.serving.cursors import Cursor, expired
from app.serving.fields import Id, Kind, Name, Phrase, Rating, Request, Weight
from app.serving.live import Live
from app.serving.overlays import unit
from app.serving.pages import ItemList, ListQuery, Page
from app.serving.rankings import Ranking
from app.serving.state import State, recount
from app.serving.users import NO_HISTORY, History
from app.store import changes

MOST_USERS = 1_000
MOST_ENTRIES = 100_000  # in one answer


class Event(Request):
    item_id: Id
    kind: Kind | None = None
    rating: Rating | None = None
    weight: Weight | None = None


IdOrEvent = Annotated[Id | Event, Field(union_mode="left_to_right")]


class RecommendQuery(ListQuery):
    user_id: Id | None = Field(None, description="Start from this user's stored history.")
    user_ids: tuple[Id, ...] | None = Field(None, max_length=MOST_USERS, description="One list for each.")
    history: tuple[IdOrEvent, ...] = Field((), max_length=limits.ROWS, description="An id alone is a like.")
    text: Phrase | None = Field(None, description="What the visitor is after, in words.")
    candidates: tuple[Id, ...] | None = Field(None, max_length=limits.ROWS, description="Rank only these.")
    exclude: tuple[Id, ...] = Field((), max_length=limits.ROWS, description="Item ids to leave out.")

    @model_validator(mode="after")
    def _one_or_many(self) -> Self:
        if self.user_ids is not None and (self.user_id or self.cursor):
            raise ValueError("user_ids cannot be combined with user_id or cursor")
        if len(self.user_ids or ()) * self.m > MOST_ENTRIES:
            raise ValueError(f"user_ids × m may be at most {MOST_ENTRIES:,}")
        return self


class SimilarQuery(ListQuery):
    user_id: Name | None = Field(
        None, description="Lean towards this user's taste, and leave out what they saw."
    )


class SearchQuery(ListQuery):
    q: Phrase = Field(description="Words; items are found by meaning.")
    user_id: Name | None = Field(None, description="Lean towards this user's taste.")
    keep_seen: bool = Field(True, description="Also list items that the user has given feedback on.")


class UserItemList(ItemList):
    user_id: str


class ItemLists(TypedDict):
    lists: list[UserItemList]


class Neighbour(TypedDict):
    user_id: str
    score: float


class UserList(TypedDict):
    users: list[Neighbour]
    model_version: int | None


def for_user(live: Live, user_id: str, query: ListQuery) -> ItemList:
    request = _Request.of(live, user_id, query)
    return request.answer(lambda history: rankings.personal(request.state, history), shortlisted=True)


def recommend(live: Live, query: RecommendQuery) -> ItemList | ItemLists:
    embedding = live.state.embed(query.text) if query.text else None
    if query.user_ids is None:
        return _recommend(live, query.user_id, query, embedding)
    lists = [{"user_id": id_, **_recommend(live, id_, query, embedding)} for id_ in query.user_ids]
    return {"lists": lists}  # type: ignore[typeddict-item]


def similar_items(live: Live, item_id: str, query: SimilarQuery) -> ItemList:
    request = _Request.of(live, query.user_id, query, subject=item_id)
    state, number = request.state, request.state.items.find(item_id)
    return request.answer(
        lambda user: rankings.similar(state, number, rankings.personal(state, user)), [number]
    )


def search(live: Live, query: SearchQuery) -> ItemList:
    request = _Request.of(live, query.user_id, query)
    state, embedding = request.state, request.state.embed(query.q)
    return request.answer(lambda user: rankings.search(state, embedding, rankings.personal(state, user)))


def similar_users(state: State, user_id: str, m: int) -> UserList:
    """By the cosine of tastes. A user whose items the model cannot place has no neighbours."""
    with state.lock:
        users, number = state.users, state.users.ids.number(user_id)
        if not len(users.history(number).items):
            raise NotFound(f"There is no user {user_id!r}.")
        if not state.models.recommender:
            raise NotTrained("recommender")
        index = users.by_taste
        offsets = np.where(index.norms > 0, np.float32(0), INELIGIBLE)
        offsets[number] = INELIGIBLE
        found = index.by_cosine().top(unit(index.rows[number]), offsets, m if index.norms[number] else 0)
        neighbours = zip(found.numbers.tolist(), found.scores.tolist(), strict=True)
        return {
            "users": [{"user_id": users.ids[other], "score": score} for other, score in neighbours],
            "model_version": state.models.recommender_version,
        }


def _recommend(live: Live, user_id: str | None, query: RecommendQuery, embedding: Floats | None) -> ItemList:
    request = _Request.of(live, user_id, query)
    state = request.state
    with state.lock:
        supplied = _supplied(state, query.history) if query.history else NO_HISTORY
        if query.candidates is not None:
            numbers = state.items.ids.numbers(query.candidates)
            request.candidates = state.items.among(numbers[numbers >= 0])

        def rank(history: History) -> Ranking:
            if len(supplied.items):
                history = history.updated(supplied.items, supplied, state.items.ties) if user_id else supplied
            return rankings.personal(state, history, embedding)

        seen = () if query.keep_seen else supplied.items
        return request.answer(rank, seen, shortlisted=not (query.history or query.text))


def _supplied(state: State, events: Sequence[str | Event]) -> History:
    """A history sent with a request. Items that are not in the catalogue are ignored."""
    items = state.items
    if Event not in set(map(type, events)):
        numbers = items.ids.numbers(set(events))  # type: ignore[arg-type]
        numbers = numbers[(numbers >= 0) & items.present[numbers]]
        return state.liking(numbers[items.ties[numbers].argsort()])
    latest: dict[tuple[str, str], tuple[float | None, float | None]] = {}
    for event in events:
        if isinstance(event, str):
            latest[event, "like"] = (None, None)
        else:
            latest[event.item_id, event.kind or "like"] = (event.rating, event.weight)
    numbered = ((items.ids.number(id_), kind, *rest, None) for (id_, kind), rest in latest.items())
    return state.fold(row for row in numbered if row[0] >= 0 and items.present[row[0]])


@dataclass(slots=True)
class _Request:
    """One page of one list. With a cursor, the list is ranked as it was at its first page."""

    live: Live
    state: State
    user_id: str | None
    query: ListQuery
    checksum: int
    cursor: Cursor | None
    candidates: Mask | None = None

    @classmethod
    def of(cls, live: Live, user_id: str | None, query: ListQuery, subject: str = "") -> Self:
        checksum = crc32(f"{user_id}\0{subject}".encode(), query.checksum)
        cursor = Cursor.decode(query.cursor) if query.cursor else None
        if cursor:
            if cursor.request != checksum:
                raise Invalid("cursor: it belongs to another list. Send it with the same route and filters.")
            if cursor.revision > live.state.position.revision:
                live.catch_up()
        state = live.state
        if cursor and cursor.version != (state.models.recommender_version or 0):
            raise expired("the model has changed")
        return cls(live, state, user_id, query, checksum, cursor)

    def answer(
        self,
        rank: Callable[[History], Ranking],
        leave_out: Sequence[int] | Numbers = (),
        shortlisted: bool = False,
    ) -> ItemList:
        state, query, cursor, items = self.state, self.query, self.cursor, self.state.items
        then, popularity = self._first_page_view(cursor) if cursor else (None, None)
        with state.lock:
            number = state.users.ids.number(self.user_id) if self.user_id else -1
            history = state.users.history(number)
            allowed = items.matching(query.tag, query.all_tags, query.not_tag)
            if self.candidates is not None:
                allowed = allowed & self.candidates
            plain = not (cursor or query.keep_seen or query.diversity or query.explain or query.exclude)
            shortlist = state.users.shortlist(number) if shortlisted and plain else None

            ranking = None
            page = self._from_shortlist(shortlist, allowed, history) if shortlist else None
            if not page:
                ranking = rank(then or history) if popularity is None else rankings.popular(state, popularity)
                page = self._from_ranking(ranking, allowed, self._excluded(history, leave_out))
            return {
                "items": pages.entries(items, page.ranked, query, ranking),
                "source": ranking.source if ranking else "personal",
                "model_version": state.models.recommender_version,
                "next_cursor": self._next_cursor(page, history),
            }

    def _excluded(self, history: History, leave_out: Sequence[int] | Numbers) -> Numbers:
        items, query = self.state.items, self.query
        parts = [NO_HISTORY.items if query.keep_seen else history.items]
        if len(leave_out):
            parts.append(np.asarray(leave_out, np.int32))
        if query.exclude:
            parts.append(items.ids.numbers(query.exclude))
        if self.cursor and not query.diversity:  # another machine may round the last item's score down
            parts.append(np.flatnonzero(items.ties == np.uint64(self.cursor.after.tie)).astype(np.int32))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _from_shortlist(self, shortlist: Ranked, allowed: Mask, history: History) -> Page | None:
        """The page, if the list made with the snapshot is enough to know it exactly."""
        items, m = self.state.items, self.query.m
        kept = allowed[shortlist.numbers]
        if np.count_nonzero(kept) <= m:
            return None
        if not items.moved:
            return pages.cut(items, Ranked(shortlist.numbers[kept], shortlist.scores[kept]), m)
        if not items.moved.isdisjoint(history.items.tolist()):  # their taste has moved too
            return None
        # Any item that has not moved and is not on the shortlist scores no more than the last that is.
        contenders = items.among([*shortlist.numbers.tolist(), *items.moved]) & allowed
        ranked = rankings.personal(self.state, history).top(contenders, history.items, m + 1)
        return pages.cut(items, ranked, m) if ranked.scores[m - 1] > shortlist.scores[-1] else None

    def _from_ranking(self, ranking: Ranking, allowed: Mask, excluded: Numbers) -> Page:
        items, query = self.state.items, self.query
        after, passed_over = self.cursor[-2:] if self.cursor else (TOP, ())
        if query.diversity:
            return pages.diverse(items, ranking, allowed, excluded, query, after, passed_over)
        return pages.cut(items, ranking.top(allowed, excluded, query.m + 1, after), query.m)

    def _next_cursor(self, page: Page, history: History) -> str | None:
        if not page.after:
            return None
        if self.cursor:
            return self.cursor._replace(after=page.after, passed_over=page.passed_over).encode()
        state = self.state
        version, revision = state.models.recommender_version or 0, state.position.revision
        pins = (version, revision, int(time.time()), self.checksum, history.checksum(state.items.ties))
        return Cursor(*pins, page.after, page.passed_over).encode()

    def _first_page_view(self, cursor: Cursor) -> tuple[History, Floats | None]:
        """The user's history as it was then; and the like counts, if there is no model to hold them still."""
        state, user_id, modelled = self.state, self.user_id or "", bool(self.state.models.recommender)
        with state.lock:
            history = state.history(user_id)
            if cursor.revision == state.position.revision:
                return history, None
            if modelled and history.checksum(state.items.ties) == cursor.history:
                return history, None
        try:
            with self.live.db.read() as connection:
                undone = changes.rewind(connection, cursor.revision, user_id if modelled else None)
        except Unavailable as error:
            raise expired("the history has changed, and the database is unavailable") from error
        with state.lock:
            earlier = dict(state.revised(undone))
            history = earlier.get(user_id, history)
            if history.checksum(state.items.ties) != cursor.history:
                raise expired("the user's history has been replaced")
            if modelled:
                return history, None
            popularity = state.items.popularity.copy()
            for other, then in earlier.items():
                recount(popularity, state.history(other).likes(), then.likes())
            return history, popularity
