"""Passes between rows and the slots of `RiskSets`. Only a Cox fit imports, and so compiles, them.

A row's `cell` is twice its last slot, plus 1 if it ends there in an event. Where rows enter late,
sums are differences, so they are kept with what rounding took from them: a row with a huge hazard
then leaves no trace in the risk sets that it is not in.
"""

from typing import Annotated

import numba
import numpy as np

from formpen.solver.kernels.arguments import Matrices, Matrix, Vector
from formpen.solver.kernels.compiling import inlined, kernel

_Places = Annotated[np.ndarray, numba.uint32[::1]]
_Marks = Annotated[np.ndarray, numba.boolean[::1]]
# A product of sums at risk is kept within this factor of 1.
_ROOM = 1e100


@inlined
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what it lacks."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inlined
def _sum_without_entry(values: Vector, cell: _Places, opens: _Marks, out: Vector) -> None:
    for i in range(len(cell)):
        out[cell[i]] += values[i]
    total = 0.0
    for back in range(len(opens)):
        at = np.uint64(2 * (len(opens) - 1 - back))
        surviving, dying = out[at], out[at + np.uint64(1)]
        out[at] = total + surviving
        total = 0.0 if opens[at >> np.uint64(1)] else total + (surviving + dying)


@kernel
def to_running_shares(values: Matrix, restarts: _Marks) -> None:
    """Divides each value by the sum up to and including it."""
    for line in values:
        total = 0.0
        for i in range(len(line)):
            total = line[i] if restarts[i] else total + line[i]
            line[i] = line[i] / total if total > 0.0 else 0.0


@kernel
def sum_at_risk(
    values: Matrix, cell: _Places, entry: _Places, opens: _Marks, lost: Vector, sums: Matrix
) -> None:
    """For each slot, at 2k the sum over the rows that survive it, and at 2k + 1 over the others."""
    for k in range(len(values)):
        own, out = values[k], sums[k]
        if not len(entry):
            _sum_without_entry(own, cell, opens, out)
            continue
        for i in range(len(cell)):
            out[cell[i]], error = _two_sum(out[cell[i]], own[i])
            lost[cell[i]] += error
            at = 2 * entry[i]
            out[at], error = _two_sum(out[at], -own[i])
            lost[at] += error
        total = small = 0.0
        for slot in range(len(opens) - 1, -1, -1):
            at = 2 * slot
            total, error = _two_sum(total, out[at])
            small += error + lost[at]
            out[at] = total + small
            total, error = _two_sum(total, out[at + 1])
            small += error + lost[at + 1]
            lost[at] = lost[at + 1] = 0.0
            if opens[slot]:
                total = small = 0.0


@kernel
def share_events(sums: Matrix, ties: Matrix, weight: Matrix, loss: Vector, out: Matrices) -> None:
    """Efron's method: the j-th of d tied events finds a share f = 1 - j/d of them still at risk.

    With S the sum at risk then, T that before the first, and w their mean weight, the loss is
    Σ w log S. Up to five tables get Σ w/S, Σ wf/S, and Σ w(T/S)² times 1, f and f².
    """
    for k in range(len(sums)):
        lane, total = k % len(ties), 0.0
        # Logarithms are dear, so events of one weight share that of their product.
        product, power = 1.0, 0.0
        for slot in range(ties.shape[1]):
            count = ties[lane, slot]
            if count == 0:
                continue
            surviving, dying = max(sums[k, 2 * slot], 0.0), sums[k, 2 * slot + 1]
            each = weight[lane, slot] if count == 1 else weight[lane, slot] / count
            for j in range(int(count)):
                share = 1 - j / count if j else 1.0
                at_risk = surviving + share * dying
                if each == power and 1 / _ROOM < product * at_risk < _ROOM:
                    product *= at_risk
                else:
                    total += power * np.log(product)
                    product, power = at_risk, each
                if len(out):
                    step = each / at_risk
                    out[0, k, slot] += step
                    out[1, k, slot] += step * share
                if len(out) > 2:
                    square = each * ((surviving + dying) / at_risk) ** 2
                    out[2, k, slot] += square
                    out[3, k, slot] += square * share
                    out[4, k, slot] += square * share**2
        loss[k] = total + power * np.log(product)


@kernel
def cumulate(
    steps: Matrix,
    own: Matrix,
    cell: _Places,
    entry: _Places,
    opens: _Marks,
    work: Matrix,
    out: Matrix,
) -> None:
    """Each row's sum of the steps at which it is at risk; at its event, it takes `own` instead."""
    high, low = work[0], work[1]
    for k in range(len(steps)):
        total = small = 0.0
        for slot in range(len(opens)):
            if opens[slot]:
                total = small = 0.0
            if not len(entry):
                high[2 * slot], high[2 * slot + 1] = total + steps[k, slot], total + own[k, slot]
                total += steps[k, slot]
                continue
            high[2 * slot + 1], error = _two_sum(total, own[k, slot])
            low[2 * slot + 1] = small + error
            total, error = _two_sum(total, steps[k, slot])
            small += error
            high[2 * slot], low[2 * slot] = total, small
        line = out[k]
        for i in range(len(cell)):
            if len(entry):
                at = 2 * entry[i]
                line[i] = (high[cell[i]] - high[at]) + (low[cell[i]] - low[at])
            else:
                line[i] = high[cell[i]]
