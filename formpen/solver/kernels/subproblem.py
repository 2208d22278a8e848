"""Minimizes a quadratic model plus the penalty: sweeps find the active set, Newton steps finish."""

from typing import Any

import numpy as np

from formpen.solver.kernels.active_set import (
    ActiveSet,
    cholesky,
    conjugate_gradients,
    find_active_set,
)
from formpen.solver.kernels.arguments import (
    HessianFactor,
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
from formpen.solver.kernels.kept_factor import KeptFactor, solve_by_kept, suits
from formpen.solver.kernels.line_search import search_line
from formpen.solver.kernels.pointers import at
from formpen.solver.kernels.proximal import evaluate, lane_penalty, prox
from formpen.solver.kernels.quadratic import SUM_ROUNDING, Quadratic, clear, dot
from formpen.solver.kernels.stretch import RECENT, Stretch, enter_stop
from formpen.solver.kernels.sweep import sweep
from formpen.solver.kernels.working_set import build_factor, choose_groups

FLOAT_ROWS, INTEGER_ROWS = 19, 8
# A guard only: a round is a sweep and some Newton steps, and a few are the rule.
_MOST_ROUNDS = 300
# Multiplications after which a call returns unfinished, so that Ctrl-C is heard.
_WORK = 2e9
# Up to this size, factoring the active set's Hessian is as quick as iterating.
_DIRECT_SIZE = 48
# Conjugate gradients get this many iterations and one for every two members, which is about what
# factoring costs. Where there is no room to factor they get the second number.
_SPARE_ITERATIONS, _MOST_ITERATIONS = 20, 2000
# A kept factor serves all later steps, so on wide data the steps share one allowance: what making
# it costs, which is about an iteration for so many members.
_MEMBERS_PER_ITERATION = 12.0
# In a stretch, about so many stops share that cost.
_STOPS_PER_FACTOR = 10
# On wide data a concave fit passes many active sets on its way, and an exact step on each would be
# wasted. So for this many rounds, a step takes only a few iterations.
_BRIEF_ROUNDS, _BRIEF_ITERATIONS = 60, 12
# What a run of conjugate gradients is charged towards _WORK, in products with the Hessian.
_USUAL_ITERATIONS = 10.0
# A factor in single precision has noise of its own, which these shares of the diagonal cover.
# Cholesky's method stands far more ill-conditioning than conjugate gradients do.
_DIRECT_DAMPING, _ITERATED_DAMPING = 1e-11, 1e-7
# Moves that sweeps skip share the tolerance among the coefficients and this many more, so that
# together they stay well within it in small models too.
_SPARE_SHARES = 10
# The share of the tolerance under which a sweep's gain ends the search. Among correlated columns
# a sweep sees little of the gain until a Newton step has met no kink or bound, and next to none
# where the start was extrapolated exactly.
_SETTLED_SHARE, _UNSETTLED_SHARE = 0.1, 1e-8
# Newton steps in the first round. Each round allows one more, so that if sweeps keep undoing the
# steps' work, they go on from edge to edge for longer.
_FIRST_STEPS = 4
# Steps that still meet kinks in this round show more active coefficients than the rows can carry.
_CROWDED_ROUND = 3
# A damped model ends with this round: more would only undo the damping.
_LAST_DAMPED_ROUND = 2
# A model that promises this many times the whole objective no longer describes the loss.
_INCREDIBLE_GAIN = 1e3
# The search for λ rises by this factor until it has a bracket, within a range that cannot overflow.
_LAMBDA_STRIDE, _LEAST_LAMBDA, _LARGEST_LAMBDA = 1e10, 1e-250, 1e250


def _build_kernels(sources: int) -> tuple[Any, Any]:
    """Each kernel mentions `sources`, so that it is compiled anew when any callee changes."""

    @kernel
    def minimize_models(
        lanes: Positions,
        task: Task,
        weights: Weights,
        stored: Stored,
        factor: HessianFactor,
        scratch: Scratch,
        stretch: Stretch,
        result: Matrix,
        report: Matrix,
    ) -> None:
        """For each of `lanes`, moves `result` from the anchor to the model's minimum.

        `report` gets the fall in the objective, the penalty before and after, the largest
        change in the task's units, and whether the minimum was reached. Given a `stretch`, each
        lane does so at one stop after another, for which the task is written anew.
        """
        floats, integers, states, matrix, _ = scratch
        edges, direct = weights.edges, task.direct
        chosen = integers[0, : len(edges) - 1]
        stops = len(stretch.losses)
        for visit in range(len(lanes) * max(stops, 1)):
            lane, stop, loss = lanes[visit // max(stops, 1)], visit % max(stops, 1), 0.0
            if stops:
                if not report[4, lane]:
                    continue
                task.lam[lane] = stretch.lams[RECENT + stop] * stretch.shares[lane]
            penalty = lane_penalty(
                task.lam[lane], task.lam[0], weights, lane, at(integers, 3), floats[14:17]
            )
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
            if stops:
                loss = enter_stop(model, penalty, stretch, lane, stop, theta)
                task.loss[lane] = max(loss, 0.0) + stretch.floor[lane]
            groups = chosen[: choose_groups(model, penalty, theta, chosen)]
            if model.factored:
                build_factor(model, penalty, groups, factor, lane, state)
            clear(state, model.state_size)
            before = evaluate(penalty, groups, theta, at(floats, 0))
            concave = False
            for group in groups:
                caution[group] = 1.0
                concave |= penalty.taper[group] > 0.0
            objective, damping = task.loss[lane] + before, task.damping[lane]
            enough = task.tolerance[lane] * objective
            active = ActiveSet(
                at(integers, 1),
                at(integers, 4),
                at(integers, 2),
                at(floats, 5),
                at(floats, 6),
                at(floats, 7),
                at(floats, 8),
                at(floats, 9),
                at(floats, 10),
                (at(floats, 0), at(floats, 1), at(floats, 2), at(floats, 3), at(floats, 4)),
                at(floats, 11),
                at(floats, 12),
                at(states, 1),
                at(states, 2),
                at(matrix, 0),
                SUM_ROUNDING * objective,
                task.singular,
                damping + model.factored * (_DIRECT_DAMPING if direct else _ITERATED_DAMPING),
                concave,
            )
            if model.factored:
                kept = KeptFactor(
                    factor.kept.members.shape[1],
                    at(factor.kept.sizes, lane),
                    at(factor.kept.members, lane),
                    at(factor.kept.stiffness, lane),
                    at(factor.kept.triangles, lane),
                    at(factor.kept.blocks, lane),
                    at(integers, 5),
                )
            else:
                # It lasts for the lane's stretch, unless `cholesky` takes its place in the scratch.
                kept = KeptFactor(
                    result.shape[1],
                    at(integers, 6),
                    at(integers, 7),
                    at(floats, 18),
                    active.matrix,
                    active.state,
                    at(integers, 5),
                )
                kept.size[0] *= stop > 0
            lasts = model.factored or (stops > 0 and not len(stored.position))
            may_keep, spent = lasts and not (direct or concave), 0
            negligible = 0.0 if direct else enough / (_SPARE_SHARES + result.shape[1])
            total, reached, inside, factors = 0.0, False, False, direct
            work, crowded, roams = 0.0, False, concave and model.factored and not direct
            for attempt in range(_MOST_ROUNDS):
                # Once as many coefficients are active as the rows can tell apart, each newcomer
                # costs a step to remove. So a first sweep lets in none, and a second the best.
                # With more candidates than rows, most may be there only through the start's error.
                waits = attempt == 0 and model.factored and len(groups) > model.state_size
                hurdle, gain = np.inf if crowded or waits else 0.0, 0.0
                for _ in range(1 + (crowded and inside)):
                    fall, gain, best = sweep(
                        model,
                        penalty,
                        groups,
                        theta,
                        state,
                        active.vectors,
                        caution,
                        negligible,
                        hurdle,
                    )
                    total, hurdle = total + fall, best / 2.0
                share = _SETTLED_SHARE if inside else _UNSETTLED_SHARE
                reached = gain <= share * enough and not direct
                if reached:
                    break
                for _ in range(_FIRST_STEPS + attempt):
                    size = find_active_set(model, penalty, groups, active, theta, state)
                    fits = size * size <= len(matrix)
                    keeps = may_keep and fits and (model.factored or size > _DIRECT_SIZE)
                    keeps = keeps and suits(model, kept, active, size)
                    is_at_hand = size <= _DIRECT_SIZE or (keeps and kept.size[0] > 0)
                    if not (fits and (factors or is_at_hand)):
                        most = _SPARE_ITERATIONS + size // 2 if fits else _MOST_ITERATIONS
                        if keeps:
                            cost = size * (1.0 + size / model.state_size) / _MEMBERS_PER_ITERATION
                            most = int(cost / max(min(stops, _STOPS_PER_FACTOR), 1)) - spent
                        is_brief = roams and attempt < _BRIEF_ROUNDS
                        most = _BRIEF_ITERATIONS if is_brief else most
                        solved = conjugate_gradients(model, active, size, enough, most, direct)
                        spent += solved
                        # Where iterating fails once, it will on the active sets that follow.
                        factors = not (solved > 0 or is_brief)
                    iterated = not (fits and (factors or is_at_hand))
                    if keeps and not iterated:
                        solve_by_kept(model, kept, active, size)
                    elif not iterated:
                        cholesky(model, active, size)
                        kept.size[0] *= model.factored
                    products = _USUAL_ITERATIONS if iterated or keeps else size / 2.0
                    work += size * model.state_size * products
                    fall, inside = search_line(
                        model, penalty, groups, active, size, iterated, theta, state
                    )
                    gain, total = gain + fall, total + fall
                    if inside or work > _WORK:
                        break
                crowded |= attempt >= _CROWDED_ROUND and not inside
                damped_enough = damping > 0.0 and attempt >= _LAST_DAMPED_ROUND
                reached = inside and (gain <= enough or damped_enough)
                if reached or work > _WORK or not total < _INCREDIBLE_GAIN * objective:
                    break
            after, moved = evaluate(penalty, groups, theta, at(floats, 0)), 0.0
            for group in groups:
                for j in range(edges[group], edges[group + 1]):
                    moved = max(moved, abs(theta[j] - task.anchor[lane, j]) * task.units[j])
            report[0, lane], report[1, lane], report[2, lane] = total, before, after
            report[3, lane], report[4, lane] = moved, reached and sources >= 0
            if stops and reached:
                stretch.losses[stop, lane] = loss - total - (after - before)
                for j in range(result.shape[1]):
                    stretch.thetas[RECENT + stop, lane, j] = theta[j]

    @kernel
    def zeroing_lambda(weights: Weights, pull: Vector, scratch: Matrix, order: Positions) -> float:
        """The smallest λ at which the proximal map of `pull` is 0, found by bisection."""
        metric, out, largest = at(scratch, 0), at(scratch, 1), 0.0
        for group in range(len(weights.edges) - 1):
            start, stop = weights.edges[group], weights.edges[group + 1]
            low, high, lam = largest, np.inf, largest
            while sources >= 0 and high > low * (1.0 + SUM_ROUNDING) and low < _LARGEST_LAMBDA:
                for j in range(start, stop):
                    scratch[2, j] = pull[j]
                penalty = lane_penalty(lam, lam, weights, 0, at(order, 0), scratch[3:])
                prox(penalty, group, 1.0, at(scratch, 2), metric, out)
                if dot(at(out, start), at(out, start), stop - start) > 0.0:
                    low = max(lam, _LEAST_LAMBDA)
                else:
                    high = lam
                lam = low * _LAMBDA_STRIDE if high == np.inf else np.sqrt(low) * np.sqrt(high)
            if high < np.inf:
                largest = high
        return largest

    return minimize_models, zeroing_lambda


minimize_models, _zeroing_lambda = _build_kernels(SOURCES)


def zeroing_lambda(weights: Weights, pull: Vector, scratch: Matrix, order: Positions) -> float:
    return _zeroing_lambda(writable(weights), pull, scratch, order)
