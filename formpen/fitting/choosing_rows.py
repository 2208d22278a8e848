"""From a formula and a frame to a sample: choose the rows, then learn from them."""

import functools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from formpen.coding.builder import DesignBuilder
from formpen.coding.classes import GapsAdvice
from formpen.coding.design import DesignSpec
from formpen.coding.offsets import require_link_scale, total_offset
from formpen.coding.response import Response
from formpen.data.amounts import read_amounts
from formpen.data.columns import holds_numbers, label_of_variable, read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError, FormulaError
from formpen.families import Family, Gaussian
from formpen.fitting.assignment import assign, named_terms
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.request import Request
from formpen.formula.formula import Formula
from formpen.formula.rules import splitting_columns
from formpen.formula.specification import Specification
from formpen.penalties.constraints import Constraint
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.terms import Expansion, Term
from formpen.text.phrases import counted, listing

_MOST_NAMED = 40


def observe_fit(formula: Formula, request: Request) -> ModelFrame:
    """A sample that there is something to fit to."""
    if formula.response is None:
        raise FormulaError("the formula has no response.", hint="Write it before the ~: y ~ x.")
    sample = observe(formula.specify(request.family), request)
    if not sample.design_spec.width:
        raise FormulaError("the model has no terms and no intercept.", formula.terms.span)
    return sample


def observe(spec: Specification, request: Request) -> ModelFrame:
    """Chooses the rows first, then learns from them alone."""
    frame, weights, counts = request.frame, request.weights, request.counts
    splitting = [*splitting_columns(spec.rule), *filter(None, [request.clusters])]
    reserved = [*filter(None, request.weight_columns), *request.reserved]
    expansion = spec.expand(frame.names, [*reserved, *(column.name for column in splitting)])
    _check_names(spec, expansion, frame)
    assigned = assign(expansion.terms, spec.penalties)
    response = (
        None if spec.response is None else Response(frame, spec.response, spec.stated_family())
    )
    constrained = [
        (expansion.terms[i], c)
        for c in spec.constraints
        for i in named_terms(expansion.terms, c.call)
    ]
    _order_monotone_factors(constrained, frame)
    builder = DesignBuilder(frame, [term for term, _ in assigned])
    offsets = [(node, read_numbers(frame, node)) for node in expansion.offsets]
    amounts = {
        "weight": read_amounts(frame, weights, "weights"),
        "count": read_amounts(frame, counts, "counts"),
    }

    predictor_gaps = list(builder.missing())
    gaps = [*predictor_gaps, *((node, np.isnan(values)) for node, values in offsets)]
    gaps += [(column, read_labels(frame, column).codes < 0) for column in splitting]
    causes = list(response.gaps()) if response else []
    advice = functools.partial(_gaps_advice, predictor_gaps, [rows for _, rows in causes])
    causes += [(f"{label_of_variable(node)} missing", rows) for node, rows in gaps]
    for name, values in amounts.items():
        if values is not None:
            causes += [(f"{name} missing", np.isnan(values)), (f"{name} 0", values == 0)]
    keep, dropped = _choose_rows(frame, causes + request.excluded, advice)

    row_weights, cases = (v if v is None or keep is None else v[keep] for v in amounts.values())
    family = response.learn(keep, bool(offsets), advice) if response else Gaussian()
    count = len(frame) if keep is None else int(keep.sum())
    y = response.values(family, keep) if response else np.zeros(count)
    trials = None
    if response and response.trials is not None:
        trials = response.trials if keep is None else response.trials[keep]
        row_weights = trials if row_weights is None else row_weights * trials
    _check_family(family, expansion, spec)
    if (offset := total_offset(frame, offsets, keep, family)) is not None:
        require_link_scale(offsets, offset, y, family)
    total = row_weights if cases is None else cases if row_weights is None else row_weights * cases
    penalties = [penalty for _, penalty in assigned]
    penalized = [penalty.penalizes for penalty in penalties]
    variables, terms = builder.learn(keep, cases, total, penalized, expansion.intercept)
    coded = (
        {id(term): coded for (term, _), coded in zip(assigned, terms, strict=True)}
        if constrained
        else {}
    )
    if len(variables) < len(terms):
        # A bare column may turn out to be coded just as another term writes it.
        first = {frozenset(map(str, term.parts)): i for i, term in reversed(list(enumerate(terms)))}
        distinct = sorted(first.values())
        coded = {key: terms[first[frozenset(map(str, term.parts))]] for key, term in coded.items()}
        terms, penalties = [terms[i] for i in distinct], [penalties[i] for i in distinct]
    sample = ModelFrame(
        spec,
        builder.column_values,
        DesignSpec(variables, terms, expansion.intercept, expansion.offsets),
        penalties,
        [(coded[id(term)], constraint) for term, constraint in constrained],
        family,
        None if keep is None else np.flatnonzero(keep),
        y,
        offset,
        row_weights,
        cases,
        trials,
        dropped,
        len(frame) - count,
        se=request.se,
        known_clusters=request.clusters,
    )
    sample.has_sampling_weights = weights is not None and not sample.is_frequency_table()
    return sample


