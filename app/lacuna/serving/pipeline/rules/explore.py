"""A share of the places goes to items with little feedback, chosen by Thompson sampling.

An item's trial begins at its first such place. Its rate is the likes that it has gained since, for each
showing, under a gamma prior that is worth one like at the usual rate of all trials.
"""

import secrets
import time
from functools import cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers, distinct
from lacuna.models.retrieval.selection import settled
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.rules.page import Page

FEW_LIKES = 5  # an item with more is not given a trial
ENOUGH_LIKES = 20  # a trial lasts until so many, and until the item has as many as some item on the page
LEAST_RATE = 0.005  # so that poor items are dropped even where all are poor
NEWEST = 100
LOOKED_AT = 512  # items of a larger catalogue: so many at random, and so many of the newest
DRAWN = 8  # of each kind of contender. Among too many, some untried item's luck always beats a good one.
SUITABLE = 0.25  # the share of contenders, the best ranked, that are taken to suit a user about equally
STEADY_SECONDS = 600  # a user's draws last so long, or until their next event


class Posterior(NamedTuple):
    """For some items, a gamma distribution of each one's rate."""

    numbers: Numbers
    likes: Floats  # all that it has
    gained: Floats  # in its trial
    exposure: Floats  # its showings, and the prior's
    open: Mask  # whether it may have a trial, and has not failed it

    def take(self, which: Mask) -> "Posterior":
        return Posterior._make(column[which] for column in self)


class Beliefs:
    def __init__(self, query: Query) -> None:
        self._likes_of, self._tried = query.trends.likes_of, query.trials.tried(query.state.items)
        numbers, shown, before = self._tried
        likes = self._likes_of(numbers)
        gained = np.clip(likes - before, 0, shown)
        young = likes < ENOUGH_LIKES  # the others are liked wherever they are listed
        self._rate = max((gained[young].sum() + 1) / (shown[young].sum() + 50), LEAST_RATE)
        self.liked = numbers[gained > 0]  # in their trials

    def of(self, numbers: Numbers) -> Posterior:
        likes, (shown, before) = self._likes_of(numbers), self._tried.of(numbers)
        gained, exposure = np.clip(likes - before, 0, shown), shown + np.float32(1 / self._rate)
        hopeful = gained + 1 + 2 * np.sqrt(gained + 1) > self._rate * exposure  # it might yet beat the usual
        return Posterior(numbers, likes, gained, exposure, np.where(shown > 0, hopeful, likes <= FEW_LIKES))


def place(page: Page) -> None:
    query = page.query
    if not query.options.explore:
        return
    rng = np.random.default_rng(_seed(query))
    if not (places := _places(page, rng.random())):
        return
    if not page.progress.listed and page.free[0] < places[0]:  # no trial displaces the best, or an exact id
        best = page.top(1)
        if len(best.numbers):
            page.offer(page.free[0], best.numbers.item(), best.scores.item())
    beliefs, wanted = Beliefs(query), DRAWN + len(places)
    if not len(drawn := _contenders(page, beliefs, wanted, rng)):
        return
    contenders = page.top(len(drawn), query.among(drawn))
    if len(contenders.numbers) < len(places):  # the source lists few items, as a search does
        listed = page.top(LOOKED_AT)
        posterior = beliefs.of(listed.numbers)
        contenders = listed.take(posterior.open & (posterior.likes <= FEW_LIKES)).first(wanted)
    posterior = beliefs.of(contenders.numbers)
    for at in _by_draw(posterior, rng):
        number, score = contenders.numbers.item(at), contenders.scores.item(at)
        if places and page.offer(places[0], number, score):
            del places[0]
            query.trials.note(query.state.items.ids[number], posterior.likes.item(at))


def _seed(query: Query) -> int:
    """The same for every page of a user's list. Visitors with no id each get their own draws."""
    cursor = query.cursor
    if not query.user_id:
        return crc32(cursor.names) if cursor else secrets.randbits(32)
    period = int(cursor.issued if cursor else time.time()) // STEADY_SECONDS
    return crc32(f"{query.user_id}\0{query.subject}\0{len(query.history.items)}\0{period}".encode())


def _places(page: Page, offset: float) -> list[int]:
    """Evenly spread across pages. One that a pin has taken, or the very first, passes to the next."""
    options, listed = page.query.options, page.progress.listed
    due = np.diff(np.floor((listed + np.arange(options.m + 1)) * options.explore + offset))
    free = page.free[1:] if not listed and due.sum() < len(page.free) and page.free[0] == 0 else page.free
    last = max(len(free) - int(due.sum()), 0)  # the latest start that leaves room for them all
    places: list[int] = []
    for wanted in np.searchsorted(free, np.flatnonzero(due)).tolist()[: len(free)]:
        places.append(min(max(wanted, places[-1] + 1 if places else 0), last + len(places)))
    return [free[at] for at in places]


def _contenders(page: Page, beliefs: Beliefs, each: int, rng: np.random.Generator) -> Numbers:
    """The best in their trials so far, and at random some of the newest, some that nobody likes, and any."""
    query, allowed = page.query, settled(page.query.allowed)
    barred = query.among(np.concatenate([query.excluded, page.progress.served]))

    @cache
    def enough_likes() -> float:
        listed = query.trends.likes_of(page.top(query.options.m).numbers)
        return max(float(listed.min(initial=np.inf)), ENOUGH_LIKES)

    def contending(numbers: Numbers) -> Posterior:
        posterior = beliefs.of(numbers)
        eligible = posterior.open & allowed[numbers] & ~barred[numbers]
        if (posterior.likes[eligible] >= ENOUGH_LIKES).any():
            eligible &= posterior.likes < enough_likes()
        return posterior.take(eligible)

    liked = contending(beliefs.liked)
    best = liked.numbers[np.argsort(liked.exposure / (liked.gained + 1))[:each]]
    if allowed.count <= LOOKED_AT:
        some = contending(allowed.numbers)
        latest = some.numbers
    else:
        some = contending(allowed.numbers[rng.choice(allowed.count, LOOKED_AT, replace=False)])
        leaders, _ = query.state.newest.first(LOOKED_AT, allowed.size, query.state.trends.now)
        latest = distinct(np.append(contending(leaders).numbers, some.numbers))
    newest = latest[np.argsort(-query.state.items.first_seen(latest), kind="stable")[:NEWEST]]
    pools = (newest, some.numbers[some.likes == 0], some.numbers)
    drawn = (rng.choice(pool, min(each, len(pool)), replace=False) for pool in pools)
    return np.concatenate([best, *drawn], dtype=np.int32)


def _by_draw(contenders: Posterior, rng: np.random.Generator) -> list[int]:
    """Weighing each by its rank alone would keep the trials to the few that the model favours."""
    rates = rng.gamma(contenders.gained + 1) / contenders.exposure
    unsuited = np.linspace(0, 1 / SUITABLE, len(rates), endpoint=False) ** 4
    order: list[int] = np.argsort((1 + unsuited) / rates).tolist()
    return order
