"""From one λ to the next: where to start, and for squared error the model at that start."""

from typing import NamedTuple

from formpen.solver.kernels.arguments import Matrices, Matrix, Vector
from formpen.solver.kernels.compiling import inner, kernel
from formpen.solver.kernels.passes import Numbers
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import LanePenalty
from formpen.solver.kernels.quadratic import Quadratic, add_column, dot

# A start is drawn from so many solutions. Where there are fewer, the first λ are NaN.
RECENT = 4
# Extrapolation goes no further than the last step in λ did, give or take this factor.
_AS_FAR = 0.99


class Stretch(NamedTuple):
    """Values of λ through which each lane goes in one call, while its Hessian is in the cache."""

    # The recent λ, then the stops; and for each, the lanes' θ.
    lams: Vector
    thetas: Matrices
    # By stop and lane, once it is reached.
    losses: Matrix
    # By lane: the loss and its gradient at θ = 0, the floor under the loss, and the share of λ.
    loss: Vector
    gradient: Matrix
    floor: Vector
    shares: Vector


@inner
def _extrapolate(
    lams: Pointer, recent: tuple[Pointer, ...], diagonal: Pointer, out: Pointer, size: int
) -> None:
    """A line or a parabola through the last solutions, whichever would have done better."""
    a, b, c, d, wanted = lams[0], lams[1], lams[2], lams[3], lams[4]
    first, second, third, last = recent
    reach = bend = 0.0
    if c > d > wanted >= d * d / c * _AS_FAR:
        reach = (wanted - d) / (d - c)
        if a > b > c:
            # In Newton's form, a parabola is the line plus a multiple of the line's last miss.
            onward, before, turn = (d - c) / (c - b), (c - b) / (b - a), (d - b) / (c - a)
            line = parabola = 0.0
            for j in range(size):
                if last[j] != 0.0:
                    miss = last[j] - third[j] - onward * (third[j] - second[j])
                    curve = third[j] - second[j] - before * (second[j] - first[j])
                    line += diagonal[j] * miss * miss
                    miss -= onward * turn * curve
                    parabola += diagonal[j] * miss * miss
            if parabola < line / 2.0:
                bend = reach * (wanted - c) / (d - b)
    for j in range(size):
        ahead = last[j]
        if ahead != 0.0:
            ahead += reach * (last[j] - third[j])
            if bend != 0.0:
                ahead += bend * (last[j] - third[j] - (d - c) / (c - b) * (third[j] - second[j]))
        # A coefficient is not carried past 0.
        out[j] = ahead if ahead * last[j] > 0.0 else 0.0


@kernel
def extrapolate(
    lams: Vector,
    first: Numbers,
    second: Numbers,
    third: Numbers,
    last: Numbers,
    diagonal: Matrix,
    out: Matrix,
) -> None:
    """Each lane's start at the λ that follows the recent ones."""
    for lane in range(len(out)):
        recent = at(first, lane), at(second, lane), at(third, lane), at(last, lane)
        _extrapolate(at(lams, 0), recent, at(diagonal, lane), at(out, lane), out.shape[1])


@inner
def enter_stop(
    model: Quadratic, penalty: LanePenalty, stretch: Stretch, lane: int, stop: int, theta: Pointer
) -> float:
    """Sets θ to the start and the model's gradient to that there; returns the loss there."""
    size, pull = model.state_size, at(stretch.gradient, lane)
    lanes, own = len(stretch.loss) * size, at(at(stretch.thetas, stop), lane * size)
    recent = own, at(own, lanes), at(own, 2 * lanes), at(own, 3 * lanes)
    _extrapolate(at(stretch.lams, stop), recent, model.diagonal, theta, size)
    for j in range(size):
        theta[j] = min(max(theta[j], penalty.lower[j]), penalty.upper[j])
        model.gradient[j] = pull[j]
    for j in range(size):
        add_column(model, j, theta[j], model.gradient)
    return stretch.loss[lane] + (dot(theta, pull, size) + dot(theta, model.gradient, size)) / 2.0
