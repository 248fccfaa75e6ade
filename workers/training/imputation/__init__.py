"""Training the imputer: `plan` the parts, run `train_part` for each, anywhere, and `join` them."""

from workers.training.imputation.ensemble import join
from workers.training.imputation.folds import train_part
from workers.training.imputation.presets import Plan, plan

__all__ = ["Plan", "join", "plan", "train_part"]
