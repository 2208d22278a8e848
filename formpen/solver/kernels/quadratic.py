"""The loss's quadratic model, reached only through `add_column` and `gradient_change`.

A state stands for H·d, the Hessian times the step taken so far. Where H is stored, whole or
sparse, the state is H·d itself. Where only a factor is, H = FᵀF with a row of F for each row of
data, the state is F·d.
"""

from typing import NamedTuple

from formpen.solver.kernels.compiling import inlined, inner, long_loops
from formpen.solver.kernels.pointers import Pointer, at

# Stands in for 0 where it would be divided by.
TINY = 1e-300
# The relative error of a sum of many doubles: some 50 units in the last place.
SUM_ROUNDING = 1e-14


class Quadratic(NamedTuple):
    factored: bool
    state_size: int
    # Column j of H is value[begin[j]:][:length[j]], at `position` unless it is full.
    begin: Pointer
    length: Pointer
    position: Pointer
    value: Pointer
    # Column j of F is factor[begin[j]:][:state_size] * size[j]. Single precision halves the
    # memory to go through, and costs no accuracy: the gradient alone decides where the method ends.
    factor: Pointer
    size: Pointer
    diagonal: Pointer
    gradient: Pointer


@inner
@long_loops
def dot(left: Pointer, right: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@inner
@long_loops
def add_scaled(out: Pointer, amount: float, values: Pointer, count: int) -> None:
    for i in range(count):
        out[i] += amount * values[i]


@inner
@long_loops
def add_product(out: Pointer, amount: float, left: Pointer, right: Pointer, count: int) -> None:
    for i in range(count):
        out[i] += amount * left[i] * right[i]


@inner
@long_loops
def set_scaled(out: Pointer, amount: float, values: Pointer, count: int) -> None:
    for i in range(count):
        out[i] = amount * values[i]


@inner
def _add_scattered(
    out: Pointer, amount: float, values: Pointer, positions: Pointer, count: int
) -> None:
    for k in range(count):
        out[positions[k]] += amount * values[k]


@inner
def clear(values: Pointer, count: int) -> None:
    for i in range(count):
        values[i] = 0.0


@inlined
def add_column(model: Quadratic, j: int, amount: float, state: Pointer) -> None:
    """Moves the state by a step of `amount` in coefficient j."""
    if amount == 0.0:
        return
    if model.factored:
        add_scaled(
            state, amount * model.size[j], at(model.factor, model.begin[j]), model.state_size
        )
        return
    values, count = at(model.value, model.begin[j]), model.length[j]
    if count == model.state_size:
        add_scaled(state, amount, values, count)
    else:
        _add_scattered(state, amount, values, at(model.position, model.begin[j]), count)


@inlined
def gradient_change(model: Quadratic, j: int, state: Pointer) -> float:
    """(H·d)[j]: what the step has added to the gradient in coefficient j."""
    if model.factored:
        return dot(at(model.factor, model.begin[j]), state, model.state_size) * model.size[j]
    return state[j]
