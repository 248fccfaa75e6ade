"""A share of the places goes to items with little feedback, chosen by Thompson sampling.

An item's trial begins at its first such place. Its rate is the likes that it has gained since, for each
showing, under a gamma prior that is worth one like at the usual rate of all trials.
"""

import secrets
import time
from typing import NamedTuple
from zlib import crc32

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.rules.page import Page

FEW_LIKES = 5  # an item with more is not given a trial
ENOUGH_LIKES = 20  # a trial lasts until so many, and until the item has as many as some item on the page
LEAST_RATE = 0.005  # so that poor items are dropped even where all are poor
NEWEST = 100
DRAWN = 8  # of each kind of contender. Among too many, some untried item's luck always beats a good one.
SUITABLE = 0.25  # the share of contenders, the best ranked, that are taken to suit a user about equally
STEADY_SECONDS = 600  # a user's draws last so long, or until their next event


class Posterior(NamedTuple):
    """For every item, a gamma distribution of its rate."""

    likes: Floats  # all that it has
    gained: Floats  # in its trial
    exposure: Floats  # its showings, and the prior's
    open: Mask  # whether it may have a trial, and has not failed it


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
    posterior = _posterior(query)
    if not len(drawn := _contenders(page, posterior, DRAWN + len(places), rng)):
        return
    contenders = page.top(len(drawn), query.state.items.among(drawn))
    if len(contenders.numbers) < len(places):  # the source lists few items, as a search does
        contenders = page.top(DRAWN + len(places), posterior.open & (posterior.likes <= FEW_LIKES))
    for number, score in _by_draw(contenders, posterior, rng):
        if places and page.offer(places[0], number, score):
            del places[0]
            query.trials.note(query.state.items.ids[number], posterior.likes.item(number))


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


def _posterior(query: Query) -> Posterior:
    shown, before = query.trials.columns(query.state.items)
    likes = query.trends.likes(len(shown))
    tried = np.flatnonzero(shown)
    gained = np.zeros_like(likes)
    gained[tried] = np.clip(likes[tried] - before[tried], 0, shown[tried])
    young = tried[likes[tried] < ENOUGH_LIKES]  # the others are liked wherever they are listed
    rate = max((gained[young].sum() + 1) / (shown[young].sum() + 50), LEAST_RATE)
    exposure, may = shown + np.float32(1 / rate), likes <= FEW_LIKES
    shape = gained[tried] + 1
    may[tried] = shape + 2 * np.sqrt(shape) > rate * exposure[tried]  # it might yet be better than usual
    return Posterior(likes, gained, exposure, may)


def _contenders(page: Page, posterior: Posterior, each: int, rng: np.random.Generator) -> Numbers:
    """The best in their trials so far, and at random some of the newest, some that nobody likes, and any."""
    likes, gained, exposure, may = posterior
    barred = np.concatenate([page.query.excluded, page.progress.served])
    numbers = np.flatnonzero(may & page.query.allowed & ~page.query.state.items.among(barred[barred >= 0]))
    if (likes[numbers] >= ENOUGH_LIKES).any():
        least = likes[page.top(page.query.options.m).numbers].min(initial=np.inf)
        numbers = numbers[likes[numbers] < max(least, ENOUGH_LIKES)]
    liked = numbers[gained[numbers] > 0]
    best = liked[np.argsort(exposure[liked] / (gained[liked] + 1))[:each]]
    ages = -np.nan_to_num(page.query.state.items.rules.attributes.first_seen[numbers])
    newest = numbers[np.argpartition(ages, NEWEST)[:NEWEST]] if len(numbers) > NEWEST else numbers
    pools = (newest, numbers[likes[numbers] == 0], numbers)
    drawn = (rng.choice(pool, min(each, len(pool)), replace=False) for pool in pools)
    return np.concatenate([best, *drawn], dtype=np.int32)


def _by_draw(contenders: Ranked, posterior: Posterior, rng: np.random.Generator) -> list[tuple[int, float]]:
    """Weighing each by its rank alone would keep the trials to the few that the model favours."""
    numbers, scores = contenders
    rates = rng.gamma(posterior.gained[numbers] + 1) / posterior.exposure[numbers]
    unsuited = np.linspace(0, 1 / SUITABLE, len(numbers), endpoint=False) ** 4
    order = np.argsort((1 + unsuited) / rates)
    return list(zip(numbers[order].tolist(), scores[order].tolist(), strict=True))
