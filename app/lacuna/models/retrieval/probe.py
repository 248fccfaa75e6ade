"""The kernels of a search by cells.

A row's direction is its cell's mean plus a residual, of which one bit of each dimension is kept, as in RaBitQ
(Gao and Long, 2024). The bits give an estimate with a known error. A row is scored in full only if that
could lift it into the list, and a cell is read only if its reach could.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.kernels import Plain, helper, inlined, kernel, subroutine
from lacuna.models.prefetching import prefetch
from lacuna.models.retrieval.ranked import INELIGIBLE, LOWEST, in_order, new_heap, offer
from lacuna.models.retrieval.scan import Rows, dot, score_of

DOUBT = 1.7  # of an estimate, in units of its row's scale: 2.8 standard deviations
FAINT = 0.5  # of the spread of random products. A row with weaker links waits for its cell to be read.
SCALE, LENGTH, BIAS = range(3)  # a slot's facts
SPREAD, LONGEST, HIGHEST = range(3)  # a cell's: its residuals' deviation, and its rows' most length and bias
_BITS = 4  # of each of the query's coordinates
_BINS, _QUEUE = 64, 16
_NOT_ZERO = np.float32(1e-30)
_ROUNDING = np.float32(1e-5)  # so that a row that only ties is not passed over

Words = NDArray[np.uint64]


class Layout(NamedTuple):
    """Rows lie in slots, cell by cell, and within a cell by falling bias."""

    rotation: Floats  # (K, 64 × words): random, so that no dimension matters more than another
    means: Floats  # (cells, K), of unit rows
    bounds: Floats  # (cells, 3)
    signs: Words  # (slots, words), of the rotated residual
    facts: Floats  # (slots, 3)
    members: Numbers  # (slots,): each one's row
    cells: Numbers  # (slots,)
    slots: Numbers  # (rows,)


class _Sketch(NamedTuple):
    """The query, as estimates need it."""

    centres: Floats  # (cells,): its products with their means
    planes: Words  # (words, _BITS): the bits of its rotated coordinates, in sixteen levels about zero
    step: np.float32  # half a level
    base: np.float32  # the doubt, less the sum of its coordinates
    cosine: bool


class _Scoring(NamedTuple):
    """What it takes to score a row in full, and the heap of the best so far."""

    rows: Rows
    query: Floats
    terms: "Terms"
    sums: Floats
    after: tuple[np.float32, np.uint64]
    numbers: Numbers
    scores: Floats
    queue: Numbers  # rows whose vectors are on their way from memory
    queued_products: Floats


class Terms(NamedTuple):
    """`Offsets` but for the links."""

    bias: Floats
    bias_weight: float
    boost: Floats
    boost_weight: float
    shift: float
    most_boost: float


class Search(NamedTuple):
    starts: Numbers  # (cells + 1,): where each cell begins among `slots`
    slots: Numbers  # those that may be read; with none, no cell is
    allowed: Mask  # (rows,)
    deviations: float  # how far past its mean a cell reaches


@numba.extending.intrinsic
def _ctpop(_, word):  # type: ignore[no-untyped-def]
    return numba.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_bit_count: Any = _ctpop


@subroutine
def _sketch(layout: Layout, query: Floats, cosine: bool) -> _Sketch:
    rotated = query @ layout.rotation
    planes, total = np.zeros((len(rotated) // 64, _BITS), np.uint64), 0.0
    step = max(np.abs(rotated).max() / 7.5, 1e-30)
    for k, coordinate in enumerate(rotated):
        level = min(max(int(coordinate / step + 8), 0), 15)
        total += step * (level - 7.5)
        for bit in range(_BITS):
            planes[k // 64, bit] |= np.uint64(level >> bit & 1) << np.uint64(k % 64)
    base = np.float32(DOUBT * np.sqrt(dot(query, query)) - total)
    return _Sketch(layout.means @ query, planes, np.float32(step), base, cosine)


@inlined
def _most_product(layout: Layout, sketch: _Sketch, slot: np.uint32, centre: np.float32) -> np.float32:
    """What a row's product with the query seldom passes."""
    total = 0
    for word in range(len(sketch.planes)):
        own = layout.signs[slot, np.uint32(word)]
        total -= 15 * _bit_count(own)
        for bit in range(_BITS):
            total += _bit_count(own & sketch.planes[np.uint32(word), bit]) << bit + 1
    cosine = centre + layout.facts[slot, SCALE] * (sketch.step * np.float32(total) + sketch.base)
    return np.float32(cosine if sketch.cosine else cosine * layout.facts[slot, LENGTH])


