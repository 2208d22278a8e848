"""ZᵀWZ over some rows: products of numeric columns, and cross-tabulations of levels and tables."""

import numpy as np

from formpen.matrices.raw_rows import RawRows, Table
from formpen.solver.kernels import passes

# The numeric columns are multiplied so many rows at a time, which the cache holds.
_CACHED_ROWS = 1 << 12
# From so many numeric columns, it pays to turn them into rows before summing them by level.
_WORTH_TURNING = 48
# Two tables' values are counted against each other while that takes at most so many cells a row.
_CELLS_PER_ROW = 4


def add_cross_products(z: RawRows, chunk: slice, weights: np.ndarray, grams: np.ndarray) -> None:
    """Adds to (k, width, width) matrices, for (k, rows) weights ≥ 0."""
    if z.compact is z:
        _add_plain(z, chunk, weights, grams)
        return
    plain, places, tables = z.apart()
    among_plain = np.zeros((len(grams), plain.width, plain.width))
    _add_plain(plain, chunk, weights, among_plain)
    grams[:, places[:, None], places] += among_plain
    plain = plain.sliced(chunk)
    tables = [table._replace(codes=table.codes[chunk]) for table in tables]
    for weight, gram in zip(weights, grams, strict=True):
        for k, table in enumerate(tables):
            own, values = table.columns, table.values
            gram[own, own] += values * table.totals(weight) @ values.T
            crossed = np.zeros((len(values), z.width))
            crossed[:, places] = _with_plain(table, plain, weight)
            for other in tables[:k]:
                count = other.values.shape[1]
                by_value = _by_level(table, other.codes, count, weight)
                crossed[:, other.columns] = by_value @ other.values.T
            gram[own] += crossed
            gram[:, own] += crossed.T


def _add_plain(z: RawRows, chunk: slice, weights: np.ndarray, grams: np.ndarray) -> None:
    count, dense = z.numeric, z.dense[:, chunk]
    is_turned = count >= _WORTH_TURNING and len(z.strips) > 1 and dense.shape[1] > z.width
    for start in range(0, dense.shape[1], _CACHED_ROWS):
        some = slice(start, start + _CACHED_ROWS)
        levels = z.sliced(chunk).sliced(some).levels().T if is_turned else None
        for roots, gram in zip(np.sqrt(weights[:, some]), grams, strict=True):
            scaled = dense[:, some] * roots
            gram[:count, :count] += scaled @ scaled.T
            if levels is not None:
                gram[count:, :count] += (levels * roots).tocsc() @ scaled.T
    codes, strips = z.codes.view(np.uint32), z.strips.astype(np.uint64)
    numeric = 0 if is_turned else count
    passes.cross_tabulate(z.dense, codes, strips, chunk.start, numeric, weights, grams)


def _with_plain(table: Table, z: RawRows, weight: np.ndarray) -> np.ndarray:
    """(the table's columns, those of z)"""
    found = [table.values @ np.transpose([table.totals(weight * row) for row in z.dense])]
    counts = np.diff([*z.strips[:, 2], z.width])
    for (code, value, _), count in zip(z.strips, counts, strict=True):
        amounts = weight * z.dense[value] if value else weight
        found.append(_by_level(table, z.codes[code], count, amounts))
    return np.hstack(found)


def _by_level(table: Table, codes: np.ndarray, levels: int, weight: np.ndarray) -> np.ndarray:
    """(the table's columns, levels): their weighted sums in each level."""
    from scipy import sparse

    count = table.values.shape[1]
    if count * levels > _CELLS_PER_ROW * len(codes):
        cells = sparse.coo_array((weight, (codes, table.codes)), (levels, count))
        return (cells @ table.values.T).T
    flat = table.codes * levels
    flat += codes
    return table.values @ np.bincount(flat, weight, count * levels).reshape(count, levels)
