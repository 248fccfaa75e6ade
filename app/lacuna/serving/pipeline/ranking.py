"""An order of a query's eligible items. A source gives one, and later stages read it in pieces."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import NO_ITEMS, NO_WEIGHTS, Floats, Numbers
from lacuna.models.recommender.model import UserQuery
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.offsets import NO_BOOST, Links, Offsets
from lacuna.models.retrieval.ranked import TOP, Place, Ranked
from lacuna.models.retrieval.selection import Selection, settled, untested
from lacuna.serving.pipeline.query import Query
from lacuna.serving.state.standings import Count, Standings
from lacuna_client.types.lists import Source

COSINE_ODDS = 10.0  # log-odds for each unit of a cosine: a boost of 2 is worth 0.07 of it
FIRST_LOOK = 256  # of the standings, beyond the items that a page needs
LEAST_COUNT = np.float32(0.01)  # so that a boost orders the zeros
UNLINKED = csr_array((1, 1), dtype=np.float32)

Shares = tuple[Numbers, Floats]  # history items, and (listed items, those): what each adds to each score


class Ranking(Protocol):
    @property
    def source(self) -> Source: ...

    def top(
        self, m: int, skip: Numbers = NO_ITEMS, within: Selection | None = None, after: Place = TOP
    ) -> Ranked:
        """The best `m` past `after`, boosts included. `skip` and `within` drop items and change no score."""

    def shares(self, numbers: Numbers) -> Shares: ...


class Impersonal:
    """For a ranking that no item of a history drives."""

    def shares(self, numbers: Numbers) -> Shares:
        return NO_ITEMS, np.empty((len(numbers), 0), np.float32)


@dataclass(slots=True)
class Scan:
    """Every eligible item, by the score that `UserQuery` describes."""

    source: Source
    query: Query
    index: Index
    user: UserQuery
    odds_scale: float  # log-odds for each unit of score
    history: Numbers = field(default_factory=lambda: NO_ITEMS)
    links: csr_array = field(default_factory=lambda: UNLINKED)
    shift: float = 0  # added to every score

    @classmethod
    def by_cosine(cls, source: Source, query: Query, index: Index, vector: Floats) -> "Scan":
        return cls(
            source, query, index.by_cosine, UserQuery(vector, NO_WEIGHTS, NO_WEIGHTS, 0.0), COSINE_ODDS
        )

    def as_log_odds(self) -> "Scan":
        scale = np.float32(self.odds_scale)
        return replace(self, user=UserQuery._make(scale * term for term in self.user), odds_scale=1)

    def top(
        self, m: int, skip: Numbers = NO_ITEMS, within: Selection | None = None, after: Place = TOP
    ) -> Ranked:
        query, user = self.query, self.user
        offsets = Offsets(
            query.state.vectors.bias,
            user.bias_weight,
            Links.of(self.history, user.link_weights, self.links),
            query.boost or NO_BOOST,
            1 / self.odds_scale if query.boost else 0.0,
            self.shift,
        )
        return self.index.top(user.vector, offsets, *query.narrowed(within, skip), m, after)

    def shares(self, numbers: Numbers) -> Shares:
        stored = np.flatnonzero(self.history < len(self.index.rows))  # a supplied text has no row
        history, rows = self.history[stored], self.index.rows
        shares = (rows[numbers] @ rows[history].T) * self.user.weights[stored]
        linked, linking = numbers < self.links.shape[1], history < self.links.shape[0]
        links = self.links[history[linking]][:, numbers[linked]].toarray().T
        shares[np.ix_(linked, linking)] += links * self.user.link_weights[stored][linking]
        return history, shares


@dataclass
class Counts(Impersonal):
    """By a count, which is in proportion to the odds, so a boost multiplies it."""

    source: Source
    query: Query
    count: Count
    standings: Standings | None = None  # by about that count. Without them, every eligible item is counted.

    def top(
        self, m: int, skip: Numbers = NO_ITEMS, within: Selection | None = None, after: Place = TOP
    ) -> Ranked:
        query, ties = self.query, self.query.state.items.ties
        (allowed, excluded), depth = query.narrowed(within, skip), FIRST_LOOK + 2 * (m + len(skip))
        lift = np.exp(query.boost.most) if query.boost else 1
        while self.standings and 4 * depth < untested(allowed).count:
            leaders, rest = self.standings.first(depth, allowed.size, query.state.trends.now)
            best = self._scored(leaders[allowed[leaders]]).best(ties, m, excluded, after)
            if best.bar(m) > lift * self.count(rest).max(initial=LEAST_COUNT):
                return best
            depth *= 8
        return self._scored(settled(allowed).numbers).best(ties, m, excluded, after)

    def _scored(self, numbers: Numbers) -> Ranked:
        counts, boost = self.count(numbers).astype(np.float32, copy=False), self.query.boost
        return Ranked(
            numbers, np.maximum(counts, LEAST_COUNT) * np.exp(boost.log_odds[numbers]) if boost else counts
        )
