"""The trained recommender, as serving sees it. Nothing here imports torch."""
