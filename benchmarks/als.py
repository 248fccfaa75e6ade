"""One ALS sweep against implicit's conjugate gradients, from the same start and to the same loss."""

import argparse
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
from implicit.cpu import _als as peer
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from lacuna.cores import CORES
from lacuna.models.arrays import Floats
from lacuna.models.recommender import als

CONFIDENCE, RIDGE, SWEEPS, REPEATS = 10, 10, 10, 2
Pair = tuple[csr_matrix, csr_matrix]
Fit = Callable[[Pair, tuple[Floats, Floats]], None]


def ours(steps: int) -> Fit:
    return lambda confidences, factors: als.alternate(
        confidences, factors, (RIDGE, RIDGE), None, SWEEPS, steps
    )


def theirs(confidences: Pair, factors: tuple[Floats, Floats]) -> None:
    with threadpool_limits(1, "blas"):  # as implicit asks
        for side in [0, 1] * SWEEPS:
            peer.least_squares_cg(
                confidences[side], factors[side], factors[1 - side], RIDGE, num_threads=CORES
            )


def run(fit: Fit, by_user: csr_matrix, width: int) -> tuple[float, float]:
    """The mean seconds of a sweep in the quickest fit, and the loss after it."""
    confidences, seconds = (by_user, by_user.T.tocsr()), []
    for _ in range(REPEATS):
        rng = np.random.default_rng(0)
        users, items = (0.01 * rng.random((count, width), np.float32) for count in by_user.shape)
        began = perf_counter()
        fit(confidences, (users, items))
        seconds.append(perf_counter() - began)
    return min(seconds) / SWEEPS, peer.calculate_loss(by_user, users, items, RIDGE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print("data        K  steps  implicit s  Lacuna s  ratio  implicit loss  Lacuna loss")
    for name, load in datasets.SETS.items():
        confidence = csr_matrix(np.float32(CONFIDENCE) * load(folder).strengths)
        for width in (64, 256):
            peer_seconds, peer_loss = run(theirs, confidence, width)
            for steps in (1, 2, 3):  # implicit takes 3, and so does training
                seconds, loss = run(ours(steps), confidence, width)
                ratio = f"{peer_seconds / seconds:.1f}" if loss <= peer_loss else "worse"
                print(
                    f"{name:9} {width:3} {steps:6} {peer_seconds:11.4f} {seconds:9.4f} "
                    f"{ratio:>6} {peer_loss:14.6f} {loss:12.6f}"
                )


if __name__ == "__main__":
    main()
