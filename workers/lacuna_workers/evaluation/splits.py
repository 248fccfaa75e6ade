"""Ways to hide some likes from training, so that a model can be scored on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from lacuna.models.arrays import Mask, fingerprints
from lacuna.models.recommender.data import Interactions
from lacuna_client.errors import Invalid
from lacuna_workers.training.recommender import holdout

VALIDATION_SHARE = 0.2
VALIDATION_USERS, VALIDATION_LIKES, VALIDATION_LIKES_EACH = 6_000, 25_000, 10


@dataclass(frozen=True)
class Split:
    hidden: Mask  # beside the whole log
    train: Interactions
    test: csr_array  # users × items: the hidden likes of items new to users who have a like in `train`
    repeats: csr_array  # likewise, of items that they had met already
    candidates: Mask  # (items,): what may be recommended
    again: bool = False  # whether `test` holds repeats, which are sought among a user's own items
    in_time: bool = False  # whether the hidden events are the latest

    @classmethod
    def hiding(cls, data: Interactions, hidden: Mask, candidates: Mask | None = None) -> Self:
        train, later = data.only(~hidden), data.only(hidden).strengths > 0
        met = train.strengths.copy()
        met.data[:] = 1
        wanted = _of_users(later, (train.strengths > 0).sum(axis=1) > 0)
        candidates = np.ones(len(data.items), bool) if candidates is None else candidates
        return cls(hidden, train, wanted > met, wanted.multiply(met) > 0, candidates)

    def among(self, users: Mask) -> Self:
        """The same training data, with only these users to be scored."""
        return replace(self, test=_of_users(self.test, users), repeats=_of_users(self.repeats, users))

    def at_most(self, count: int) -> Self:
        """With so many users to be scored, chosen by their ids."""
        scored = np.flatnonzero(np.diff(self.test.indptr) + np.diff(self.repeats.indptr))
        chosen = np.zeros(self.test.shape[0], bool)
        chosen[scored[np.argsort(fingerprints(self.train.users)[scored])[:count]]] = True
        return self.among(chosen)

    def of_repeats(self) -> Self:
        return replace(self, test=self.repeats, again=True)

    @property
    def users(self) -> NDArray[np.intp]:
        """Those who have something to find."""
        return np.flatnonzero(np.diff(self.test.indptr))


def per_user(data: Interactions, keep: float, rng: np.random.Generator) -> Split:
    """Train on `keep` random likes of each user: a count (the paper's P), or a share if below 1."""
    place, likes = _places(data.strengths, rng.random(data.strengths.nnz))
    kept = keep if keep >= 1 else np.round(keep * likes[_rows(data.strengths)])
    return Split.hiding(data, _events_of(data, (data.strengths.data > 0) & (place >= kept)))


def by_time(data: Interactions, moment: float) -> Split:
    """Train on the events before a moment, and on any that has no time."""
    return _at_the_end(data, _times(data) >= moment)


def moment_after(data: Interactions, share: float) -> float:
    """The moment that the earliest `share` of the dated events precede."""
    return holdout.moment_after(_times(data), share)


def cold_items(data: Interactions, share: float, rng: np.random.Generator) -> Split:
    """Train on the feedback of `share` of the items, and rank only the rest."""
    cold = rng.random(len(data.items)) < 1 - share
    return Split.hiding(data, cold[data.log.items], cold)


def validation(data: Interactions) -> Split:
    """The end of the log where it is dated, and otherwise a few likes of some users.

    Those are chosen by hashes of the ids, so that two trainings on much the same data hide much the same
    likes, and can be compared on them.
    """
    if holdout.is_dated(data.log):
        end = holdout.log_end(data.log)
        partings = holdout.partings(data.log, end)  # they teach the ranker, and their users are not scored
        lapsed = np.bincount(data.log.users[partings], minlength=len(data.users)) > 0
        return _at_the_end(data, end | partings).among(~lapsed).at_most(VALIDATION_USERS)
    matrix = data.strengths
    place, likes = _places(matrix, cell_hashes(data, matrix) / 2.0**64)
    quota = np.clip(np.round(VALIDATION_SHARE * likes), 1, VALIDATION_LIKES_EACH) * (likes > 1)
    order = np.argsort(fingerprints(data.users))
    full = (np.cumsum(quota[order]) > VALIDATION_LIKES) | (np.cumsum(quota[order] > 0) > VALIDATION_USERS)
    quota[order[full]] = 0
    return Split.hiding(data, _events_of(data, (matrix.data > 0) & (place < quota[_rows(matrix)])))


def cell_hashes(data: Interactions, matrix: csr_array) -> NDArray[np.uint64]:
    """For each entry of a users × items matrix, a hash of its two ids."""
    users, items = fingerprints(data.users)[_rows(matrix)], (fingerprints(data.items) >> 1)[matrix.indices]
    hashes: NDArray[np.uint64] = (users ^ items) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _at_the_end(data: Interactions, hidden: Mask) -> Split:
    return replace(Split.hiding(data, hidden), in_time=True)


def _times(data: Interactions) -> NDArray[np.float64]:
    if np.isnan(data.log.timestamps).all():
        raise Invalid("A split by time needs feedback with timestamps, and none has any.")
    return data.log.timestamps


def _rows(matrix: csr_array) -> NDArray[np.int32]:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _places(matrix: csr_array, draws: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Each like's place among its user's, by its draw in [0, 1); and each user's number of likes."""
    liked, rows = matrix.data > 0, _rows(matrix)
    place = np.empty(matrix.nnz, np.int32)
    place[np.argsort(3.0 * rows + ~liked + draws)] = np.arange(matrix.nnz) - matrix.indptr[rows]
    return place, np.bincount(rows[liked], minlength=matrix.shape[0])


def _events_of(data: Interactions, pairs: Mask) -> Mask:
    """Every event of the chosen pairs, which lie beside `data.strengths.data`."""
    width, log = np.int64(len(data.items)), data.log
    chosen = _rows(data.strengths)[pairs] * width + data.strengths.indices[pairs]
    return np.isin(log.users * width + log.items, chosen, kind="sort")


def _of_users(matrix: csr_array, users: Mask) -> csr_array:
    return csr_array(diags_array(users, dtype=bool) @ matrix).sorted_indices()
