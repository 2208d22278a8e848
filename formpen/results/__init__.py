"""What users hold: a fit, its bootstrap, a comparison, and how they are shown."""
