"""A fitted model without its rows: what predicts, and what is saved."""
