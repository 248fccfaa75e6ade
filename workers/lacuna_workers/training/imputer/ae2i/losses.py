"""The terms of the paper's Eq. 1: row + column + λ·cross + μ·regulariser."""

from collections.abc import Callable

from torch import Tensor


def reconstruction(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The row or column loss: mean squared error, with weights that sum to 1 on observed cells."""
    return (weight * (output - target).square()).sum()


def cross(by_row: Tensor, by_column: Tensor) -> Tensor:
    """Mean squared disagreement over all crossing cells: (|I|, |J|) against (|J|, |I|)."""
    return (by_row - by_column.T).square().sum() / max(by_row.numel(), 1)


def consecutive(into: Tensor, out_of: Tensor) -> Tensor:
    """Σ over hidden units of ‖weights in‖·‖weights out‖, from the squares of those norms."""
    return (into * out_of + 1e-12).sqrt().sum()


def l2(into: Tensor, out_of: Tensor) -> Tensor:
    """Σ over hidden units of (‖weights in‖² + ‖weights out‖²) / 2: `consecutive`'s upper bound."""
    return (into + out_of).sum() / 2


REGULARISERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"consecutive": consecutive, "l2": l2}
