"""Searches for wrong answers. Each module runs at full size; the tests run a sample of each."""