@inlined
def _offset(scoring: _Scoring, row: int) -> np.float32:
    terms = scoring.terms
    offset = (
        terms.shift + scoring.sums[row] + (terms.bias_weight * terms.bias[row] if terms.bias_weight else 0.0)
    )
    return np.float32(offset + (terms.boost_weight * terms.boost[row] if terms.boost_weight else 0.0))


@inlined
def _enqueue(scoring: _Scoring, waiting: int, row: int, most_product: np.float32) -> int:
    """Ask for a row's memory, and score the queue once it is full. Returns how many then wait."""
    prefetch(scoring.rows.vectors, row, row + 1)
    prefetch(scoring.rows.norms, row, row + 1)
    prefetch(scoring.sums, row, row + 1)
    scoring.queue[waiting], scoring.queued_products[waiting] = row, most_product
    if waiting + 1 < _QUEUE:
        return waiting + 1
    _score_queue(scoring, waiting + 1)
    return 0


@helper
def _score_queue(scoring: _Scoring, waiting: int) -> None:
    """Offer each row to the heap, unless the most of its product would leave it short."""
    rows = scoring.rows
    for at in range(waiting):
        row = scoring.queue[at]
        offset = _offset(scoring, row)
        if scoring.queued_products[at] + offset + _ROUNDING >= scoring.scores[0]:
            score = score_of(rows.vectors[row], rows.norms[row], rows.cosine, scoring.query, offset)
            offer(scoring.numbers, scoring.scores, rows.ties, scoring.after, row, score)


@helper
def _fill(sums: Floats, rows: Numbers, value: float) -> None:
    for row in rows:
        if 0 <= row < len(sums):
            sums[row] = value


@helper
def _score_all(scoring: _Scoring, certain: Numbers) -> None:
    waiting = 0
    for row in certain:
        waiting = _enqueue(scoring, waiting, row, -LOWEST)
    _score_queue(scoring, waiting)
    _fill(scoring.sums, certain, -np.inf)


@helper
def _score_likely(scoring: _Scoring, layout: Layout, sketch: _Sketch, likely: Numbers) -> None:
    waiting = 0
    for row in likely:
        if scoring.sums[row] > INELIGIBLE:
            slot = np.uint32(layout.slots[row])
            product = _most_product(layout, sketch, slot, sketch.centres[layout.cells[slot]])
            if product + _offset(scoring, row) + _ROUNDING >= scoring.scores[0]:
                waiting = _enqueue(scoring, waiting, row, product)
    _score_queue(scoring, waiting)
    _fill(scoring.sums, likely, -np.inf)


@helper
def _read_cells(
    scoring: _Scoring, layout: Layout, sketch: _Sketch, search: Search, order: Numbers, slack: np.float32
) -> None:
    """`slack` is the most of a row's offset beside its bias."""
    weight, bar, waiting = np.float32(scoring.terms.bias_weight), scoring.scores[0], 0
    deviations = np.float32(search.deviations * np.sqrt(dot(scoring.query, scoring.query)))
    for cell in order:
        centre = sketch.centres[cell]
        reach = centre + deviations * layout.bounds[cell, SPREAD]
        if not sketch.cosine:
            reach = max(reach, np.float32(0)) * layout.bounds[cell, LONGEST]
        if reach + weight * layout.bounds[cell, HIGHEST] + slack < bar:
            continue
        for at in range(np.uint32(search.starts[cell]), np.uint32(search.starts[cell + 1])):
            slot = np.uint32(search.slots[at])
            needed = bar - slack - weight * layout.facts[slot, BIAS]
            if reach < needed:
                break
            product = _most_product(layout, sketch, slot, centre)
            if product >= needed and search.allowed[layout.members[slot]]:
                waiting = _enqueue(scoring, waiting, layout.members[slot], product)
                bar = scoring.scores[0]
    _score_queue(scoring, waiting)


