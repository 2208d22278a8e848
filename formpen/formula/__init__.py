"""A parsed formula, and what it asks for."""
