"""Splits, metrics and baselines: how well a model does on data that it has not seen."""
