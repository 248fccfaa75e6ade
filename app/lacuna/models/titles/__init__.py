"""Titles from CRAE's decoder, guided by the titles of neighbouring items. Nothing here imports torch."""

from lacuna.models.titles.subjects import Prompt
from lacuna.models.titles.titler import MAX_BLANKS, Candidate, Titler

__all__ = ["MAX_BLANKS", "Candidate", "Prompt", "Titler"]
