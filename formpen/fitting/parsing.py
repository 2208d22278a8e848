"""Parse: the formula against the data's columns, as terms with their penalties and constraints."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from formpen.coding.codings import CODINGS
from formpen.coding.identifiers import row_labels
from formpen.data.columns import columns_of, holds_numbers
from formpen.data.frame import Frame, name_around
from formpen.errors import FormulaError
from formpen.fitting.assignment import assign, named_terms
from formpen.fitting.request import Request
from formpen.fitting.smooth_terms import as_monotone, completed, require_direction
from formpen.formula.formula import Formula
from formpen.formula.rules import splitting_columns
from formpen.formula.specification import Specification
from formpen.penalties.constraints import Constraint
from formpen.penalties.kinds import OWN_RIDGE, Penalty
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.terms import Expansion, Term, select


class Parsed(NamedTuple):
    formula: Formula
    request: Request
    spec: Specification
    expansion: Expansion
    # One for each of the expansion's terms.
    penalties: list[Penalty]
    # Each with the position of its term.
    constraints: list[tuple[int, Constraint]]
    # The columns of clusters, times, folds or validation rows.
    splitting: list[tree.Name]
    # The columns that `.` passed over, and what each seems to be.
    left_out: dict[str, str]


def parse_terms(formula: Formula, request: Request, needs_response: bool = True) -> Parsed:
    with request.frame.reading():
        return _parse_terms(formula, request, needs_response)


def _parse_terms(formula: Formula, request: Request, needs_response: bool) -> Parsed:
    if needs_response and formula.response is None:
        raise FormulaError("the formula has no response.", hint="Write it before the ~: y ~ x.")
    spec, frame = formula.specify(request.family), request.frame
    if not frame.is_local and (stated := spec.stated_family()) and stated.is_survival:
        raise FormulaError(
            "a Cox model compares each event with all the rows at risk, which is no sum over "
            "partitions, so it cannot run on a Dask frame.",
            hint="If the rows fit in memory, pass data.compute(); or else a sample of them.",
        )
    requested = filter(None, [request.clusters, request.stated_clusters, request.time])
    splitting = [*splitting_columns(spec.rule), *requested]
    reserved = [*filter(None, request.weight_columns), *request.reserved]
    reserved += [column.name for column in splitting]
    expansion = spec.expand(frame.names, reserved)
    if left_out := row_labels(frame, _taken_by_dot_alone(spec, expansion)):
        expansion = spec.expand(frame.names, [*reserved, *left_out])
    variables = (atom.variable for term in expansion.terms for atom in term.atoms)
    frame.learn_types(columns_of(frame, itertools.chain(variables, filter(None, [spec.response]))))
    expansion = replace(expansion, terms=completed(expansion.terms, frame))
    _check_names(spec, expansion, frame)
    assigned = _with_penalties(expansion.terms, spec)
    terms, penalties = [term for term, _ in assigned], [penalty for _, penalty in assigned]
    constraints = []
    for constraint in spec.constraints:
        for position, term in named_terms(terms, constraint.call).items():
            terms[position] = term
            constraints.append((position, constraint))
    for position in (i for i, constraint in constraints if constraint.on_steps):
        terms[position] = as_monotone(_by_steps(terms[position], frame))
    require_direction(terms, {i for i, constraint in constraints if constraint.on_steps})
    expansion = replace(expansion, terms=terms)
    return Parsed(formula, request, spec, expansion, penalties, constraints, splitting, left_out)


def _with_penalties(terms: list[Term], spec: Specification) -> list[tuple[Term, Penalty]]:
    """Random effects always have their own, and so do smooths where none is written."""
    assigned = assign([term for term in terms if not term.is_random], spec.penalties)
    for position, (term, _) in enumerate(() if spec.penalties else assigned):
        if any(atom.coding and CODINGS[atom.coding.name].has_own_lambda for atom in term.atoms):
            assigned[position] = (term, OWN_RIDGE)
    for position, term in enumerate(terms):
        if term.is_random:
            assigned.insert(position, (term, OWN_RIDGE))
    return assigned


def _taken_by_dot_alone(spec: Specification, expansion: Expansion) -> list[str]:
    """The columns that neither a term nor a penalty or constraint names."""
    atoms = [atom for term in expansion.terms for atom in term.atoms]
    calls = [*(p.call for p in spec.penalties), *(c.call for c in spec.constraints)]
    named = {atom.key for atom in atoms if not atom.from_wildcard}
    for argument in (argument for call in calls for argument in call.arguments):
        named |= {atom.key for term in select(argument, CODINGS, []) for atom in term.atoms}
    dotted = {atom.key: atom.variable for atom in atoms if atom.key not in named}
    return [node.name for node in dotted.values() if isinstance(node, tree.Name)]


def _by_steps(term: Term, frame: Frame) -> Term:
    """A bare factor that must rise or fall is coded by its steps."""
    atom = term.atoms[0]
    if len(term.atoms) > 1 or atom.coding or holds_numbers(frame, atom.variable):
        return term
    return Term((replace(atom, coding=tree.Call("bdiff", span=atom.variable.span)),), term.block)


def _check_names(spec: Specification, expansion: Expansion, frame: Frame) -> None:
    hyphenated = [name for name in frame.names if "-" in name] if expansion.removed else []
    for term in expansion.removed:
        for atom in term.atoms:
            for name in columns_in(atom.variable):
                if name.name not in frame.names:
                    frame.position(name.name, name.span)
                elif whole := name_around(name.span, hyphenated):
                    raise FormulaError(
                        f"{whole} is a column, but here it is read as removing {name}.",
                        name.span,
                        f"Write {tree.quote(whole, '`')} for the column, or space the minus.",
                    )
    response = str(spec.response)
    for term in expansion.terms:
        for atom in term.atoms:
            if atom.key == response:
                raise FormulaError(
                    f"{response} is the response, so it cannot be a term.", atom.variable.span
                )
