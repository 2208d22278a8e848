"""`| auto`: a search that rewrites the formula, which is then fitted as any other."""
