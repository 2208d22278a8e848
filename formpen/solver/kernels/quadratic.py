"""The quadratic model of the loss, reached only through `add_column` and `read_slope`.

A state stands for H·d, for the step d taken so far. Where H is stored, whole or sparse, the
state is H·d itself. Where only a factor is, H = FᵀF with a row of F for each row of data, the
state is F·d.
"""

from typing import NamedTuple

import numpy as np

from formpen.solver.kernels.compiling import inlined, inner, long_loops


class Quadratic(NamedTuple):
    factored: bool
    # Column j of H is value[begin[j]:][:length[j]], at `position` unless it is full.
    begin: np.ndarray
    length: np.ndarray
    position: np.ndarray
    value: np.ndarray
    # Column j of F is factor[begin[j]] * size[j]. Single precision halves the memory to go
    # through, and costs no accuracy: the gradient alone decides where the method ends.
    factor: np.ndarray
    size: np.ndarray
    diagonal: np.ndarray
    gradient: np.ndarray


@inner
@long_loops
def dot(left: np.ndarray, right: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@inner
@long_loops
def add_scaled(out: np.ndarray, amount: float, values: np.ndarray, count: int) -> None:
    for i in range(count):
        out[i] += amount * values[i]


@inner
@long_loops
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, count: int) -> None:
    for i in range(count):
        out[i] += left[i] * right[i]


@inner
@long_loops
def set_scaled(out: np.ndarray, amount: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = amount * values[i]


@inner
def _add_scattered(
    out: np.ndarray, amount: float, values: np.ndarray, positions: np.ndarray, count: int
) -> None:
    for k in range(count):
        out[positions[k]] += amount * values[k]


@inner
def clear(values: np.ndarray, count: int) -> None:
    for i in range(count):
        values[i] = 0.0


@inlined
def add_column(model: Quadratic, j: int, amount: float, state: np.ndarray) -> None:
    """Moves the state by a step of `amount` in coefficient j."""
    if amount == 0.0:
        return
    if model.factored:
        add_scaled(state, amount * model.size[j], model.factor[model.begin[j]], len(state))
        return
    values, count = model.value[model.begin[j] :], model.length[j]
    if count == len(state):
        add_scaled(state, amount, values, count)
    else:
        _add_scattered(state, amount, values, model.position[model.begin[j] :], count)


@inlined
def read_slope(model: Quadratic, j: int, state: np.ndarray) -> float:
    """(H·d)[j]"""
    if model.factored:
        return dot(model.factor[model.begin[j]], state, len(state)) * model.size[j]
    return state[j]
