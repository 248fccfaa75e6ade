"""Sources that say which items are alike: by their texts, and by the first stage's factors."""

from array import array
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.placement import TextSpace
from lacuna.models.retrieval import clusters
from lacuna.models.text import words
from lacuna_workers.training.device import to_device, to_host
from lacuna_workers.training.recommender.neighbours import closest, first_order, scaled, strongest
from lacuna_workers.training.recommender.sources import pack_tables

BY_MEANING, BY_WORDS, SIMILAR, AKIN = 24, 48, 64, 96  # neighbours kept for each item
TOPICS = 64
REACH = 2_000  # the rows that one is compared with
COMMON = 300  # a word of more titles names no brand or series, and its pairs grow with their square


def fit_text(embeddings: NDArray[np.floating], titles: Sequence[str]) -> Artifact:
    """Each item's text as a short vector, and the items whose texts are most like it in meaning or words."""
    if np.count_nonzero(embeddings.any(axis=1)) < 2:
        return Artifact()
    space = TextSpace.of(embeddings, TOPICS)
    topics = space.topics(embeddings)
    by_meaning = _nearest(topics, BY_MEANING, lambda rows: unit_rows(embeddings[rows] - space.centre))
    packed = pack_tables(
        similar=strongest(by_meaning.maximum(0).power(4) / 2 + _by_words(titles).power(2), SIMILAR)
    )
    packed.arrays["topics"] = topics
    return packed


def fit_akin(factors: Floats) -> Artifact:
    """The items whose factors have the largest products with each item's. They only propose candidates."""
    starts, targets, _ = strongest(_nearest(factors, AKIN, factors.__getitem__), AKIN)
    return Artifact(arrays={"akin/starts": starts, "akin/targets": targets})


def _nearest(directions: Floats, count: int, vectors_of: Callable[[NDArray[np.intp]], Floats]) -> csr_array:
    """Each row's largest products with other rows, among those in the cells nearest its own by direction."""
    targets, values = (np.zeros((len(directions), count), kind) for kind in (np.int32, np.float32))
    for own, near in _cells(directions):
        vectors = to_device(vectors_of(near).astype(np.float32, copy=False))
        products, columns = map(to_host, closest(vectors[: len(own)], vectors, kept := min(count, len(near))))
        targets[own, :kept], values[own, :kept] = near[columns], products * (near[columns] != own[:, None])
    starts = count * np.arange(len(directions) + 1, dtype=np.int32)
    return csr_array((values.ravel(), targets.ravel(), starts), (len(directions),) * 2)


def _cells(directions: Floats) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Each cell's rows; and the same, followed by those of the nearest cells. Zero rows are in none."""
    placed = np.flatnonzero(directions.any(axis=1))
    if len(placed) <= REACH:
        yield placed, placed
        return
    rows = directions if len(placed) == len(directions) else directions[placed]
    _, cells, sizes = np.unique(clusters.cluster(rows), return_inverse=True, return_counts=True)
    centres = unit_rows(clusters.sums(rows, cells.astype(np.int32)))
    members = np.split(placed[np.argsort(cells, kind="stable")], sizes.cumsum()[:-1])
    for cell, whole in enumerate(members):
        order = np.argsort(-centres @ centres[cell])
        order = order[order != cell]
        nearest = order[: 1 + sizes[order].cumsum().searchsorted(REACH)]
        others = np.concatenate([whole[:0], *map(members.__getitem__, nearest)])
        # Equal rows share a cell however many they are.
        for own in np.array_split(whole, 1 + len(whole) // REACH):
            yield own, np.append(own, others[:REACH])


def _by_words(titles: Sequence[str]) -> csr_array:
    """The largest TF-IDF cosines of titles, which find a brand or a series that embeddings blur."""
    numbers, columns, starts = dict[str, int](), array("i"), array("i", [0])
    for title in titles:
        own = dict.fromkeys(filter(words.is_word, words.split(title.lower())))
        columns.extend(numbers.setdefault(word, len(numbers)) for word in own)
        starts.append(len(columns))
    counts = np.bincount(columns, minlength=len(numbers) + 1)
    weights = np.log(len(titles) / counts.clip(1), dtype=np.float32) * (counts > 1)
    rows = csr_array((weights[columns], columns, starts), (len(titles), len(counts)))
    rows = scaled(rows, (rows.power(2).sum(axis=1) + 1e-9) ** -0.5, (counts <= COMMON).astype(np.float32))
    rows.eliminate_zeros()
    common = 1 - rows.power(2).sum(axis=1)  # as a ridge, it brings each divisor back to 1
    table = first_order(rows, csr_array(rows.T), common, np.ones_like(common), BY_WORDS, np.arange(0))
    return csr_array((table.values, table.targets, table.starts), (len(titles),) * 2)
