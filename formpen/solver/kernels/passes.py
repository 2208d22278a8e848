"""Sums over a chunk of rows for the factors' columns of Z, and products with T.

A chunk is the rows from `first` on, as many as the last axis of the per-row array.
"""

from typing import Annotated

import numpy as np
from numba import f8, i8, types, u4, u8

from formpen.solver.kernels.arguments import Matrices, Matrix, Vector
from formpen.solver.kernels.compiling import kernel, long_loops

# What is only read may be read-only, as joblib passes a fit's large arrays to other processes.
Numbers = Annotated[np.ndarray, types.Array(f8, 2, "C", readonly=True)]
Chain = Annotated[np.ndarray, types.Array(i8, 1, "C", readonly=True)]
# Positions are unsigned, which spares each use a test for counting from the end.
Codes = Annotated[np.ndarray, types.Array(u4, 2, "C", readonly=True)]
Strips = Annotated[np.ndarray, u8[:, ::1]]
Places = Annotated[np.ndarray, u8[::1]]
First = Annotated[int, i8]

# So many rows stay in the cache while each pair of terms is tabulated.
_BLOCK = 2048


@kernel
def add_effects(
    dense: Numbers,
    codes: Codes,
    strips: Strips,
    first: First,
    coefficients: Matrix,
    predictors: Matrix,
) -> None:
    """predictors (k, rows) += coefficients (k, width) · Zᵀ"""
    lanes, count = predictors.shape
    for strip in range(len(strips)):
        code = codes[strips[strip, 0], first:]
        value = dense[strips[strip, 1], first:]
        start = strips[strip, 2]
        for a in range(0, lanes - 2, 3):
            for i in range(count):
                column, amount = start + code[i], value[i]
                predictors[a, i] += coefficients[a, column] * amount
                predictors[a + 1, i] += coefficients[a + 1, column] * amount
                predictors[a + 2, i] += coefficients[a + 2, column] * amount
        for a in range(lanes - lanes % 3, lanes):
            for i in range(count):
                predictors[a, i] += coefficients[a, start + code[i]] * value[i]


@kernel
def sum_by_level(
    dense: Numbers,
    codes: Codes,
    strips: Strips,
    first: First,
    residuals: Matrix,
    sums: Matrix,
) -> None:
    """sums (k, width) += residuals (k, rows) · Z"""
    lanes, count = residuals.shape
    for strip in range(len(strips)):
        code = codes[strips[strip, 0], first:]
        value = dense[strips[strip, 1], first:]
        start = strips[strip, 2]
        # Three lanes at a time share the loads, and overlap the waits when codes repeat.
        for a in range(0, lanes - 2, 3):
            for i in range(count):
                column, amount = start + code[i], value[i]
                sums[a, column] += residuals[a, i] * amount
                sums[a + 1, column] += residuals[a + 1, i] * amount
                sums[a + 2, column] += residuals[a + 2, i] * amount
        for a in range(lanes - lanes % 3, lanes):
            for i in range(count):
                sums[a, start + code[i]] += residuals[a, i] * value[i]


@kernel
def cross_tabulate(
    dense: Numbers,
    codes: Codes,
    strips: Strips,
    first: First,
    weights: Matrix,
    tables: Matrices,
) -> None:
    """Adds to tables (k, width, width) the factors' rows of ZᵀWZ, and mirrors them."""
    (lanes, count), last = weights.shape, len(dense) - 1
    for begin in range(0, count, _BLOCK):
        size = min(count - begin, _BLOCK)
        for lane in range(lanes):
            weight, table = weights[lane, begin:], tables[lane]
            for strip in range(len(strips)):
                code = codes[strips[strip, 0], first + begin :]
                value, start = dense[strips[strip, 1], first + begin :], strips[strip, 2]
                # Three sums at a time share the loads, and overlap the waits when codes repeat.
                # A last group that is short repeats a column, and so writes the same sum again.
                for j in range(0, len(dense), 3):
                    a = np.uint64(j)
                    b, c = np.uint64(min(j + 1, last)), np.uint64(min(j + 2, last))
                    x, y, z = (
                        dense[a, first + begin :],
                        dense[b, first + begin :],
                        dense[c, first + begin :],
                    )
                    for i in range(size):
                        row, amount = start + code[i], weight[i] * value[i]
                        p, q, r = table[a, row], table[b, row], table[c, row]
                        table[a, row] = p + amount * x[i]
                        table[b, row] = q + amount * y[i]
                        table[c, row] = r + amount * z[i]
                for other in range(strip + 1):
                    its_code = codes[strips[other, 0], first + begin :]
                    its_value, its_start = (
                        dense[strips[other, 1], first + begin :],
                        strips[other, 2],
                    )
                    for i in range(size):
                        amount = weight[i] * value[i] * its_value[i]
                        table[start + code[i], its_start + its_code[i]] += amount
    for lane in range(lanes):
        for level in range(len(dense), tables.shape[1]):
            for column in range(len(dense)):
                tables[lane, level, column] = tables[lane, column, level]
            for column in range(len(dense), level):
                tables[lane, column, level] = tables[lane, level, column]


@kernel
def to_raw(
    starts: Places,
    rows: Places,
    values: Numbers,
    chain: Chain,
    theta: Numbers,
    carried: Vector,
    raw: Matrix,
) -> None:
    """raw += T·θ in each lane; `carried` is scratch like one θ, all zeros."""
    for lane in range(len(theta)):
        for j in range(len(chain)):
            amount = theta[lane, j] + carried[j]
            carried[j] = 0.0
            if amount != 0.0:
                for k in range(starts[j], starts[j + 1]):
                    raw[lane, rows[k]] += values[lane, k] * amount
                if chain[j] >= 0:
                    carried[chain[j]] += amount


@kernel
@long_loops
def to_coded(
    starts: Places,
    rows: Places,
    values: Numbers,
    chain: Chain,
    raw: Matrices,
    coded: Matrices,
) -> None:
    """coded (lanes, columns, k) += Tᵀ · raw (lanes, width, k)"""
    count = coded.shape[2]
    for lane in range(len(coded)):
        for j in range(len(chain) - 1, -1, -1):
            if count == 1:
                total = coded[lane, chain[j], 0] if chain[j] >= 0 else 0.0
                for k in range(starts[j], starts[j + 1]):
                    total += values[lane, k] * raw[lane, rows[k], 0]
                coded[lane, j, 0] += total
                continue
            for k in range(starts[j], starts[j + 1]):
                row, amount = rows[k], values[lane, k]
                for i in range(count):
                    coded[lane, j, i] += amount * raw[lane, row, i]
            following = chain[j]
            for i in range(count if following >= 0 else 0):
                coded[lane, j, i] += coded[lane, following, i]
