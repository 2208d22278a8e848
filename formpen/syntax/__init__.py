"""Text to a tree with source spans, and R's algebra of terms. Needs no data."""
