"""Requests and answers, one module for each group of routes."""
