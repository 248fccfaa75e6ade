"""Sending jobs to workers, and starting those that are due."""
