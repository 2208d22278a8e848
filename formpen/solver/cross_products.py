"""ZᵀWZ over some rows: products of numeric columns, and cross-tabulations of levels and tables."""

import numpy as np

from formpen.matrices.raw_rows import RawRows, Table
from formpen.solver.kernels import passes

# The numeric columns are multiplied so many rows at a time, which the cache holds.
_CACHED_ROWS = 1 << 12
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
            own, values, totals = table.columns, table.values, table.totals(weight)
            gram[own, own] += values * totals @ values.T
            crossed = np.zeros((len(values), z.width))
            crossed[:, places] = _with_plain(table, plain, weight, totals)
            for other in tables[:k]:
                count = other.values.shape[1]
                by_value = _by_level(table, other.codes, count, weight)
                crossed[:, other.columns] = by_value @ other.values.T
            gram[own] += crossed
            gram[:, own] += crossed.T


def _add_plain(z: RawRows, chunk: slice, weights: np.ndarray, grams: np.ndarray) -> None:
    count, dense = z.numeric, z.dense[:, chunk]
    for start in range(0, dense.shape[1], _CACHED_ROWS):
        some = slice(start, start + _CACHED_ROWS)
        for weight, gram in zip(weights, grams, strict=True):
            scaled = dense[:, some] * np.sqrt(weight[some])
            gram[:count, :count] += scaled @ scaled.T
    codes, strips = z.codes.view(np.uint32), z.strips.astype(np.uint64)
    passes.cross_tabulate(z.dense, codes, strips, chunk.start, weights, grams)


def _with_plain(table: Table, z: RawRows, weight: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """(the table's columns, those of z)"""
    by_value = [totals, *(table.totals(weight * row) for row in z.dense[1:])]
    found = [table.values @ np.transpose(by_value)]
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
