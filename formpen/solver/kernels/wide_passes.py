"""Products with Z·T for wide data, which form no coefficients of Z on the way.

T comes by column, with every entry written out: each has a column of Z, a linear predictor, and
in `values` a number for each lane. A call serves the lanes from `first` up to `stop`.
"""

from typing import Annotated

import numpy as np
from numba import f8, i8, u4

from formpen.solver.kernels.arguments import Matrices, Matrix, Singles
from formpen.solver.kernels.compiling import kernel, long_loops
from formpen.solver.kernels.passes import Numbers

Whole = Annotated[int, i8]
Indices = Annotated[np.ndarray, u4[::1]]


@kernel
@long_loops
def add_predictors(
    starts: Indices,
    sources: Indices,
    predictors: Indices,
    values: Numbers,
    z: Numbers,
    theta: Numbers,
    eta: Matrices,
    first: Whole,
    stop: Whole,
) -> None:
    """eta (lanes, predictors, rows) += Z·T·θ, from the few coefficients that are not 0."""
    for lane in range(first, stop):
        for j in range(theta.shape[1]):
            if theta[lane, j] != 0.0:
                for k in range(starts[j], starts[j + 1]):
                    amount, own, source = (
                        values[lane, k] * theta[lane, j],
                        predictors[k],
                        sources[k],
                    )
                    for i in range(z.shape[1]):
                        eta[lane, own, i] += amount * z[source, i]


@kernel
def code_products(
    starts: Indices,
    sources: Indices,
    predictors: Indices,
    values: Matrix,
    products: Singles,
    count: Whole,
    scale: Annotated[float, f8],
    gradient: Matrix,
    first: Whole,
    stop: Whole,
) -> None:
    """gradient (lanes, coded) = scale · Tᵀ · products (width, lanes · `count` of predictors)"""
    for lane in range(first, stop):
        k, base = np.uint64(0), np.uint64(lane * count)
        for j in range(gradient.shape[1]):
            total = 0.0
            while k < starts[j + 1]:
                total += values[lane, k] * products[sources[k], base + predictors[k]]
                k += np.uint64(1)
            gradient[lane, j] = total * scale
