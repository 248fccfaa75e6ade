"""Ae²I, a double autoencoder for the imputation of missing values (Gao, 2023)."""
