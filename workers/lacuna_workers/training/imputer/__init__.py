"""Training the imputer: `plan` the parts, run `train_part` for each, anywhere, and `join` them."""

from lacuna_workers.training.imputer.ensemble import join
from lacuna_workers.training.imputer.folds import train_part
from lacuna_workers.training.imputer.presets import Plan, plan

__all__ = ["Plan", "join", "plan", "train_part"]
