"""Laying out the cells of a large index, and finding how far a search of them must reach."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.blocks import in_blocks
from lacuna.models.retrieval import clusters
from lacuna.models.retrieval.cells import Cells
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.offsets import Offsets
from lacuna.models.retrieval.probe import BIAS, HIGHEST, LENGTH, LONGEST, SCALE, SPREAD, Layout
from lacuna.models.retrieval.selection import Marked

TRIALS, DEPTH, RECALL = 256, 10, 0.993  # the reach is set so that trial queries find so much of their best
LEAST_DEVIATIONS = 3.0  # a filter may leave only rows that are ordinary for their cells


class Trial(NamedTuple):
    vector: Floats
    offsets: Offsets
    excluded: Numbers


def pack_cells(index: Index, cells: Numbers, bias: Floats | None, *trials: Sequence[Trial]) -> Artifact:
    """`cells` is that of each of the first rows. The trials are usual queries: by product, and by cosine."""
    rows = index.rows[: len(cells)]
    bias = np.zeros(len(rows), np.float32) if bias is None else bias[: len(rows)]
    cells = np.unique(cells, return_inverse=True)[1].astype(np.int32)  # so that none is empty
    members = np.lexsort((-bias, cells)).astype(np.int32)
    sizes, lengths = np.bincount(cells), np.sqrt(np.einsum("ik,ik->i", rows, rows))
    starts, width = np.append(0, sizes.cumsum()).astype(np.int32), rows.shape[1]
    means = clusters.sums(rows, cells, (1 / (sizes[cells] * lengths.clip(1e-12))).astype(np.float32))
    rng, words = np.random.default_rng(0), -(-width // 64)
    rotation = np.ascontiguousarray(np.linalg.qr(rng.normal(size=(64 * words, width)))[0].T, np.float32)
    signs, facts = np.empty((len(rows), words), np.uint64), np.empty((len(rows), 3), np.float32)
    squares = np.empty(len(rows), np.float32)

    def encode(block: slice) -> None:
        own = members[block]
        residuals = (unit_rows(rows[own]) - means[cells[own]]) @ rotation
        squares[block] = np.einsum("ik,ik->i", residuals, residuals)
        signs[block] = np.packbits(residuals > 0, axis=1, bitorder="little").view(np.uint64)
        facts[block, SCALE] = squares[block] / np.abs(residuals).sum(axis=1).clip(1e-12)

    in_blocks(encode, len(rows))
    facts[:, LENGTH], facts[:, BIAS] = lengths[members], bias[members]
    bounds = np.empty((len(sizes), 3), np.float32)
    bounds[:, SPREAD] = np.sqrt(np.maximum.reduceat(squares, starts[:-1]) / width) + 1e-6
    bounds[:, [LONGEST, HIGHEST]] = np.maximum.reduceat(facts[:, [LENGTH, BIAS]], starts[:-1])
    slots = np.argsort(members).astype(np.int32)
    layout = Layout(rotation, means, bounds, signs, facts, members, cells[members], slots)

    arrays = {"starts": starts, "order": np.arange(len(rows), dtype=np.int32), **layout._asdict()}
    packed = Artifact({"deviations": [0.0, 0.0]}, arrays)
    for cosine, asked in enumerate(trials):
        _calibrate(packed, index.by_cosine if cosine else index, asked)
    return packed


def like_rows(rows: Floats) -> list[Trial]:
    """Each asks for the neighbours of one of these rows."""
    return [Trial(unit_rows(rows[at]), Offsets(), at[None]) for at in sample(np.asarray(rows.any(axis=1)))]


def sample(mask: Mask) -> Numbers:
    return np.random.default_rng(0).permutation(np.flatnonzero(mask))[:TRIALS].astype(np.int32)


def _calibrate(packed: Artifact, exact: Index, trials: Sequence[Trial]) -> None:
    """Set the least reach with which the trials find nearly all that the exact scan does."""
    allowed = Marked(np.arange(len(exact.rows)) < len(packed.arrays["slots"]))

    def best(index: Index) -> set[tuple[int, int]]:
        found = (index.top(vector, offsets, allowed, excluded, DEPTH) for vector, offsets, excluded in trials)
        return {(at, number) for at, ranked in enumerate(found) for number in ranked.numbers.tolist()}

    truth, farthest = best(exact), exact.rows.shape[1] ** 0.5
    for deviations in [*np.arange(LEAST_DEVIATIONS, farthest, 0.5).tolist(), farthest]:
        packed.manifest["deviations"][exact.cosine] = deviations
        if truth and len(best(replace(exact, cells=Cells(packed))) & truth) >= RECALL * len(truth):
            return
