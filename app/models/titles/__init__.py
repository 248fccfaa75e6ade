"""Titles from the recurrent decoder."""
