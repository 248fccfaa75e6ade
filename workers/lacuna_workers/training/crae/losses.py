"""The terms of the joint log-likelihood (section 3.5) that reach the network, summed over a batch."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear


def word_loss(outputs: Tensor, words: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """−log Mult(softmax(W_g h + b_g)) of section 3.4, for outputs (n, K_W) and their true words (n,)."""
    return cross_entropy(linear(outputs, weights, bias), words, reduction="sum")


def sampled_word_loss(
    outputs: Tensor, words: Tensor, weights: Tensor, bias: Tensor, samples: int, generator: torch.Generator
) -> Tensor:
    """`word_loss` with an unbiased estimate of the softmax's denominator.

    The batch's own words, which include all the common ones, are summed exactly. A uniform sample
    stands for the rest of the vocabulary.
    """
    present, columns = words.unique(return_inverse=True)
    absent = torch.randperm(len(bias), generator=generator).to(words.device)
    absent = absent[~torch.isin(absent, present)]
    # A round number of columns keeps the matrix products on shapes that have been compiled already.
    drawn = absent[: samples + -(len(present) + samples) % 128]
    kept = torch.cat([present, drawn])
    stands_for = torch.zeros_like(kept, dtype=bias.dtype)
    stands_for[len(present) :] = math.log(max(len(absent), 1) / max(len(drawn), 1))
    logits = linear(outputs, weights.index_select(0, kept), bias[kept] + stands_for)
    return cross_entropy(logits, columns, reduction="sum")


def coupling_loss(gamma: Tensor, factors: Tensor) -> Tensor:
    """½ Σ_j ‖v_j − γ_j‖², the term that λv weighs."""
    return (factors - gamma).square().sum() / 2
