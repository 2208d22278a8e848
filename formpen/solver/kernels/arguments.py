"""What kernels are handed. The annotations are also their numba types."""

from typing import Annotated, NamedTuple

import numpy as np
from numba import b1, f4, f8, i8, u4

Vector = Annotated[np.ndarray, f8[::1]]
Matrix = Annotated[np.ndarray, f8[:, ::1]]
Matrices = Annotated[np.ndarray, f8[:, :, ::1]]
Singles = Annotated[np.ndarray, f4[:, ::1]]
Positions = Annotated[np.ndarray, i8[::1]]
PositionRows = Annotated[np.ndarray, i8[:, ::1]]


class Task(NamedTuple):
    """The point to step from, and how exactly. All but `units` have an item for each lane."""

    anchor: Matrix
    gradient: Matrix
    loss: Vector
    lam: Vector
    tolerance: Vector
    damping: Vector
    units: Vector
    singular: Annotated[float, f8]
    # Whether the active set's Hessian is factored rather than iterated on.
    direct: Annotated[bool, b1]


class Weights(NamedTuple):
    """The arrays of `PenaltyWeights`."""

    edges: Positions
    columns: Matrices
    groups: Matrices


class Stored(NamedTuple):
    """The Hessian by lane, as `Quadratic` describes it. A factored model uses it as scratch."""

    begin: PositionRows
    length: PositionRows
    position: Annotated[np.ndarray, u4[::1]]
    value: Vector
    diagonal: Matrix


class KeptFactors(NamedTuple):
    """By lane, the Cholesky factor of the last active set; see `kept_factor`."""

    sizes: Positions
    # The coefficients, in the order of their coming, and what the penalty added to their diagonal.
    members: PositionRows
    stiffness: Matrix
    # The factor's rows, end to end.
    triangles: Matrix
    # Scratch for some columns of F.
    blocks: Matrix


class HessianFactor(NamedTuple):
    """What F = rootᵀ·Z·T is built from; empty where H is stored."""

    # Zᵀ, then T by column with values for each lane, then each lane's roots.
    z: Singles
    starts: Positions
    rows: Positions
    values: Matrix
    roots: Annotated[np.ndarray, f8[:, :, :, ::1]]
    # For a partial likelihood, the arguments of `less_running_means`; otherwise empty.
    sequence: Positions
    shares: Matrix
    scales: Matrix
    kept: KeptFactors


class Scratch(NamedTuple):
    """One thread's room to work in."""

    floats: Matrix
    integers: PositionRows
    states: Matrix
    matrix: Vector
    factor: Singles


def writable[Arguments: NamedTuple](arguments: Arguments) -> Arguments:
    """With copies of any read-only arrays, since numba converts no member of a named tuple."""
    return arguments._make(
        item.copy() if isinstance(item, np.ndarray) and not item.flags.writeable else item
        for item in arguments
    )
