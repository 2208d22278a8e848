"""From a formula and data to a fitted model, in stages."""
