"""XᵀWX for sparse rows X, where W holds several numbers for each row."""

from typing import Annotated

import numpy as np
from numba import i4

from formpen.solver.kernels.arguments import Matrix, Positions, Vector
from formpen.solver.kernels.compiling import kernel, long_loops
from formpen.solver.kernels.pointers import at

Indices = Annotated[np.ndarray, i4[::1]]


@kernel
@long_loops
def block_products(
    row_starts: Indices,
    columns: Indices,
    values: Vector,
    weights: Matrix,
    scratch: Positions,
    starts: Positions,
    partners: Indices,
    blocks: Matrix,
) -> None:
    """By Gustavson's method, for X compressed by row and sorted.

    Column c meets `partners[k]` ≥ c in `blocks[k]`, for k in `starts[c]:starts[c + 1]`.
    `scratch` has two numbers for each row and each column, all -1.
    """
    (height, count), width, used = weights.shape, len(starts) - 1, 0
    # Each row waits in a list for the next column that it has, so X is never transposed.
    slots, heads = at(scratch, 0), at(scratch, width)
    links, cursors = at(scratch, 2 * width), at(scratch, 2 * width + height)
    stops, indices, amounts = at(row_starts, 1), at(columns, 0), at(values, 0)
    for row in range(height):
        cursors[row] = entry = row_starts[row]
        if entry < stops[row]:
            links[row], heads[indices[entry]] = heads[indices[entry]], row
    for column in range(width):
        starts[column] = first = used
        row = heads[column]
        while row >= 0:
            entry, weight, following = cursors[row], at(weights, row), links[row]
            for other in range(entry, stops[row]):
                partner = indices[other]
                if slots[partner] < first:
                    slots[partner], partners[used] = used, partner
                    for k in range(count):
                        blocks[used, k] = 0.0
                    used += 1
                block, amount = at(blocks, slots[partner]), amounts[entry] * amounts[other]
                for k in range(count):
                    block[k] += amount * weight[k]
            cursors[row] = entry = entry + 1
            if entry < stops[row]:
                links[row], heads[indices[entry]] = heads[indices[entry]], row
            row = following
    starts[width] = used
