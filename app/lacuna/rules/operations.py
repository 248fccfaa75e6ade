"""What an expression's operators do to columns. Any operand may also be one value for every row.

NaN is the NULL of numbers, which no comparison holds for.
"""

import operator
import re
from collections.abc import Sequence
from functools import reduce
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lacuna.models.arrays import Mask, Numbers
from lacuna.rules.attributes import Attributes
from lacuna.rules.columns import Cells, Column
from lacuna.rules.values import KIND, LIST, NULL, NUMBER, TEXT, Value

_FEW = 12  # values, past which hashing beats comparing with each

Vector = Any  # an array with an entry for each row, or a scalar


class Scope(NamedTuple):
    """What an expression is evaluated on."""

    attributes: Attributes
    inputs: tuple[Value, ...]  # its parameters, the subject's attributes and the time
    rows: Numbers | None  # None for all items

    def take(self, column: Vector) -> Vector:
        return column if self.rows is None else column[self.rows]

    def marked(self, rows: Numbers) -> Mask:
        mask = np.zeros(self.attributes.size if self.rows is None else len(self.rows), bool)
        mask[rows] = True
        return mask


class Operand(NamedTuple):
    numbers: Vector
    keys: Vector
    lists: Column | None = None  # where to find the members of its lists

    @classmethod
    def computed(cls, numbers: Vector) -> "Operand":
        return cls(numbers, np.where(np.isnan(numbers), np.uint64(NULL), np.uint64(NUMBER)))


def among(scope: Scope, operand: Operand, values: Sequence[Value]) -> Vector:
    """Where the operand, or a member of it, equals one of `values`, or a member of one."""
    if not operand.lists:
        return _among_scalars(operand, values)
    cells = operand.lists.cells(scope.rows)
    found = _among_scalars(Operand(cells.numbers, cells.keys), values)
    return scope.marked(cells.rows[np.broadcast_to(found, len(cells.rows))])


def _among_scalars(operand: Operand, values: Sequence[Value]) -> Vector:
    scalars = [scalar for value in values for scalar in (value.members or (value,))]
    texts = [scalar for scalar in scalars if scalar.key & KIND == TEXT]
    found = [_isin(operand.keys, [text.key for text in texts])] if texts else []
    if numbers := [scalar.number for scalar in scalars if scalar.key & KIND == NUMBER]:
        found.append(_isin(operand.numbers, numbers))
    if spelled := [text.number for text in texts if not isnan(text.number)]:
        found.append(_isin(operand.numbers, spelled) & (operand.keys & KIND == NUMBER))
    return reduce(operator.or_, found) if found else np.False_


def equal(scope: Scope, left: Operand, right: Operand) -> Vector:
    """Two texts are equal by their spelling, so that '007' is not '7', and all else by number."""
    texts = left.keys & right.keys & KIND == TEXT
    found = np.where(texts, left.keys == right.keys, left.numbers == right.numbers)
    for one, other in ((left, right), (right, left)):
        if one.lists:
            cells = one.lists.cells(scope.rows)
            beside = Operand(*(part[cells.rows] if np.ndim(part) else part for part in other[:2]))
            found = found | scope.marked(cells.rows[equal(scope, Operand(*cells[1:]), beside)])
    return found


def constants_equal(left: Value, right: Value, wanted: bool) -> np.bool_:
    cells = Cells.of([(0, cell) for cell in left.members or (left,)])
    found = _among_scalars(Operand(cells.numbers, cells.keys), [right]).any()
    return np.bool_(found == wanted and NULL not in (left.key, right.key))


def comparable(left: Operand, right: Operand) -> Vector:
    """Where `equal` is not NULL."""
    return (left.keys != NULL) & (right.keys != NULL) & ((left.keys != LIST) | (right.keys != LIST))


def calculate(function: np.ufunc, *operands: Vector) -> Vector:
    """A result that is not finite, as of a division by zero, is NULL."""
    with np.errstate(all="ignore"):  # infinity times 0 is NaN
        result = function(*operands)
        if function is np.power:  # NaN to the power of 0 is 1
            result = result + 0 * operands[0] + 0 * operands[1]
        return result + 0 * result


def like_pattern(pattern: str, any_case: bool) -> str:
    """LIKE's pattern as a regular expression. A backslash makes the next character plain."""
    wildcards = {"%": ".*", "_": "."}
    pieces = re.findall(r"\\.|.", pattern, re.DOTALL)
    body = "".join(wildcards.get(piece) or f"\\x{{{ord(piece[-1]):x}}}" for piece in pieces)
    return f"(?s{'i' * any_case})^{body}$"


def _isin(column: Vector, wanted: Sequence[float]) -> Vector:
    if len(wanted) <= _FEW or not np.ndim(column):
        return reduce(operator.or_, [column == one for one in wanted])
    return (
        pl.Series(column).is_in(pl.Series(np.array(wanted, column.dtype)).implode()).to_numpy(writable=True)
    )
