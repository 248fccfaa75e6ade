"""From one page to the next. A later page is ranked as the first was, as far as the state can tell."""

import time
from zlib import crc32

import numpy as np

from lacuna.models.arrays import Numbers
from lacuna.models.retrieval.index import TOP, Place
from lacuna.serving.pipeline import filters
from lacuna.serving.pipeline.cursors import MOST_NAMED, Cursor, Progress, expired, names_of
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import Ranking
from lacuna.serving.state.histories import History
from lacuna_client.errors import Invalid

_MAY_CHANGE = {"m", "explain", "attributes", "cursor", "exclude", "user_id", "user_ids"}


def resume(query: Query, cursor: Cursor) -> Progress:
    """Take `query` back to the cursor's first page. Items that the user has seen since count as served."""
    state, now = query.state, query.history
    if cursor.version != (state.models.recommender_version or 0):
        raise expired("the model has changed")
    if cursor.request != _checksum(query):
        raise Invalid("cursor: it belongs to another list. Send it with the same route and filters.")
    if cursor.history and not len(now.items):
        raise expired("the user has been deleted")
    if cursor.after != TOP and query.history.checksum(state.items.ties) != cursor.history:
        raise expired("the user's history has been replaced")
    progress = cursor.progress(state.items.ties)
    return progress._replace(served=np.concatenate([progress.served, filters.seen(query, now)]))


def first_cursor(query: Query, stored: History) -> Cursor:
    state = query.state
    version, history = state.models.recommender_version or 0, stored.checksum(state.items.ties)
    return Cursor(version, state.position.revision, int(time.time()), _checksum(query), history, 0, TOP, b"")


def advance(query: Query, cursor: Cursor, page: Numbers, ranking: Ranking | None) -> str:
    ties = query.state.items.ties
    cursor = cursor._replace(listed=cursor.listed + len(page), names=cursor.names + names_of(ties[page]))
    if ranking and cursor.listed > MOST_NAMED:
        served = cursor.progress(ties).served
        ahead = ranking.top(len(served), after=cursor.after)
        if run := int(np.isin(ahead.numbers, served).cumprod().sum()):
            # The last stays named, since another machine may round its score down.
            named = np.setdiff1d(served, ahead.numbers[: run - 1])
            after = Place(ahead.scores.item(run - 1), ties.item(ahead.numbers.item(run - 1)))
            cursor = cursor._replace(after=after, names=names_of(ties[named]))
    return cursor.encode()


def _checksum(query: Query) -> int:
    """Of all that decides the order."""
    options = query.options
    subject = query.state.items.ids[query.subject] if query.subject >= 0 else ""
    given = options.__pydantic_serializer__.to_json(options, exclude=_MAY_CHANGE, exclude_defaults=True)
    return crc32(f"{query.user_id}\0{subject}".encode(), crc32(given))
