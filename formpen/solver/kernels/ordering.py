"""Sorting, and the nearest non-decreasing sequence: all that a penalty on every pair needs."""

from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.pointers import Pointer


@inner
def sort_positions(order: Pointer, start: int, stop: int, values: Pointer) -> None:
    """Sets order[start:stop] to those positions by rising value, with Shell's method."""
    gap = 1
    while gap < (stop - start) // 3:
        gap = 3 * gap + 1
    for k in range(start, stop):
        order[k] = k
    while gap > 0:
        for k in range(start + gap, stop):
            moving, to = order[k], k
            while to >= start + gap and values[order[to - gap]] > values[moving]:
                order[to] = order[to - gap]
                to -= gap
            order[to] = moving
        gap //= 3


@inner
def pool_violators(
    values: Pointer, start: int, stop: int, weights: Pointer, runs: tuple[Pointer, ...]
) -> None:
    """Replaces each falling run of values by its weighted mean. `runs` is three rows of scratch."""
    means, totals, firsts = runs
    top = start - 1
    for k in range(start, stop):
        top += 1
        means[top], totals[top], firsts[top] = values[k], weights[k], k
        while top > start and means[top - 1] >= means[top]:
            top -= 1
            totals[top] += totals[top + 1]
            means[top] += (means[top + 1] - means[top]) * totals[top + 1] / totals[top]
    for k in range(stop - 1, start - 1, -1):
        top -= firsts[top] > k
        values[k] = means[top]
