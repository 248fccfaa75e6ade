"""An inverted file over a large index: a search reads only the cells that may hold one of the best rows.

It is approximate only in which rows it looks at. Every score that it gives is exact.
"""

from array import array
from typing import NamedTuple, cast

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers, Zeros
from lacuna.models.artifact import Artifact
from lacuna.models.retrieval import probe
from lacuna.models.retrieval.offsets import Offsets
from lacuna.models.retrieval.probe import Layout
from lacuna.models.retrieval.ranked import Ranked
from lacuna.models.retrieval.scan import Rows, Wanted
from lacuna.models.retrieval.selection import Listed, Marked

FEW = 2_048  # eligible rows, which are all scored in full
SPARSE = 8  # where under one row in so many is eligible, those rows' slots are listed

_NO_MASK: Mask = np.empty(0, bool)


class Route(NamedTuple):
    """The slots that a search may read, and where each cell's begin among them."""

    starts: Numbers
    slots: Numbers


class Cells:
    """Rows that came or changed after packing must be loosened, and every search scores those in full."""

    def __init__(self, packed: Artifact) -> None:
        self._loose, self._is_loose = array("i"), set[int]()
        self._layout = Layout._make(packed.arrays[name] for name in Layout._fields)
        self._all = Route(packed.arrays["starts"], packed.arrays["order"])
        self._deviations: list[float] = packed.manifest["deviations"]  # by product, and by cosine
        self._zeros = Zeros()

    def loosen(self, numbers: Numbers) -> None:
        new = set(numbers.tolist()) - self._is_loose
        self._is_loose |= new
        self._loose.extend(new)

    def top(
        self,
        rows: Rows,
        vector: Floats,
        offsets: Offsets,
        allowed: Marked | Listed,
        excluded: Numbers,
        wanted: Wanted,
    ) -> Ranked:
        """`offsets.bias` is that which the cells were packed with, but for the loose rows."""
        loose, likely, mask = np.array(self._loose, np.int32), NO_ITEMS, _NO_MASK
        route = Route(NO_ITEMS, NO_ITEMS)
        if not wanted.m:
            return Ranked(NO_ITEMS, vector[:0])
        if allowed.count <= FEW:
            certain = allowed.numbers
        elif isinstance(allowed, Listed):
            certain, likely = loose[allowed[loose]], allowed.numbers
        else:
            certain, mask, route = loose[allowed[loose]], allowed.mask, self._route(allowed)
        sums = self._zeros.borrow(allowed.size)
        bias, bias_weight, links, boost, boost_weight, shift = offsets
        dense = bias, float(bias_weight), boost.log_odds, float(boost_weight), float(shift), float(boost.most)
        found = probe.top(
            (*rows,),
            (*self._layout,),
            vector,
            dense,
            (*links,),
            (certain, likely, excluded),
            (*route, mask, self._deviations[rows.cosine]),
            (*wanted,),
            sums,
        )
        self._zeros.give_back(sums)
        return Ranked(*found)

    def _route(self, allowed: Marked) -> Route:
        if allowed.count * SPARSE > allowed.size:
            return self._all
        if self not in allowed.derived:
            slots = self._layout.slots
            own = np.sort(slots[allowed.numbers[allowed.numbers < len(slots)]])
            allowed.derived[self] = Route(own.searchsorted(self._all.starts).astype(np.int32), own)
        return cast(Route, allowed.derived[self])
