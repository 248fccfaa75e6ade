"""Most pairs cost one dot product. New items, users who have rated since, and timestamps cost more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.events import EventLog
from lacuna.models.imputer.model import Belief, Scores, Side
from lacuna.models.imputer.sessions import Timelines
from lacuna.serving.ratings import new_items
from lacuna.serving.ratings.pairs import (
    UNKNOWN,
    Budget,
    Pairs,
    Places,
    groups,
    in_training,
    look_up,
    ratings_in,
)
from lacuna.serving.state.current import State
from lacuna.serving.state.histories import History
from lacuna.store.database import Database
from lacuna_client.errors import Invalid
from lacuna_client.types.ratings import GivenRating, Source, Unknown

SOURCES = np.array(["model", "fallback", "fallback", "fallback", "stored"], object)
UNKNOWNS = np.array([None, "user", "item", "both", None], object)
FEW_USERS, FEW_PAIRS, FEW_RATINGS = 20, 200, 2_000  # together, a few milliseconds


class Imputed(NamedTuple):
    rating: list[float]
    low: list[float]
    high: list[float]
    source: list[Source]
    unknown: list[Unknown | None]


def impute(db: Database, state: State, pairs: Pairs, given: Sequence[GivenRating], budget: Budget) -> Imputed:
    """`given` are further ratings by the one user whom the pairs name."""
    model, work = state.imputer, _Estimation(state, pairs)
    if pairs.new.any():
        work.place_items(db, budget)
    for user, own in groups(pairs.users, _one_by_one(state, pairs) | bool(given)):
        budget.check()
        work.estimate_user(user, own, given)

    estimates, is_stored = np.array(model.estimates(work.scores)), ~np.isnan(work.stored)
    decimals = 5 - math.floor(math.log10(max(map(abs, model.scale)) or 1))  # what float32 can tell
    estimates = estimates.round(decimals).clip(*model.scale)
    estimates[:, is_stored] = work.stored[is_stored].astype(np.float64).round(decimals)
    cases = np.where(is_stored, -1, ~work.knows_user + 2 * ~work.knows_item)
    rating, low, high = estimates.tolist()
    return Imputed(rating, low, high, SOURCES[cases].tolist(), UNKNOWNS[cases].tolist())


def is_quick(state: State, pairs: Pairs, given: Sequence[GivenRating]) -> bool:
    """Whether it takes little work, and nothing from the store."""
    users = pairs.users[_one_by_one(state, pairs) | bool(given)]
    if pairs.new.any() or len(users) > FEW_PAIRS or len(distinct := set(users.tolist())) > FEW_USERS:
        return False
    with state.lock:
        return len(given) + sum(len(state.users.history(user).items) for user in distinct) <= FEW_RATINGS


def _one_by_one(state: State, pairs: Pairs) -> Mask:
    """The pairs for which the user's own events must be read."""
    chosen = pairs.rerated
    if state.imputer.event_prior:
        chosen = chosen | (pairs.trained_users == UNKNOWN)
    if pairs.times is not None:
        chosen = chosen | ~np.isnan(pairs.times)
    return chosen & (pairs.users >= 0)


class _Estimation:
    """Every pair's answer from the trained factors, which each method then improves for some."""

    def __init__(self, state: State, pairs: Pairs) -> None:
        self.state, self.pairs, self.model = state, pairs, state.imputer
        self.scores = Scores(
            *np.array(self.model.scores(pairs.trained_users, pairs.trained_items), np.float64)
        )
        self.knows_user, self.knows_item = pairs.trained_users >= 0, pairs.trained_items >= 0
        users, (items, _, ratings) = np.where(self.knows_user, pairs.users, UNKNOWN), state.users.histories
        self.stored = look_up(users, pairs.items, state.users.starts, items, ratings, state.items.ties)
        self._placed: tuple[Numbers, Side] | None = None

    def place_items(self, db: Database, budget: Budget) -> None:
        new = np.flatnonzero(self.pairs.new)
        items, rows = np.unique(self.pairs.items[new], return_inverse=True)
        side, known = new_items.place(db, self.state, items, budget)
        self._placed, self.knows_item[new] = (items, side), known[rows]
        users, asked = self.model.by_user.take(self.pairs.trained_users[new]), side.take(rows)
        self._put(
            new, Scores(np.einsum("ij,ij->i", users.factors, asked.factors), users.spread * asked.spread)
        )

    def estimate_user(self, user: int, own: Places, given: Sequence[GivenRating]) -> None:
        state, trained = self.state, self.pairs.trained_users[own[0]]
        times = self.pairs.times
        times = None if times is None or np.isnan(times[own]).all() else times[own]
        with state.lock:
            history, events = state.users.history(user), None if times is None else state.users.events(user)
        factors = self.model.by_user.factors[trained]
        if trained == UNKNOWN or given:
            factors = self._solve_user(self._with_given(history, given) if given else history, own, factors)
        if times is not None and events is not None:
            scores, rows = Scores(*(column[own] for column in self.scores)), np.zeros(len(own), np.int32)
            self._put(
                own, self.model.in_session(scores, self._timeline(events), factors[None].copy(), rows, times)
            )

    def _solve_user(self, history: History, own: Places, otherwise: Floats) -> Floats:
        self.stored[own] = ratings_in(history, self.pairs.items[own], self.state.items.ties)
        items, belief = in_training(self.state, "items", history.items), self.model.any_user
        rated = (items >= 0) & ~np.isnan(history.ratings)
        met = rated | (items >= 0) & (history.strengths > 0)
        if (prior := self.model.event_prior) and met.any():
            belief = Belief(prior.of_numbers(items[met]), prior.root, prior.spread)
        elif not rated.any():
            return otherwise
        factors, scores = self.model.new_user(belief, items[rated], history.ratings[rated], self._asked(own))
        self.knows_user[own] = True
        self._put(own, scores)
        return factors

    def _asked(self, own: Places) -> Side:
        asked, new = self.model.by_item.take(self.pairs.trained_items[own]), self.pairs.new[own]
        if self._placed:
            items, side = self._placed
            asked.factors[new], asked.spread[new] = side.take(items.searchsorted(self.pairs.items[own[new]]))
        return asked

    def _timeline(self, events: EventLog) -> Timelines:
        dated = np.flatnonzero(~np.isnan(events.ratings + events.timestamps))
        items = in_training(self.state, "items", events.items[dated])
        ratings = self.model.standardised(events.ratings[dated]).astype(np.float32)
        return Timelines(np.array([0, len(dated)]), events.timestamps[dated], items, ratings)

    def _with_given(self, history: History, given: Sequence[GivenRating]) -> History:
        low, high = self.model.scale
        for at, row in enumerate(given):
            if not low <= row.rating <= high:
                raise Invalid(
                    f"ratings.{at}.rating: {row.rating:g} is outside the scale, {low:g} to {high:g}."
                )
        with self.state.lock:
            latest = {self.state.items.ids.number(row.item_id): row.rating for row in given}
        latest.pop(UNKNOWN, None)
        items, ratings = np.fromiter(latest, np.int32), np.fromiter(latest.values(), np.float32)
        return history.updated(items, History(items, np.zeros_like(ratings), ratings), self.state.items.ties)

    def _put(self, places: Places, scores: Scores) -> None:
        self.scores.standard[places], self.scores.spread[places] = scores
