"""Floats of 16 or 32 bits, whose 0.2 is not the 0.2 of a formula."""

from typing import Any

import numpy as np


def narrow_type(dtype: Any) -> np.dtype | None:
    """The NumPy type behind a column of floats with fewer than 64 bits."""
    stored = getattr(dtype, "numpy_dtype", dtype)
    is_narrow = isinstance(stored, np.dtype) and stored.kind == "f" and stored.itemsize < 8
    return stored if is_narrow else None


def as_typed(values: np.ndarray, narrow: np.dtype) -> np.ndarray:
    """The short decimals that were rounded to these values, where there are such."""
    typed, sure_digits = values, np.finfo(narrow).precision
    with np.errstate(all="ignore"):
        magnitude = np.floor(np.log10(np.abs(values)))
        for digits in (sure_digits + 1, sure_digits):
            places = digits - 1 - magnitude
            # Only positive powers of ten are exact.
            up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
            decimals = np.round(values * up / down) * down / up
            typed = np.where(decimals.astype(narrow) == values, decimals, typed)
    return typed
