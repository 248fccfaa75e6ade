"""Imputed ratings: what is stored, else the model's estimate, else a fallback from biases."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale, rating_checksums
from lacuna.serving.state.current import State, SuppliedEvent
from lacuna.serving.state.histories import History
from lacuna_client.errors import Invalid
from lacuna_client.types.ratings import GivenRating, ImputeQuery, Source

SOURCES = np.array(["stored", "model", "fallback"], object)
UNKNOWN = -1
FEW_USERS = 20


class Imputed(NamedTuple):
    ratings: list[float]
    lows: list[float]
    highs: list[float]
    sources: list[Source]


def answer(state: State, query: ImputeQuery) -> dict[str, Any]:
    user_ids, item_ids = (
        [pair.get("user_id") for pair in query.pairs],
        [pair["item_id"] for pair in query.pairs],
    )
    imputed = impute(state, user_ids, item_ids, query.ratings)
    return {
        "ratings": [
            {
                "user_id": user_id,
                "item_id": item_id,
                "rating": rating,
                "low": low,
                "high": high,
                "source": source,
            }
            for user_id, item_id, rating, low, high, source in zip(user_ids, item_ids, *imputed, strict=True)
        ],
        "model_version": state.models.imputer_version,
    }


def is_quick(state: State, query: ImputeQuery) -> bool:
    """Whether few users, if any, need a solve of their own."""
    return min(len(query.pairs), int(np.count_nonzero(state.users.rerated))) <= FEW_USERS


def impute(
    state: State, user_ids: Sequence[str | None], item_ids: Sequence[str], given: Sequence[GivenRating] = ()
) -> Imputed:
    model, numbering = state.imputer, state.snapshot.part("raters").arrays
    with state.lock:
        users = state.users.ids.numbers([user_id or "" for user_id in user_ids])
        items = state.items.ids.numbers(item_ids)
        afresh = (users >= 0) & state.users.rerated[users] | bool(given)
        groups = [(user, state.users.history(user).rated()) for user in np.unique(users[afresh]).tolist()]
        if given:
            groups = [(user, _with_given(state, history, given, model.scale)) for user, history in groups]
        known_items = np.where(state.items.present[items], _translate(numbering["items"], items), UNKNOWN)

    raters = np.where(afresh, UNKNOWN, _translate(numbering["users"], users))
    known_user = raters >= 0
    starts, histories = state.users.starts, state.users.histories
    stored = _stored(np.where(known_user, users, UNKNOWN), items, starts, histories.items, histories.ratings)
    estimates = np.array(model.predict(raters, known_items), np.float64)
    for user, history in groups:
        own = np.flatnonzero(users == user)
        whole = np.array([0, len(history.items)])
        stored[own] = _stored(np.zeros(len(own), np.int32), items[own], whole, history.items, history.ratings)
        rated_items = _translate(numbering["items"], history.items)
        usable = rated_items >= 0
        if usable.any():
            values = history.ratings[usable].clip(*model.scale)
            estimates[:, own] = model.predict_new(rated_items[usable], values, known_items[own])
            known_user[own] = True

    is_stored = ~np.isnan(stored)
    estimates[:, is_stored] = stored[is_stored]
    decimals = 5 - math.floor(math.log10(max(map(abs, model.scale)) or 1))  # what float32 can tell
    sources = np.where(is_stored, 0, np.where(known_user & (known_items >= 0), 1, 2))
    return Imputed(*estimates.round(decimals).clip(*model.scale).tolist(), SOURCES[sources].tolist())  # type: ignore[call-arg]


def numbering(
    state: State, user_ids: list[str], item_ids: list[str], trained_on: NDArray[np.uint64]
) -> Artifact:
    """A snapshot's users and items under the imputer's numbers. Marks who has rated since, by checksum."""
    model = state.imputer
    users, (items, _, ratings) = model.users.numbers(user_ids), state.users.histories
    now = csr_array((ratings.clip(*model.scale), items, state.users.starts), (len(user_ids), len(item_ids)))
    then = np.where(users == UNKNOWN, 0, trained_on[users])
    state.users.rerated[: len(users)] = then != rating_checksums(now, item_ids)
    return Artifact(arrays={"users": users, "items": model.items.numbers(item_ids)})


def _translate(table: Numbers, numbers: Numbers) -> Numbers:
    """UNKNOWN for -1, and for what has been added since the table was made."""
    inside = (numbers >= 0) & (numbers < len(table))
    translated = np.full(len(numbers), UNKNOWN, np.int32)
    translated[inside] = table[numbers[inside]]
    return translated


def _with_given(state: State, history: History, given: Sequence[GivenRating], scale: Scale) -> History:
    for at, row in enumerate(given):
        if not scale.low <= row.rating <= scale.high:
            raise Invalid(
                f"ratings.{at}.rating: {row.rating:g} is outside the scale, {scale.low:g} to {scale.high:g}."
            )
    latest = {state.items.ids.number(row.item_id): row.rating for row in given}
    latest.pop(UNKNOWN, None)
    new = state.fold(state.supplied([SuppliedEvent(item, rating=rating) for item, rating in latest.items()]))
    return history.updated(new.items, new, state.items.ties)


@numba.njit("f4[::1](i4[::1], i4[::1], i8[::1], i4[::1], f4[::1])", cache=True, nogil=True)
def _stored(
    users: Numbers, items: Numbers, starts: NDArray[np.int64], rated: Numbers, ratings: Floats
) -> Floats:
    """Each pair's rating in the histories, or NaN."""
    found = np.full(len(users), np.nan, np.float32)
    for pair, user in enumerate(users):
        if user >= 0:
            for at in range(starts[user], starts[user + 1]):
                if rated[at] == items[pair]:
                    found[pair] = ratings[at]
                    break
    return found
