"""What a fit has to say about itself, in words."""

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block
from formpen.families.base import are_whole
from formpen.families.negbin import NegativeBinomial
from formpen.fitting.final_fit import Solution
from formpen.fitting.setup import Setup
from formpen.model.model import Inference
from formpen.penalties.kinds import OWN_RIDGE
from formpen.solver.shard import Shard
from formpen.text.phrases import listing

INDEPENDENT_ROWS = "The standard errors take the rows as independent"
OPTIMISTIC = (
    "The same data selected these terms, so the p-values are optimistic and the standard errors "
    "too small."
)
# A term shares the blame for separation unless another runs away this many times as fast.
_OUTRUN = 5
# As many as fill three lines.
_MOST_LEFT_OUT = 8


def convergence_note(solution: Solution) -> str:
    if not solution.separated:
        where = "in some folds or at some λ" if solution.converged else "in the final fit"
        return f"The solver did not converge {where}, so the results may be inexact."
    setup, moved = solution.setup, solution.runaway
    least = moved[1:].max(initial=0) / _OUTRUN
    strong = [t.label for t in setup.design_spec.terms if moved[t.columns].max(initial=0) > least]
    is_log = setup.family.link_name == "log"
    what = "picks out rows that are all 0" if is_log else "separates the classes"
    if setup.family.is_survival:
        what = "picks out rows that have no events, or have theirs first"
    return (
        f"Separation: {listing(strong) or 'the intercept'} {what}, so some estimates are infinite "
        "in truth and their standard errors mean nothing. A penalty on those terms, such as "
        "ridge(λ=cv), makes them finite."
    )


def left_out_notes(columns: dict[str, str]) -> list[str]:
    named = listing((f"{name} ({kind})" for name, kind in columns.items()), _MOST_LEFT_OUT)
    return [f"Left out of '.': {named}. To use a column, name it."] if columns else []


def design_notes(setup: Setup) -> list[str]:
    design, design_spec = setup.design, setup.design_spec
    layout, absorbed = design_spec.layout, design_spec.absorbed
    flat = {
        i
        for i, number in enumerate(layout.numerics)
        if not (number.is_smooth or design.statistics.variance[0, layout.starts[i,]])
    }
    constant = [
        part.variable.label
        for term in (design_spec.terms if flat else ())
        for part in term.parts
        if part.index in flat
        and (
            part.centred or part.scaled or part in absorbed or not layout.numerics[part.index].shift
        )
    ]
    if design_spec.intercept:
        constant += [f.label for f in layout.factors if np.count_nonzero(f.rows) == 1]
    notes = left_out_notes(setup.model_frame.left_out)
    if constant:
        notes.append(f"Constant, so without effect: {listing(dict.fromkeys(constant))}.")
    if setup.spread and not (setup.spread.mean or setup.spread.deviation):
        notes.append("The response is constant, so the model is its intercept alone.")
    if isinstance(family := setup.family, NegativeBinomial) and family.estimates_shape:
        notes += _shape_notes(family, setup)
    if centred := [term.label for term, _ in setup.identification.sum_to_zero]:
        notes.append(f"With no reference, the level effects sum to zero: {listing(centred)}.")
    return notes


def _shape_notes(family: NegativeBinomial, setup: Setup) -> list[str]:
    notes = []
    if np.isinf(family.shape):
        notes.append("The counts vary no more than a Poisson's, so θ is ∞: the Poisson limit.")
    if setup.problem.shards.total(_has_fractions):
        notes.append(
            "θ is estimated as for counts, but the response has fractions. "
            "For rates, fit the counts with offset(log(exposure))."
        )
    return notes


def _has_fractions(shard: Shard) -> bool:
    return not are_whole(shard.y)


def estimation_notes(
    solution: Solution,
    inference: Inference | None,
    need_rows: set[int],
    cells: dict[Block, np.ndarray],
) -> list[str]:
    """On what the rows could not estimate, and on the kind of standard errors."""
    setup, design, design_spec = solution.setup, solution.setup.design, solution.setup.design_spec
    layout, notes = design_spec.layout, []
    bare = {i for i in need_rows if not layout.variables[i].rows.all()}  # type: ignore[union-attr]
    empty = [
        name
        for i in sorted(bare)
        for name in unseen.cell_names(layout, (i,), np.argwhere(layout.variables[i].rows == 0))  # type: ignore[union-attr]
    ]
    for factors, weights in cells.items():
        empty += unseen.cell_names(layout, factors, np.argwhere(unseen.empty_cells(weights)))
    if empty:
        notes.append(f"No rows, so not estimated: {listing(empty)}.")
    aliased = []
    for term, column in design_spec.terms_of(setup.identification.aliased):
        factors = tuple(i for i in term.own_block if i >= len(layout.numerics))
        is_constant = (
            term.is_number and not design.statistics.variance[0, layout.starts[term.own_block]]
        )
        if not (is_constant or factors in cells or bare & set(factors)):
            aliased.append(design.columns[column])
    if aliased:
        notes.append(f"Aliased with earlier columns, so dropped: {listing(aliased)}.")
    if aliased and inference and inference.residual_df > 0:
        is_open = np.isnan(inference.std_errors).any(axis=0)
        effects = (e for e in design.units.effects if is_open[e.start : e.stop].any())
        if names := listing(effect.label for effect in effects):
            notes.append(f"The rows cannot tell these apart, so some have no test: {names}.")
    if not solution.lam and not inference:
        notes.append(
            "A constraint binds, so there are no standard errors: the usual ones would be wrong."
        )
    return notes


def objective(setup: Setup, lam: float | None) -> str:
    spec, family = setup.model_frame.spec, setup.family
    constraints = ", ".join(str(constraint.call) for constraint in spec.constraints)
    condition = f" subject to {constraints}" * bool(constraints)
    if not lam:
        return family.loss_name + condition
    loss, squares = family.loss_name, "Σθ²"
    if spec.objective == "mean":
        loss, squares = f"{loss}/(2Σw)" if family.quadratic else f"{loss}/Σw", "Σθ²/2"
    used = [
        p.with_alpha(setup.alpha)
        for p in dict.fromkeys(setup.model_frame.penalties)
        if p.penalizes and p is not OWN_RIDGE
    ]
    pieces = [
        f"{p.weight:g} " * (p.weight != 1)
        + p.formula(squares, setup.response_scale)
        + ", with a norm for each curve" * bool(setup.groups.curves and "|θ|" in p.formula("", 1))
        + " over the sizes of a first ridge fit" * p.settings.get("adaptive", False)
        for p in used
    ]
    return (
        f"{loss} + λ {pieces[0] if len(pieces) == 1 else '(' + ' + '.join(pieces) + ')'}{condition}"
    )
