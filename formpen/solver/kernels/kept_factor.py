"""A Cholesky factor of the active set's Hessian that outlasts the step.

From one step to the next only a few members come or go, and each then costs about one product with
the Hessian. For the lasso under squared error, one factor so serves the whole path on wide data;
where the Hessian is stored, it serves a stretch.
"""

import math
from typing import NamedTuple

from formpen.solver.kernels.active_set import ActiveSet
from formpen.solver.kernels.compiling import inner, long_loops
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.quadratic import (
    TINY,
    Quadratic,
    add_column,
    add_scaled,
    clear,
    dot,
    set_scaled,
)

# Newcomers are taken so many at a time, and share each reading of the other members.
BLOCK = 4
# A penalty's curvature falls with λ. While it is within this share of the diagonal, as the
# tie-breaker's is, a factor that has up to twice as much still serves.
_FAINT = 1e-3


class KeptFactor(NamedTuple):
    """One lane's part of `arguments.KeptFactors`."""

    room: int
    size: Pointer
    member: Pointer
    stiffness: Pointer
    triangle: Pointer
    block: Pointer
    # Scratch: by coefficient, its place in the active set or -1.
    place: Pointer


@inner
def suits(model: Quadratic, kept: KeptFactor, active: ActiveSet, size: int) -> bool:
    """Whether there is room, and the penalty adds only a diagonal. If so, notes who is active.

    A factor that was made for another diagonal is emptied.
    """
    for k in range(size):
        if active.bend[k] != 0.0 or active.fused[active.member[k]] >= 0:
            return False
        is_faint = active.stiffness[k] <= _FAINT * model.diagonal[active.member[k]]
        if not (active.stiffness[k] > 0.0 if model.factored else is_faint):
            return False
    for i in range(kept.size[0]):
        kept.place[kept.member[i]] = -1
    for k in range(size):
        kept.place[active.member[k]] = k
    for i in range(kept.size[0]):
        k = kept.place[kept.member[i]]
        if k >= 0:
            is_faint = active.stiffness[k] <= _FAINT * model.diagonal[kept.member[i]]
            slack = active.stiffness[k] if is_faint else 0.0
            if not 0.0 <= kept.stiffness[i] - active.stiffness[k] <= slack:
                kept.size[0] = 0
    return size <= kept.room


@inner
def _row(kept: KeptFactor, i: int) -> Pointer:
    return at(kept.triangle, i * (i + 1) // 2)


@inner
def _remove(kept: KeptFactor, gone: int, cosine: Pointer, sine: Pointer) -> None:
    """Moves the later rows up, and rotates away what they then have beyond the diagonal."""
    kept.size[0] -= 1
    for i in range(gone, kept.size[0]):
        old, new = _row(kept, i + 1), _row(kept, i)
        set_scaled(new, 1.0, old, gone)
        carried = old[gone]
        for k in range(gone, i):
            value = old[k + 1]
            new[k] = cosine[k] * carried + sine[k] * value
            carried = cosine[k] * value - sine[k] * carried
        length = math.sqrt(carried * carried + old[i + 1] * old[i + 1])
        new[i], cosine[i], sine[i] = length, carried / length, old[i + 1] / length
        kept.member[i], kept.stiffness[i] = kept.member[i + 1], kept.stiffness[i + 1]


@inner
@long_loops
def _block_dots(left: Pointer, rights: tuple[Pointer, ...], count: int) -> tuple[float, ...]:
    a, b, c, d = rights
    first = second = third = fourth = 0.0
    for i in range(count):
        first += left[i] * a[i]
        second += left[i] * b[i]
        third += left[i] * c[i]
        fourth += left[i] * d[i]
    return first, second, third, fourth


@inner
def _append(model: Quadratic, kept: KeptFactor, start: int, stop: int, singular: float) -> None:
    """Makes the rows of at most a block of members."""
    length, last = model.state_size, stop - 1
    for i in range(start, stop):
        j = kept.member[i]
        column = at(model.factor, model.begin[j])
        set_scaled(at(kept.block, (i - start) * length), model.size[j], column, length)
    columns = (
        kept.block,
        at(kept.block, length),
        at(kept.block, 2 * length),
        at(kept.block, 3 * length),
    )
    rows = (
        _row(kept, start),
        _row(kept, min(start + 1, last)),
        _row(kept, min(start + 2, last)),
        _row(kept, last),
    )
    for k in range(stop):
        j, row = kept.member[k], _row(kept, k)
        products = _block_dots(at(model.factor, model.begin[j]), columns, length)
        known = _block_dots(row, rows, k)
        for i in range(max(start, k), stop):
            left = products[i - start] * model.size[j] - known[i - start]
            if i == k:
                row[k] = math.sqrt(max(left + kept.stiffness[k], singular * model.diagonal[j]))
            else:
                rows[i - start][k] = left / row[k]


@inner
def _append_stored(model: Quadratic, kept: KeptFactor, i: int, singular: float) -> None:
    j, row = kept.member[i], _row(kept, i)
    clear(kept.block, model.state_size)
    add_column(model, j, 1.0, kept.block)
    for k in range(i):
        earlier = _row(kept, k)
        row[k] = (kept.block[kept.member[k]] - dot(row, earlier, k)) / earlier[k]
    left = kept.block[j] + kept.stiffness[i] - dot(row, row, i)
    row[i] = math.sqrt(max(left, singular * model.diagonal[j], TINY))


@inner
def solve_by_kept(model: Quadratic, kept: KeptFactor, active: ActiveSet, size: int) -> None:
    """Brings the factor up to an active set that it `suits`, and sets the Newton step."""
    cosine, sine, is_kept, step, _ = active.vectors
    for k in range(size):
        is_kept[k] = 0.0
    for i in range(kept.size[0] - 1, -1, -1):
        k = kept.place[kept.member[i]]
        if k < 0:
            _remove(kept, i, cosine, sine)
        else:
            is_kept[k] = 1.0
    old = kept.size[0]
    for k in range(size):
        if not is_kept[k]:
            i = kept.size[0]
            kept.member[i], kept.stiffness[i] = active.member[k], active.stiffness[k]
            kept.size[0] += 1
    for start in range(old, size, BLOCK if model.factored else 1):
        if model.factored:
            _append(model, kept, start, min(start + BLOCK, size), active.singular)
        else:
            _append_stored(model, kept, start, active.singular)
    for i in range(size):
        row = _row(kept, i)
        step[i] = (active.descent[kept.place[kept.member[i]]] - dot(row, step, i)) / row[i]
    for i in range(size - 1, -1, -1):
        row = _row(kept, i)
        step[i] /= row[i]
        add_scaled(step, -step[i], row, i)
        active.step[kept.place[kept.member[i]]] = step[i]
