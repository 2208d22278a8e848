"""One proximal Newton method on arrays, for every family, penalty and shape of data."""
