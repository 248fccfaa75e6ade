"""Titles from CRAE's decoder, guided by the titles of neighbouring items. Nothing here imports torch."""

from app.models.titles.subjects import Prompt
from app.models.titles.titler import MAX_BLANKS, MAX_CANDIDATES, MAX_CHARACTERS, Candidate, Titler

__all__ = ["MAX_BLANKS", "MAX_CANDIDATES", "MAX_CHARACTERS", "Candidate", "Prompt", "Titler"]
