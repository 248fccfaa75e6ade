"""What the catalogue's texts say before any feedback: each item's topic, and the texts that are nearest."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.recommender.placement import NEIGHBOURS, Placement, neighbour_weights
from lacuna_workers.training.device import Sparse, to_device, to_host, to_unit_rows
from lacuna_workers.training.recommender.neighbours import closest, scaled

MAX_ANCHORS = 20_000  # few enough for int16
OWN_TOPIC = 0.7
LONELY = 0.05  # added to a text's sum of links, so that faint ones stay faint
MOST_LINKS = 512  # or an anchor's would grow with the catalogue, and so would the cost of a list


class Neighbours(NamedTuple):
    """Each item's nearest anchors. Anchors are the most liked items that have a text."""

    anchors: Numbers  # rising
    columns: NDArray[np.int16]  # (items, count): places among the anchors
    cosines: Floats  # (items, count)

    @classmethod
    def of(cls, topics: Floats, popularity: Floats) -> Self:
        anchors = _anchors(topics, popularity)
        cosines, columns = _search(topics, topics[anchors], NEIGHBOURS)
        return cls(anchors, columns, cosines)

    def renewed(self, topics: Floats, popularity: Floats, earlier: Numbers) -> "Neighbours":
        """For a changed catalogue, searching again only for the items whose neighbours can have changed.

        `earlier` is each item's number here, or −1 if it is new or has another text. An anchor stays one.
        """
        anchors = _anchors(topics, np.where(np.isin(earlier, self.anchors), np.inf, popularity))
        if min(len(anchors), len(self.anchors)) < NEIGHBOURS:
            return self.of(topics, popularity)
        stayed, places = np.isin(earlier[anchors], self.anchors), np.full(len(self.anchors), -1, np.int16)
        places[self.anchors.searchsorted(earlier[anchors[stayed]])] = np.flatnonzero(stayed)
        columns, cosines = places[self.columns[earlier]], self.cosines[earlier]
        newcomer = _search(topics, topics[anchors[~stayed]], 1)[0].max(axis=1, initial=-1)
        stale = (earlier < 0) | (columns < 0).any(axis=1) | (newcomer > cosines.min(axis=1))
        cosines[stale], columns[stale] = _search(topics[stale], topics[anchors], NEIGHBOURS)
        return Neighbours(anchors, columns, cosines)


class Texts:
    """The topics and the neighbours' weights, on the device."""

    def __init__(self, topics: Floats, near: Neighbours) -> None:
        self.topics, self._anchors = to_device(topics), near.anchors  # (items, K)
        self._weights = neighbour_weights(near.columns, near.cosines, len(near.anchors))
        own = near.anchors[near.columns] == np.arange(len(topics))[:, None]
        self._weights.data[own.ravel()] = 0
        self._neighbours = Sparse.of(self._weights)

    @cached_property
    def links(self) -> csr_array:
        """(items, items), both ways between neighbours. A user's vector blurs what single likes resemble."""
        near, shape = self._weights, (len(self.topics),) * 2
        both = csr_array((near.data, self._anchors[near.indices], near.indptr), shape)
        both = both + both.T
        damping = (both.sum(axis=1) + LONELY) ** -0.5  # or texts in a crowd would win every list
        both = scaled(both, damping, damping)
        for anchor in np.flatnonzero(np.diff(both.indptr) > MOST_LINKS):
            own = both.data[both.indptr[anchor] : both.indptr[anchor + 1]]
            own[own.argpartition(-MOST_LINKS)[:-MOST_LINKS]] = 0
        both.eliminate_zeros()
        both.sort_indices()
        return both

    def lent(self, factors: Tensor, votes: Floats | None = None) -> Tensor:
        """(anchors, K): the direction of each anchor's factors, as long as its vote is strong."""
        directions = to_unit_rows(factors[to_device(self._anchors)])
        return directions if votes is None else directions * to_device(votes[self._anchors, None])

    def prior(self, lent: Tensor) -> Tensor:
        """`Placement.prior` for every item."""
        return to_unit_rows(to_unit_rows(self._neighbours @ lent).add_(self.topics, alpha=OWN_TOPIC))

    def placement(self, lent: Tensor, own: float = OWN_TOPIC) -> Placement:
        topics = self.topics[to_device(self._anchors)]
        return Placement(to_host(topics), to_host(lent), np.array(own, np.float32))


def _anchors(topics: Floats, priority: Floats) -> Numbers:
    order = np.argsort(-priority, kind="stable")
    return np.sort(order[np.take(topics.any(axis=1), order)][:MAX_ANCHORS]).astype(np.int32)


def _search(topics: Floats, anchors: Floats, most: int) -> tuple[Floats, NDArray[np.int16]]:
    cosines, columns = closest(to_device(topics), to_device(anchors), min(most, len(anchors)))
    return to_host(cosines), to_host(columns).astype(np.int16)