@subroutine
def _roughly_falling(values: Floats) -> Numbers:
    """An order by a counting sort."""
    top = values.max()
    bins = ((top - values) * np.float32((_BINS - 1) / max(top - values.min(), 1e-30))).astype(np.int32)
    places, order = np.zeros(_BINS + 1, np.int32), np.empty(len(values), np.int32)
    for bin_ in bins:
        places[bin_ + 1] += 1
    for bin_ in range(_BINS):
        places[bin_ + 1] += places[bin_]
    for at, bin_ in enumerate(bins):
        order[places[bin_]] = at
        places[bin_] += 1
    return order


@subroutine
def _sum_links(links: Plain, sums: Floats) -> Numbers:
    """Add each row's links to its zero in `sums`, and list the rows that have any."""
    history, weights, starts, targets, values = links
    rows = np.flatnonzero(history < len(starts) - 1)
    found = np.empty(min((starts[history[rows] + 1] - starts[history[rows]]).sum(), len(sums)) + 1, np.int32)
    count = np.uint32(0)
    for at in rows:
        weight = weights[at]
        for link in range(np.uint32(starts[history[at]]), np.uint32(starts[history[at] + 1])):
            found[count] = row = np.uint32(targets[link])  # no branch, for repeats cannot be foreseen
            count += np.uint32(sums[row] == 0)
            total = sums[row] + weight * values[link]
            sums[row] = total if total else _NOT_ZERO
    return found[:count]


@subroutine
def _strongest(linked: Numbers, sums: Floats, faint: float, allowed: Mask) -> Numbers:
    """The allowed rows whose links are not faint, about the strongest first."""
    found, values, count = np.empty_like(linked), np.empty(len(linked), np.float32), np.uint32(0)
    for row in linked:
        found[count], values[count] = row, sums[np.uint32(row)]
        count += np.uint32((values[count] > faint) & allowed[np.uint32(row)])
    return found[_roughly_falling(values[:count])] if count else found[:0]


@kernel(
    "(f4² u8 f4 bool) (f4² f4² f4² u8² f4² i4 i4 i4) f4 (f4 float f4 float float float) (i4 f4 i4 i4 f4)"
    " (i4 i4 i4) (i4 i4 ? float) (int float float uint) &f4"
)
def top(
    rows: Plain,
    layout: Plain,
    query: Floats,
    terms: Plain,
    links: Plain,
    listed: tuple[Numbers, Numbers, Numbers],
    search: Plain,
    wanted: Plain,
    sums: Floats,
) -> tuple[Numbers, Floats]:
    """The best of the listed rows and of those that the search finds.

    Args:
        listed: Rows to be scored in full, rows that an estimate may rule out, and rows that are excluded.
        sums: Zeros, one a row, and left so. Meanwhile each row's links, or INELIGIBLE once it is done with.
    """
    laid, route, (certain, likely, excluded) = Layout(*layout), Search(*search), listed
    m, floor, after_score, after_tie = wanted
    numbers, scores = new_heap(m, floor)
    after = np.float32(after_score), after_tie
    queue, products = np.empty(_QUEUE, np.int32), np.empty(_QUEUE, np.float32)
    scoring = _Scoring(Rows(*rows), query, Terms(*terms), sums, after, numbers, scores, queue, products)
    linked = _sum_links(links, sums)
    _fill(sums, excluded, -np.inf)

    _score_all(scoring, certain)
    if len(likely) or len(route.slots):
        sketch = _sketch(laid, query, scoring.rows.cosine)
        _score_likely(scoring, laid, sketch, likely)
    if len(route.slots):
        faint = FAINT * np.sqrt(dot(query, query) / len(query)) if len(linked) else 0.0
        _score_likely(scoring, laid, sketch, _strongest(linked, sums, faint, route.allowed))
        own = scoring.terms
        order = _roughly_falling(sketch.centres + np.float32(own.bias_weight) * laid.bounds[:, HIGHEST])
        slack = np.float32(own.shift + own.boost_weight * own.most_boost + faint + _ROUNDING)
        _read_cells(scoring, laid, sketch, route, order, slack)

    _fill(sums, linked, 0)
    for done in listed:
        _fill(sums, done, 0)
    return in_order(numbers, scores, scoring.rows.ties)
