"""Scoring several formulas on the same rows and the same splits."""
