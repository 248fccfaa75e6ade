"""The trained imputer, as serving sees it. Nothing here imports torch."""
