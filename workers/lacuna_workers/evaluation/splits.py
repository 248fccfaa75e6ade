"""Ways to hide some likes from training, so that a model can be scored on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Mask, fingerprints
from lacuna.models.recommender.data import Interactions
from lacuna_client.errors import Invalid

VALIDATION_SHARE = 0.2
VALIDATION_USERS, VALIDATION_LIKES, VALIDATION_LIKES_EACH = 6_000, 25_000, 10


@dataclass(frozen=True)
class Split:
    train: Interactions
    test: csr_array  # users × items: the hidden likes of users who have a like in `train`
    candidates: Mask  # (items,): what may be recommended

    @classmethod
    def hiding(cls, data: Interactions, hidden: Mask, candidates: Mask | None = None) -> Self:
        """`hidden` lies beside `data.strengths.data`."""
        liked, rows = data.strengths.data > 0, _rows(data.strengths)
        known = np.bincount(rows[liked & ~hidden], minlength=len(data.users)) > 0
        timestamps = None if data.timestamps is None else data.timestamps[~hidden]
        return cls(
            replace(data, strengths=_keep(data.strengths, ~hidden), timestamps=timestamps),
            _keep(data.strengths, hidden & liked & known[rows]),
            np.ones(len(data.items), bool) if candidates is None else candidates,
        )

    @property
    def users(self) -> NDArray[np.intp]:
        """Those who have something to find."""
        return np.flatnonzero(np.diff(self.test.indptr))


def per_user(data: Interactions, keep: float, rng: np.random.Generator) -> Split:
    """Train on `keep` random likes of each user: a count (the paper's P), or a share if below 1."""
    place, likes = _places(data.strengths, rng.random(data.strengths.nnz))
    kept = keep if keep >= 1 else np.round(keep * likes[_rows(data.strengths)])
    return Split.hiding(data, (data.strengths.data > 0) & (place >= kept))


def by_time(data: Interactions, share: float) -> Split:
    """Train on the earliest `share` of the feedback, and on any that has no time."""
    if data.timestamps is None or np.isnan(data.timestamps).all():
        raise Invalid("A split by time needs feedback with timestamps, and none has any.")
    return Split.hiding(data, data.timestamps > np.nanquantile(data.timestamps, share))


def cold_items(data: Interactions, share: float, rng: np.random.Generator) -> Split:
    """Train on the feedback of `share` of the items, and rank only the rest."""
    cold = rng.random(len(data.items)) < 1 - share
    return Split.hiding(data, cold[data.strengths.indices], cold)


def validation(data: Interactions) -> tuple[Split, NDArray[np.uint64]]:
    """A few likes of some users, and for each of `split.users` a key to those likes.

    The choice goes by hashes of the ids, so that two trainings on much the same data hide much the
    same likes, and can be compared on the users whose keys agree.
    """
    matrix, rows = data.strengths, _rows(data.strengths)
    users = fingerprints(data.users)
    cells = (users[rows] ^ (fingerprints(data.items) >> 1)[matrix.indices]) * np.uint64(0x9E3779B97F4A7C15)
    place, likes = _places(matrix, cells / 2.0**64)
    quota = np.clip(np.round(VALIDATION_SHARE * likes), 1, VALIDATION_LIKES_EACH) * (likes > 1)
    order = np.argsort(users)
    full = (np.cumsum(quota[order]) > VALIDATION_LIKES) | (np.cumsum(quota[order] > 0) > VALIDATION_USERS)
    quota[order[full]] = 0
    hidden = (matrix.data > 0) & (place < quota[rows])
    keys = np.zeros(len(users), np.uint64)
    np.add.at(keys, rows[hidden], cells[hidden])
    return Split.hiding(data, hidden), keys[quota > 0]


def _rows(matrix: csr_array) -> NDArray[np.int32]:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _places(matrix: csr_array, draws: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Each like's place among its user's, by its draw in [0, 1); and each user's number of likes."""
    liked, rows = matrix.data > 0, _rows(matrix)
    place = np.empty(matrix.nnz, np.int32)
    place[np.argsort(3.0 * rows + ~liked + draws)] = np.arange(matrix.nnz) - matrix.indptr[rows]
    return place, np.bincount(rows[liked], minlength=matrix.shape[0])


def _keep(matrix: csr_array, kept: Mask) -> csr_array:
    """The chosen entries, stored zeros among them."""
    indptr = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr].astype(np.int32)
    return csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)
