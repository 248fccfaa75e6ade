"""Lacuna: recommendations, rating imputation and title generation."""
