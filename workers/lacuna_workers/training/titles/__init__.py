"""Learning, from the items that have both, which parts of a description make its title."""

from lacuna_workers.training.titles.extractor import train_extractor

__all__ = ["train_extractor"]
