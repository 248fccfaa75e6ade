"""Which page of a ranking a request gets. With a cursor, a list is ranked as it was at its first page."""

import time
from collections.abc import Callable
from zlib import crc32

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval.index import TOP, Ranked
from lacuna.serving.pipeline import pages, rankings
from lacuna.serving.pipeline.cursors import Cursor, expired
from lacuna.serving.pipeline.pages import ItemList, ListQuery, Page
from lacuna.serving.pipeline.rankings import Ranking
from lacuna.serving.state.current import recount
from lacuna.serving.state.histories import History
from lacuna.serving.state.live import Live
from lacuna.store import changes
from lacuna_client.errors import Invalid, Unavailable

MOST_MOVED = 200  # past so many new or moved items, scoring afresh is quicker than mending a shortlist
MOST_UNDONE = 2_000  # changes since a first page, while there is no model to hold popularity still


class Pager:
    """One request's lists, which all come from one `state`."""

    def __init__(self, live: Live, query: ListQuery, subject: str = "") -> None:
        self._db, self._query, self._subject = live.db, query, subject
        self._cursor = cursor = Cursor.decode(query.cursor) if query.cursor else None
        if cursor and cursor.revision > live.state.position.revision:
            live.catch_up()
        self.state = state = live.state
        if cursor and cursor.version != (state.models.recommender_version or 0):
            raise expired("the model has changed")
        self.candidates: Numbers | None = None
        self.left_out = [state.items.ids.numbers(query.exclude)] if query.exclude else []
        if cursor and not query.diversity:  # another machine may round the last item's score down
            last = np.flatnonzero(state.items.ties == np.uint64(cursor.after.tie))
            self.left_out.append(last.astype(np.int32))

    def page(self, user_id: str | None, rank: Callable[[History], Ranking], stored: bool = False) -> ItemList:
        """`stored` says that `rank` is the one that shortlists are made with."""
        state, query, cursor, items = self.state, self._query, self._cursor, self.state.items
        checksum = crc32(f"{user_id}\0{self._subject}".encode(), query.checksum)
        if cursor and cursor.request != checksum:
            raise Invalid("cursor: it belongs to another list. Send it with the same route and filters.")
        then, popularity = self._first_page_view(cursor, user_id or "") if cursor else (None, None)
        with state.lock:
            number = state.users.ids.number(user_id) if user_id else -1
            history = state.users.history(number)
            allowed = items.matching(query.tag, query.all_tags, query.not_tag)
            if self.candidates is not None:
                allowed = allowed & items.among(self.candidates)
            plain = not (cursor or query.keep_seen or query.diversity or query.explain or self.left_out)
            shortlist = state.users.shortlist(number) if stored and plain else None

            ranking = None
            page = self._from_shortlist(shortlist, allowed, history) if shortlist else None
            if not page:
                ranking = rank(then or history) if popularity is None else rankings.popular(state, popularity)
                page = self._from_ranking(ranking, allowed, history)
            next_cursor = self._next_cursor(page, checksum, history)
        return {
            "items": pages.entries(items, page.ranked, query, ranking),
            "source": ranking.source if ranking else "personal",
            "model_version": state.models.recommender_version,
            "next_cursor": next_cursor,
        }

    def _from_shortlist(self, shortlist: Ranked, allowed: Mask, history: History) -> Page | None:
        """The page, if the list made with the snapshot is enough to know it exactly."""
        items, m = self.state.items, self._query.m
        kept = allowed[shortlist.numbers]
        if np.count_nonzero(kept) <= m or len(items.moved) > MOST_MOVED:
            return None
        if not items.moved:
            return pages.cut(items, Ranked(shortlist.numbers[kept], shortlist.scores[kept]), m)
        if not items.moved.isdisjoint(history.items.tolist()):  # their taste has moved too
            return None
        # Any item that has not moved and is not on the shortlist scores no more than the last that is.
        contenders = items.among([*shortlist.numbers.tolist(), *items.moved]) & allowed
        ranked = rankings.personal(self.state, history).top(contenders, history.items, m + 1)
        return pages.cut(items, ranked, m) if ranked.scores[m - 1] > shortlist.scores[-1] else None

    def _from_ranking(self, ranking: Ranking, allowed: Mask, history: History) -> Page:
        items, query, cursor = self.state.items, self._query, self._cursor
        seen = history.items[:0] if query.keep_seen else history.items
        excluded = np.concatenate([seen, *self.left_out]) if self.left_out else seen
        after, passed_over = (cursor.after, cursor.passed_over) if cursor else (TOP, ())
        if query.diversity:
            return pages.diverse(items, ranking, allowed, excluded, query, after, passed_over)
        return pages.cut(items, ranking.top(allowed, excluded, query.m + 1, after), query.m)

    def _next_cursor(self, page: Page, checksum: int, history: History) -> str | None:
        if not page.after:
            return None
        if self._cursor:
            return self._cursor._replace(after=page.after, passed_over=page.passed_over).encode()
        state = self.state
        version, revision = state.models.recommender_version or 0, state.position.revision
        pins = (version, revision, int(time.time()), checksum, history.checksum(state.items.marks))
        return Cursor(*pins, page.after, page.passed_over).encode()

    def _first_page_view(self, cursor: Cursor, user_id: str) -> tuple[History, Floats | None]:
        """The user's history as it was then; and the like counts, if there is no model to hold them still."""
        state, modelled = self.state, bool(self.state.models.recommender)
        with state.lock:
            history = state.history(user_id)
            same = history.checksum(state.items.marks) == cursor.history
        if same and (modelled or cursor.revision == state.position.revision):
            return history, None
        try:
            with self._db.read() as connection:
                if not (modelled or changes.lists_all(connection, cursor.revision, within=MOST_UNDONE)):
                    raise expired("too much feedback has arrived, and no recommender is trained")
                undone = changes.rewind(connection, cursor.revision, user_id if modelled else None)
        except Unavailable as error:
            raise expired("the history has changed, and the database is unavailable") from error
        earlier = dict(state.revised(undone))
        with state.lock:
            history = earlier.get(user_id, history)
            if history.checksum(state.items.marks) != cursor.history:
                raise expired("the user's history, or a new item in it, has been replaced")
            if modelled:
                return history, None
            popularity = state.items.popularity.copy()
            for other, then in earlier.items():
                recount(popularity, state.history(other).likes(), then.likes())
            return history, popularity
