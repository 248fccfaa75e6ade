"""Titles from a subject's own words, or else from CRAE's decoder. Nothing here imports torch."""

from lacuna.models.titles.candidates import Candidate
from lacuna.models.titles.shelves import Shelf
from lacuna.models.titles.subjects import Prompt
from lacuna.models.titles.titler import MAX_BLANKS, Titler

__all__ = ["MAX_BLANKS", "Candidate", "Prompt", "Shelf", "Titler"]