def _order_monotone_factors(constrained: list[tuple[Term, Constraint]], frame: Frame) -> None:
    """A bare factor that must rise or fall is coded by its steps."""
    for term, constraint in constrained:
        atom = term.atoms[0]
        is_bare = len(term.atoms) == 1 and atom.coding is None
        if constraint.on_steps and is_bare and not holds_numbers(frame, atom.variable):
            term.atoms = (replace(atom, coding=tree.Call("bdiff", span=atom.variable.span)),)


def _check_family(family: Family, expansion: Expansion, spec: Specification) -> None:
    if expansion.offsets and not family.offset_sign:
        problem = f"a {family.name} model has no offset: it would move all classes alike."
        raise FormulaError(problem, expansion.offsets[0].span)
    if family.has_thresholds and not expansion.intercept:
        problem = (
            f"the intercepts of an {family.name} model are its cut-points, and cannot be removed."
        )
        raise FormulaError(problem, spec.right_side.span)


def _check_names(spec: Specification, expansion: Expansion, frame: Frame) -> None:
    for term in expansion.removed:
        for atom in term.atoms:
            for name in columns_in(atom.variable):
                if name.name not in frame.names:
                    frame.position(name.name, name.span)
    response = str(spec.response)
    for term in expansion.terms:
        for atom in term.atoms:
            if atom.key == response:
                raise FormulaError(
                    f"{response} is the response, so it cannot be a term.", atom.variable.span
                )


def _gaps_advice(
    gaps: list[tuple[tree.Node, np.ndarray]], response_gaps: list[np.ndarray], wanted: np.ndarray
) -> str:
    """Names the emptiest variables, enough of them to regain most of the wanted rows."""
    complete = ~np.any([np.zeros_like(wanted), *response_gaps], axis=0)
    wanted = wanted & complete
    half, emptiest = wanted.sum() / 2, []
    for node, rows in sorted(gaps, key=lambda gap: np.count_nonzero(gap[1] & wanted)):
        if np.count_nonzero(complete & ~rows & wanted) > half:
            complete &= ~rows
        else:
            emptiest.append(str(node))
    if not emptiest or not half:
        return ""
    named = emptiest[::-1][:_MOST_NAMED]
    more = f" and {len(emptiest) - len(named):,} more" * (len(emptiest) > len(named))
    return (
        f"Remove the emptiest variables with - {' - '.join(named)}{more}, which leaves "
        f"{counted(int(complete.sum()), 'row')}; or keep a factor's missing answers with "
        "dummy(f, missing=level)."
    )


def _choose_rows(
    frame: Frame, causes: Iterable[tuple[str, np.ndarray]], advice: GapsAdvice
) -> tuple[np.ndarray | None, dict[str, int]]:
    """A row that is left out is counted under each of its causes."""
    keep = np.ones(len(frame), bool)
    by_cause: dict[str, np.ndarray] = {}
    for cause, rows in causes:
        if rows.any():
            by_cause[cause] = by_cause[cause] | rows if cause in by_cause else rows
            keep &= ~rows
    dropped = {cause: int(rows.sum()) for cause, rows in by_cause.items()}
    if not len(frame):
        raise DataError("the data has no rows.")
    if not keep.any():
        ranked = sorted(dropped.items(), key=lambda item: -item[1])
        raise DataError(
            f"no rows are left of {len(frame):,}: "
            f"{listing(f'{cause} in {count:,}' for cause, count in ranked)}.",
            hint=advice(np.ones(len(frame), bool)),
        )
    return keep if dropped else None, dropped
