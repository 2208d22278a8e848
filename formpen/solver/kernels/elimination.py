"""Products with the sparse rows that join a large factor's levels to the other coefficients.

Row i has `values[k]` in column `columns[k]` for k in `starts[i]:starts[i + 1]`, in rising order.
"""

from formpen.solver.kernels.arguments import Matrix, Vector
from formpen.solver.kernels.compiling import kernel, long_loops
from formpen.solver.kernels.passes import Places


@kernel
def subtract_outer_products(
    starts: Places, columns: Places, values: Vector, matrix: Matrix
) -> None:
    """matrix -= Σ row · rowᵀ, on and above the diagonal."""
    for i in range(len(starts) - 1):
        for a in range(starts[i], starts[i + 1]):
            line, amount = matrix[columns[a]], values[a]
            for b in range(a, starts[i + 1]):
                line[columns[b]] -= amount * values[b]


@kernel
@long_loops
def quadratic_forms(
    starts: Places, columns: Places, values: Vector, matrix: Matrix, forms: Vector
) -> None:
    """forms += rowᵀ · matrix · row, for a symmetric matrix given on and above its diagonal."""
    for i in range(len(forms)):
        for a in range(starts[i], starts[i + 1]):
            line = matrix[columns[a]]
            total = -line[columns[a]] * values[a] / 2
            for b in range(a, starts[i + 1]):
                total += line[columns[b]] * values[b]
            forms[i] += 2 * values[a] * total
