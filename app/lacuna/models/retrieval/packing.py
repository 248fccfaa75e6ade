"""Laying out the cells of a large index, and finding how far a search of them must reach."""

import numpy as np

from lacuna.models.arrays import Floats, Numbers, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.blocks import in_blocks, largest
from lacuna.models.retrieval import clusters
from lacuna.models.retrieval.probe import BIAS, HIGHEST, LENGTH, LONGEST, SCALE, SPREAD, Layout

TRIALS, DEPTH, RECALL = 192, 10, 0.995  # the reach is set so that trial queries find so much of their best
LEAST_DEVIATIONS = 3.0  # a filter may leave only rows that are ordinary for their cells
BLOCK = 2**15


def pack_cells(rows: Floats, cells: Numbers, bias: Floats | None, queries: Floats | None) -> Artifact:
    """`cells` is each row's. `queries` are like those that will be asked by product, if the rows are not."""
    bias = np.zeros(len(rows), np.float32) if bias is None else bias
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

    by_cosine = _deviations(layout, rows, cells, _some(rows), 1 / lengths.clip(1e-12), 0 * bias)
    by_product = by_cosine
    if queries is not None:
        by_product = _deviations(layout, rows, cells, _some(queries), np.ones_like(lengths), bias)
    arrays = {"starts": starts, "order": np.arange(len(rows), dtype=np.int32), **layout._asdict()}
    return Artifact({"deviations": [by_product, by_cosine]}, arrays)


def _some(queries: Floats) -> Floats:
    drawn = queries[np.random.default_rng(0).permutation(len(queries))[: 8 * TRIALS]]
    return unit_rows(drawn[drawn.any(axis=1)][:TRIALS])


def _deviations(
    layout: Layout, rows: Floats, cells: Numbers, queries: Floats, gains: Floats, bias: Floats
) -> float:
    """How far past its mean a cell must be taken to reach, for these queries to find their best rows."""
    if not len(queries):
        return float(np.sqrt(rows.shape[1]))  # as far as any row can lie

    def leaders(first: int) -> tuple[Numbers, Floats]:
        block = slice(first, first + BLOCK)
        scores = queries @ rows[block].T * gains[block] + bias[block]
        kept = largest(scores, min(DEPTH, scores.shape[1]))
        return first + kept, np.take_along_axis(scores, kept, axis=1)

    found, best = map(np.hstack, zip(*map(leaders, range(0, len(rows), BLOCK)), strict=True))
    found, best = (np.take_along_axis(of, largest(best, DEPTH), axis=1) for of in (found, best))
    lengths = (layout.facts[layout.slots[found], LENGTH] * gains[found]).clip(1e-12)
    centres = np.take_along_axis(queries @ layout.means.T, cells[found], axis=1)
    gaps = (best.min(axis=1, keepdims=True) - bias[found]) / lengths - centres
    return max(float(np.quantile(gaps / layout.bounds[cells[found], SPREAD], RECALL)), LEAST_DEVIATIONS)
