"""Training the recommender."""
