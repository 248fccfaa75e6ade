"""The loaded models plus the changes since; answers every query."""
