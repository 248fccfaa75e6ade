"""From one page to the next. A later page is ranked as the first was, as far as the state can tell."""

import time
from zlib import crc32

import numpy as np

from lacuna.models.arrays import Numbers
from lacuna.models.retrieval.ranked import TOP, Place
from lacuna.serving.pipeline import filters
from lacuna.serving.pipeline.cursors import MOST_NAMED, Cursor, Progress, expired, names_of
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna.serving.pipeline.shortlist import Shortlist
from lacuna_client.errors import Invalid


def resume(query: Query, cursor: Cursor) -> Progress:
    """Take `query` back to the cursor's first page. Items that the user has seen since count as served."""
    state = query.state
    if cursor.version != (state.models.recommender_version or 0):
        raise expired("the model has changed")
    if cursor.request != _checksum(query):
        raise Invalid("cursor: it belongs to another list. Send it with the same route and filters.")
    if cursor.known and not len(query.stored.items):
        raise expired("the user has been deleted")
    if cursor.arrival < state.arrival:
        query.until = cursor.arrival
        query.trends = state.trends.without(state.since(cursor.arrival), cursor.now)
    if cursor.after != TOP and query.history.checksum(state.items.ties) != cursor.history:
        raise expired("the user's history has been replaced")
    progress = cursor.progress(state.items)
    return progress._replace(served=np.concatenate([progress.served, filters.seen(query)]))


def next_cursor(query: Query, page: Numbers, ranking: Ranking | None) -> str:
    state, earlier = query.state, query.cursor
    names = names_of(state.items.ties.take(page))
    if earlier:
        cursor = earlier._replace(listed=earlier.listed + len(page), names=earlier.names + names)
    else:
        cursor = Cursor(
            version=state.models.recommender_version or 0,
            revision=state.position.revision,
            arrival=state.arrival,
            now=int(state.trends.now),
            issued=int(time.time()),
            request=_checksum(query),
            known=len(query.stored.items) > 0,
            listed=len(page),
            names=names,
        )
    return (_shortened(query, cursor, ranking) if ranking and cursor.listed > MOST_NAMED else cursor).encode()


def _shortened(query: Query, cursor: Cursor, ranking: Ranking) -> Cursor:
    """The same progress, with a place in the ranking for the names of all that lead it."""
    ties = query.state.items.ties
    if isinstance(ranking, Shortlist):  # its head moves with the traffic, so a place in it would not last
        ranking = ranking.rest
        cursor = cursor._replace(shift=ranking.shift)
    served = cursor.progress(query.state.items).served
    ahead = ranking.top(len(served), after=cursor.after)
    if not (run := int(np.isin(ahead.numbers, np.append(served, filters.seen(query))).cumprod().sum())):
        return cursor
    # The item at the place stays named, since another machine may round it down. A pin ignores the place.
    passed = np.append(served[ties[served] == cursor.after.tie], ahead.numbers[: run - 1])
    pinned = query.state.items.ids.numbers(pin.item_id for pin in query.options.pin)
    named = np.setdiff1d(served, np.setdiff1d(passed, pinned))
    after = Place(ahead.scores.item(run - 1), ties.item(ahead.numbers.item(run - 1)))
    return cursor._replace(after=after, history=query.history.checksum(ties), names=names_of(ties[named]))


def _checksum(query: Query) -> int:
    """Of what the request says of the order. A scenario may change between pages, as an item may."""
    subject = query.state.items.ids[query.subject] if query.subject >= 0 else ""
    return crc32(f"{query.user_id}\0{subject}\0{query.route}".encode(), query.request.order_checksum)
