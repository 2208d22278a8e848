"""From a formula and data to a fitted model. Start with `outline.py`."""
