"""What the ranker learns from: questions that the hidden events answer, of several kinds."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers
from lacuna.models.events import GUEST, NO_EVENTS, EventLog
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.signals import Query
from lacuna.models.recommender.views import MOST_EVENTS
from lacuna_workers.training.recommender import holdout

Holdout = Literal["event", "visit", "parting", "basket"]

MOST: dict[Holdout, int] = {"event": 24_000, "visit": 14_000, "basket": 10_000}
MOST_LATE = 200_000  # events of the log's end that examples are drawn from
COPIES = 5  # the most examples that one visit or basket gives
WEEKS = 42 * DAY
STALE_SHARE = 0.5  # of the examples within a visit, which see the traffic as of some earlier moment
STRANGER_SHARE = 0.4  # of the baskets that have a user, who is then someone else: so a user can only lean
DRAWS = 3
MOST_GIVEN, MOST_TARGETS = 10, 200
IDEAL = np.cumsum(1 / np.log2(np.arange(2, 12)), dtype=np.float32)  # the DCG@10 of 1 to 10 hits


class Example(NamedTuple):
    holdout: Holdout
    user: int
    moment: float  # the traffic is known up to just before this
    query: Query
    excluded: Numbers
    targets: Numbers  # distinct, rising
    gains: Floats  # what each target adds to nDCG@10 in the first place


def dated_examples(log: EventLog, hidden: Mask, rng: np.random.Generator) -> list[Example]:
    """By moment: a lapsed user's last like, the next event, the next visit, and the rest of a basket."""
    cut = holdout.cut_of(log, hidden)
    # Of a long log's end, some shoppers give more examples than are needed.
    step = 1 + np.count_nonzero(log.timestamps > cut) // MOST_LATE
    kept = np.where(log.users == GUEST, log.orders, log.users) % step == 0
    kept |= np.isin(log.users, log.users[hidden & (log.timestamps <= cut)])
    source = _Source(log.take(kept), hidden[kept], cut, rng)
    examples = *source.partings(), *source.events(), *source.visits(), *source.baskets()
    return sorted(examples, key=lambda example: example.moment)


def random_examples(log: EventLog, hidden: Mask, rng: np.random.Generator) -> list[Example]:
    """Each user's hidden likes, given their other events."""
    wanted = hidden & (log.strengths > 0) & (log.users != GUEST)
    users = rng.permutation(np.unique(log.users[wanted]))[: MOST["event"]]
    examples = []
    for user, start, end in zip(users, *np.searchsorted(log.users, [users, users + 1]), strict=True):
        own = slice(start, end)
        known, targets = log.take(own).take(~hidden[own]), np.unique(log.items[own][wanted[own]])
        if (known.strengths > 0).any():
            examples.append(
                Example("event", user, 0, Query("next", known), known.items, targets, _gains(targets))
            )
    return examples


