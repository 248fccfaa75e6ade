"""An order of a query's eligible items. A source gives one, and later stages read it in pieces."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers
from lacuna.models.retrieval.index import TOP, Index, Place, Ranked, UserQuery, taste_offsets
from lacuna.serving.pipeline.query import Query
from lacuna_client.types.lists import Source

COSINE_ODDS = 10.0  # log-odds for each unit of a cosine: a boost of 2 is worth 0.07 of it
NO_WEIGHTS: Floats = np.empty(0, np.float32)
NO_LINKS = csr_array((1, 1), dtype=np.float32)

Shares = tuple[Numbers, Floats]  # history items, and (listed items, those): what each adds to each score


class Ranking(Protocol):
    @property
    def source(self) -> Source: ...

    def top(self, m: int, skip: Numbers = NO_ITEMS, within: Mask | None = None, after: Place = TOP) -> Ranked:
        """The best `m` past `after`, boosts included. `skip` and `within` drop items and change no score."""

    def shares(self, numbers: Numbers) -> Shares: ...


@dataclass(slots=True)
class Scan:
    """Every eligible item, by the score that `UserQuery` describes."""

    source: Source
    query: Query
    index: Index
    user: UserQuery
    bias: Floats
    odds_scale: float  # log-odds for each unit of score
    history: Numbers = field(default_factory=lambda: NO_ITEMS)
    links: csr_array = field(default_factory=lambda: NO_LINKS)
    shift: float = 0  # added to every score

    @classmethod
    def by_cosine(cls, source: Source, query: Query, index: Index, vector: Floats) -> "Scan":
        user = UserQuery(vector, NO_WEIGHTS, NO_WEIGHTS, 0.0)
        return cls(source, query, index, user, query.state.vectors.bias, COSINE_ODDS)

    @classmethod
    def by_count(cls, source: Source, query: Query, counts: Floats) -> "Scan":
        """A count is in proportion to the odds, so a boost multiplies it. A hundredth orders the zeros."""
        if query.boost is not None:
            counts = np.maximum(counts, np.float32(0.01)) * np.exp(query.boost)
        user = UserQuery(NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS, 1.0)
        return cls(source, query, query.state.vectors.by_offsets, user, counts, np.inf)

    def as_log_odds(self) -> "Scan":
        scale = np.float32(self.odds_scale)
        return replace(self, user=UserQuery._make(scale * term for term in self.user), odds_scale=1)

    def top(self, m: int, skip: Numbers = NO_ITEMS, within: Mask | None = None, after: Place = TOP) -> Ranked:
        query = self.query
        allowed = query.allowed if within is None else query.allowed & within
        excluded = np.concatenate([query.excluded, skip]) if len(skip) else query.excluded
        offsets = taste_offsets(self.user, self.history, self.bias, self.links, allowed, excluded)
        if self.shift:
            offsets += np.float32(self.shift)
        if query.boost is not None and self.odds_scale < np.inf:
            offsets += query.boost * np.float32(1 / self.odds_scale)
        return self.index.top(self.user.vector, offsets, m, after)

    def shares(self, numbers: Numbers) -> Shares:
        stored = np.flatnonzero(self.history < len(self.bias))  # a supplied text has no row
        history, rows = self.history[stored], self.index.rows
        shares = (rows[numbers] @ rows[history].T) * self.user.weights[stored]
        linked, linking = numbers < self.links.shape[1], history < self.links.shape[0]
        links = self.links[history[linking]][:, numbers[linked]].toarray().T
        shares[np.ix_(linked, linking)] += links * self.user.link_weights[stored][linking]
        return history, shares
