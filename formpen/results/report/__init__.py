"""Showing a model: the summary, its table, and plots."""