class _Source:
    """Positions are among the log's likes, but for `_history`, which gives all of a user's earlier events."""

    def __init__(self, log: EventLog, hidden: Mask, cut: float, rng: np.random.Generator) -> None:
        self._log, self._rng, self._positions = log, rng, np.flatnonzero(log.strengths > 0)
        self._likes = likes = log.take(self._positions)
        self._cut, self._visits = cut, holdout.visits(likes)
        self._late = likes.timestamps > self._cut
        self._partings = np.flatnonzero(hidden[self._positions] & ~self._late)
        self._user_starts = np.searchsorted(log.users, np.arange(log.users.max(initial=0) + 1))
        self._has_past = self._late & (likes.users != GUEST) & (np.diff(likes.users, prepend=GUEST) == 0)

    def partings(self) -> Iterator[Example]:
        for at in self._partings.tolist():
            yield from self._asking("parting", at, self._cut, [self._likes.items[at : at + 1]])

    def events(self) -> Iterator[Example]:
        likes = self._likes
        for at in self._sample(np.flatnonzero(self._has_past), MOST["event"]):
            within = self._visits[at] == self._visits[at - 1]
            moment = self._lagging(at) if within else self._between(at)
            yield from self._asking("event", at, moment, [likes.items[at : at + 1]])

    def visits(self) -> Iterator[Example]:
        likes, ends = self._likes, holdout.bounds(self._visits)
        firsts = ends[:-1][self._has_past[ends[:-1]]]
        for at in self._sample(firsts, MOST["visit"], COPIES):
            later = slice(at, at + MOST_TARGETS)
            items, own = likes.items[later], likes.users[later] == likes.users[at]
            visit = self._visits[later] == self._visits[at]
            weeks = likes.timestamps[later] <= likes.timestamps[at] + WEEKS
            yield from self._asking("visit", at, self._between(at), [items[visit], items[own & weeks]])

    def baskets(self) -> Iterator[Example]:
        likes, rng = self._likes, self._rng
        positions, baskets = holdout.baskets(likes)
        ends = holdout.bounds(baskets)
        # A basket is asked as of its visit's start, for the views and carts before an order give it away.
        firsts = holdout.bounds(self._visits)[self._visits[positions[ends[:-1]]]]
        late = np.flatnonzero(self._late[firsts])
        late = late[np.argsort(likes.timestamps[firsts[late]])]
        for place in rng.permutation(np.tile(np.arange(len(late)), COPIES))[: MOST["basket"]]:
            basket, holder = late[place], firsts[late[max(place - (rng.random() < STRANGER_SHARE), 0)]]
            at, own = int(firsts[basket]), positions[ends[basket] : ends[basket + 1]]
            items = rng.permutation(np.unique(likes.items[own[:MOST_TARGETS]]))
            given = min(rng.geometric(0.4), MOST_GIVEN, len(items) - 1)
            if given:
                signed_in = likes.users[holder] != GUEST and rng.random() < 0.5
                query = Query("basket", self._history(holder) if signed_in else NO_EVENTS, items[:given])
                rest = np.sort(items[given:])
                yield Example(
                    "basket", likes.users[at], self._lagging(at), query, query.basket, rest, _gains(rest)
                )

    def _asking(self, kind: Holdout, at: int, moment: float, answers: list[Numbers]) -> Iterator[Example]:
        """Half the lists leave out what the user has met, as a request may. Each answer counts alike."""
        history = self._history(at)
        excluded = history.items if self._rng.random() < 0.5 else NO_ITEMS
        seen, gains = set(excluded.tolist()), dict[int, float]()
        for answer in answers:
            wanted = set(answer.tolist()) - seen
            for item in wanted:
                gains[item] = gains.get(item, 0) + 1 / (
                    len(answers) * IDEAL[min(len(wanted), len(IDEAL)) - 1]
                )
        if gains:
            targets, values = zip(*sorted(gains.items()), strict=True)
            found = np.array(targets, np.int32), np.array(values, np.float32)
            yield Example(kind, self._likes.users[at], moment, Query("next", history), excluded, *found)

    def _history(self, at: int) -> EventLog:
        end = self._positions[at]
        return self._log.take(slice(max(self._user_starts[self._likes.users[at]], end - MOST_EVENTS), end))

    def _sample(self, positions: NDArray[np.intp], most: int, copies: int = 1) -> list[int]:
        """A user with n positions has about DRAWS √n draws, so that a few busy users do not decide all."""
        users = self._likes.users[positions]
        weights = np.tile(np.bincount(users)[users] ** -0.5, copies)
        draws = self._rng.exponential(size=len(weights)) / weights
        chosen: list[int] = np.tile(positions, copies)[
            np.argsort(draws)[: min(most, int(DRAWS * weights.sum()))]
        ].tolist()
        return chosen

    def _between(self, at: int) -> float:
        """A moment after the cut, in the pause before a visit."""
        start, end = np.fmax(self._likes.timestamps[at - 1], self._cut), self._likes.timestamps[at]
        return float(end - self._rng.random() * (end - start))

    def _lagging(self, at: int) -> float:
        time = float(self._likes.timestamps[at])
        return time - (self._rng.random() < STALE_SHARE) * self._rng.random() * (time - self._cut)


def _gains(targets: Numbers) -> Floats:
    return np.full(len(targets), 1 / IDEAL[min(len(targets), len(IDEAL)) - 1], np.float32)
