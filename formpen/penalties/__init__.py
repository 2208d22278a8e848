"""The penalties, each a mix of the few shapes that the solver knows."""
