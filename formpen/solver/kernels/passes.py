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
    for lane in range(len(weights)):
        # Row by row, since one cell at a time would wait on itself whenever a code repeats.
        for k in range(weights.shape[1]):
            i = np.uint64(first + k)
            for strip in range(len(strips)):
                code, value, start = strips[strip, 0], strips[strip, 1], strips[strip, 2]
                row, amount = start + codes[code, i], weights[lane, k] * dense[value, i]
                for column in range(len(dense)):
                    tables[lane, row, column] += amount * dense[column, i]
                for other in range(strip + 1):
                    code, value, start = strips[other, 0], strips[other, 1], strips[other, 2]
                    tables[lane, row, start + codes[code, i]] += amount * dense[value, i]
        for level in range(len(dense), tables.shape[1]):
            for column in range(level):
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
