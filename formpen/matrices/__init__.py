"""X = Z · T: the rows as they are, and the map from coded coefficients to their columns."""
