"""Minimizes a quadratic model plus the penalty: sweeps find the face, Newton steps finish."""

from typing import Any

import numpy as np

from formpen.solver.kernels.active_set import FreeSet, cholesky, conjugate_gradients, find_face
from formpen.solver.kernels.arguments import (
    Factor,
    Matrix,
    Positions,
    Scratch,
    Stored,
    Task,
    Vector,
    Weights,
    writable,
)
from formpen.solver.kernels.compiling import SOURCES, kernel
from formpen.solver.kernels.line_search import search_line
from formpen.solver.kernels.pointers import at
from formpen.solver.kernels.proximal import evaluate, lane_penalty, prox
from formpen.solver.kernels.quadratic import Quadratic, clear, dot
from formpen.solver.kernels.sweep import sweep
from formpen.solver.kernels.working_set import build_factor, choose_groups

FLOAT_ROWS, INTEGER_ROWS = 18, 5
_ROUNDS = 300
# Multiplications after which a call returns unfinished, so that Ctrl-C is heard.
_WORK = 2e9
# Up to this size, factoring a face is as quick as iterating.
_DIRECT_SIZE = 48


def _build_kernels(sources: int) -> tuple[Any, Any]:
    """Each kernel mentions `sources`, so that it is compiled anew when any callee changes."""

    @kernel
    def minimize_models(
        lanes: Positions,
        task: Task,
        weights: Weights,
        stored: Stored,
        factor: Factor,
        scratch: Scratch,
        result: Matrix,
        report: Matrix,
    ) -> None:
        """For each of `lanes`, moves `result` from the anchor to the model's minimum.

        `report` gets the fall in the objective, the penalty before and after, the largest
        change in the task's units, and whether the minimum was reached.
        """
        floats, integers, states, matrix, _ = scratch
        edges, direct = weights.edges, task.direct
        chosen = integers[0, : len(edges) - 1]
        for lane in lanes:
            penalty = lane_penalty(task.lam[lane], weights, lane, at(integers, 3), floats[14:17])
            model = Quadratic(
                len(factor.z) > 0,
                states.shape[1],
                at(stored.begin, lane),
                at(stored.length, lane),
                at(stored.position, 0),
                at(stored.value, 0),
                at(scratch.factor, 0),
                at(floats, 13),
                at(stored.diagonal, lane),
                at(task.gradient, lane),
            )
            theta, state, caution = at(result, lane), at(states, 0), at(floats, 17)
            groups = chosen[: choose_groups(model, penalty, theta, chosen)]
            if model.factored:
                build_factor(model, penalty, groups, factor, lane, state)
            clear(state, model.state_size)
            before = evaluate(penalty, groups, theta, at(floats, 0))
            for group in groups:
                caution[group] = 1.0
            objective, damping = task.loss[lane] + before, task.damping[lane]
            enough = task.tolerance[lane] * objective
            face = FreeSet(
                at(integers, 1),
                at(integers, 4),
                at(integers, 2),
                at(floats, 5),
                at(floats, 6),
                at(floats, 7),
                at(floats, 8),
                at(floats, 9),
                at(floats, 10),
                floats,
                at(floats, 11),
                at(floats, 12),
                at(states, 1),
                at(states, 2),
                at(matrix, 0),
                1e-14 * objective,
                task.singular,
                damping + model.factored * (1e-11 if direct else 1e-7),
            )
            negligible = 0.0 if direct else enough / (10 + result.shape[1])
            total, reached, inside, factors = 0.0, False, False, direct
            work, crowded = 0.0, False
            for attempt in range(_ROUNDS):
                # Once the face has as many members as the rows can tell apart, each newcomer
                # costs a step to remove. So a first sweep lets in none, and a second the best.
                hurdle, gain = np.inf if crowded else 0.0, 0.0
                for _ in range(1 + (crowded and inside)):
                    fall, gain, best = sweep(
                        model, penalty, groups, theta, state, floats, caution, negligible, hurdle
                    )
                    total, hurdle = total + fall, best / 2.0
                # Among correlated columns a sweep sees little of the gain, until a step has ended
                # inside the face. It sees next to none where the start was extrapolated exactly.
                reached = gain <= (0.1 if inside else 1e-8) * enough and not direct
                if reached:
                    break
                # If sweeps keep undoing the steps' work, go on from edge to edge for longer.
                for _ in range(4 + attempt):
                    size = find_face(model, penalty, groups, face, theta, state)
                    fits = size * size <= len(matrix)
                    if not (fits and (factors or size <= _DIRECT_SIZE)):
                        most = 20 + size // 2 if fits else 2000
                        # Where iterating fails once, it will on the faces that follow.
                        factors = not conjugate_gradients(model, face, size, enough, most, direct)
                    iterated = not (fits and (factors or size <= _DIRECT_SIZE))
                    if not iterated:
                        cholesky(model, face, size)
                    work += size * model.state_size * (10.0 if iterated else size / 2.0)
                    fall, inside = search_line(
                        model, penalty, groups, face, size, iterated, theta, state
                    )
                    gain, total = gain + fall, total + fall
                    if inside or work > _WORK:
                        break
                crowded |= attempt >= 3 and not inside
                # More rounds would only undo the damping.
                reached = inside and (gain <= enough or (damping > 0.0 and attempt >= 2))
                # A model that promises far more than the whole loss no longer describes it.
                if reached or work > _WORK or not total < 1e3 * objective:
                    break
            after, moved = evaluate(penalty, groups, theta, at(floats, 0)), 0.0
            for group in groups:
                for j in range(edges[group], edges[group + 1]):
                    moved = max(moved, abs(theta[j] - task.anchor[lane, j]) * task.units[j])
            report[0, lane], report[1, lane], report[2, lane] = total, before, after
            report[3, lane], report[4, lane] = moved, reached and sources >= 0

    @kernel
    def zeroing_lambda(weights: Weights, pull: Vector, scratch: Matrix, order: Positions) -> float:
        """The smallest λ at which the proximal map of `pull` is 0, found by bisection."""
        metric, out, largest = at(scratch, 0), at(scratch, 1), 0.0
        for group in range(len(weights.edges) - 1):
            start, stop = weights.edges[group], weights.edges[group + 1]
            low, high, lam = largest, np.inf, largest
            while sources >= 0 and high > low * (1.0 + 1e-14) and low < 1e250:
                for j in range(start, stop):
                    scratch[2, j] = pull[j]
                penalty = lane_penalty(lam, weights, 0, at(order, 0), scratch[3:])
                prox(penalty, group, at(scratch, 2), metric, out)
                if dot(at(out, start), at(out, start), stop - start) > 0.0:
                    low = max(lam, 1e-250)
                else:
                    high = lam
                lam = low * 1e10 if high == np.inf else np.sqrt(low) * np.sqrt(high)
            if high < np.inf:
                largest = high
        return largest

    return minimize_models, zeroing_lambda


minimize_models, _zeroing_lambda = _build_kernels(SOURCES)


def zeroing_lambda(weights: Weights, pull: Vector, scratch: Matrix, order: Positions) -> float:
    return _zeroing_lambda(writable(weights), pull, scratch, order)
