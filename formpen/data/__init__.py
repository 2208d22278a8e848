"""Tables of any library, and their columns as numbers or labels."""
