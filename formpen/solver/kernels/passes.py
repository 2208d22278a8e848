"""Sums over a chunk of rows for the factors' columns of Z, and products with T.

A chunk is the rows from `first` on, as many as the last axis of the per-row array.
"""

import numpy as np

from formpen.solver.kernels.compiling import kernel

_Z = "f8[:, ::1], u4[:, ::1], i8[:, ::1], i8"
_T = "i8[::1], i8[::1], f8[:, ::1], i8[::1]"


@kernel(f"void({_Z}, f8[:, ::1], f8[:, ::1])")
def add_effects(
    dense: np.ndarray,
    codes: np.ndarray,
    strips: np.ndarray,
    first: int,
    coefficients: np.ndarray,
    predictors: np.ndarray,
) -> None:
    """predictors (k, rows) += coefficients (k, width) · Zᵀ"""
    count = predictors.shape[1]
    for lane in range(len(predictors)):
        out = predictors[lane]
        for strip in range(len(strips)):
            code = codes[strips[strip, 0], first:]
            value = dense[strips[strip, 1], first:]
            effect = coefficients[lane, strips[strip, 2] :]
            for i in range(count):
                out[i] += effect[code[i]] * value[i]


@kernel(f"void({_Z}, f8[:, ::1], f8[:, ::1])")
def sum_by_level(
    dense: np.ndarray,
    codes: np.ndarray,
    strips: np.ndarray,
    first: int,
    residuals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums (width, k) += Zᵀ · residuals (k, rows)ᵀ"""
    lanes, count = residuals.shape
    for strip in range(len(strips)):
        code = codes[strips[strip, 0], first:]
        value = dense[strips[strip, 1], first:]
        table = sums[strips[strip, 2] :]
        for i in range(count):
            out = table[code[i]]
            for lane in range(lanes):
                out[lane] += residuals[lane, i] * value[i]


@kernel(f"void({_Z}, f8[:, ::1], f8[:, :, ::1])")
def cross_tabulate(
    dense: np.ndarray,
    codes: np.ndarray,
    strips: np.ndarray,
    first: int,
    weights: np.ndarray,
    tables: np.ndarray,
) -> None:
    """Adds to tables (k, width, width) the factors' rows of ZᵀWZ, up to the diagonal."""
    count = weights.shape[1]
    for lane in range(len(weights)):
        weight = weights[lane]
        for strip in range(len(strips)):
            code = codes[strips[strip, 0], first:]
            value = dense[strips[strip, 1], first:]
            table = tables[lane, strips[strip, 2] :]
            for column in range(len(dense)):
                other_value = dense[column, first:]
                for i in range(count):
                    table[code[i], column] += weight[i] * value[i] * other_value[i]
            for other in range(strip + 1):
                other_code = codes[strips[other, 0], first:]
                other_value = dense[strips[other, 1], first:]
                start = np.uint64(strips[other, 2])
                for i in range(count):
                    table[code[i], start + other_code[i]] += weight[i] * value[i] * other_value[i]


@kernel(f"void({_T}, f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def to_raw(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    chain: np.ndarray,
    theta: np.ndarray,
    carried: np.ndarray,
    raw: np.ndarray,
) -> None:
    """raw += T·θ in each lane; `carried` is scratch like θ, all zeros."""
    for lane in range(len(theta)):
        for j in range(len(chain)):
            amount = theta[lane, j] + carried[lane, j]
            if amount != 0.0:
                for k in range(starts[j], starts[j + 1]):
                    raw[lane, rows[k]] += values[lane, k] * amount
                if chain[j] >= 0:
                    carried[lane, chain[j]] += amount


@kernel(f"void({_T}, f8[:, :, :], f8[:, :, ::1])")
def to_coded(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    chain: np.ndarray,
    raw: np.ndarray,
    coded: np.ndarray,
) -> None:
    """coded (lanes, columns, k) = Tᵀ · raw (lanes, width, k)"""
    for lane in range(len(coded)):
        for j in range(len(chain) - 1, -1, -1):
            for i in range(coded.shape[2]):
                total = coded[lane, chain[j], i] if chain[j] >= 0 else 0.0
                for k in range(starts[j], starts[j + 1]):
                    total += values[lane, k] * raw[lane, rows[k], i]
                coded[lane, j, i] = total
