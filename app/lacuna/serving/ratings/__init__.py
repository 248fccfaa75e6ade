"""Imputed ratings: what is stored, else the model's estimate, else a fallback from biases."""

from lacuna.serving.ratings.estimating import Imputed, impute, is_quick
from lacuna.serving.ratings.pairs import Budget, Pairs, locate, numbering

__all__ = ["Budget", "Imputed", "Pairs", "impute", "is_quick", "locate", "numbering"]
