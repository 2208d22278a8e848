"""What a formula asks for: the response, the terms, the penalties and the choice of λ."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from formpen import limits
from formpen.coding.codings import CODINGS, read_coding
from formpen.coding.statistics import TINY
from formpen.errors import FormulaError, Span
from formpen.families import FAMILIES, Family
from formpen.families.cox import Cox
from formpen.formula.rules import (
    Criterion,
    CrossValidation,
    Reml,
    Rule,
    read_relax,
    read_rule,
    splitting_columns,
)
from formpen.formula.survival import SURV, USAGE, read_surv
from formpen.penalties.constraints import CONSTRAINTS, read_constraint
from formpen.penalties.kinds import PENALTIES, Auto, Penalty, Ridge
from formpen.syntax import options, terms, tree
from formpen.syntax.arithmetic import FUNCTIONS, as_variable, columns_in, unknown_function
from formpen.text.phrases import listing, nearest

SHARED_OPTIONS = {
    "λ": read_rule,
    "relax": read_relax,
    "objective": options.word("sum", "mean"),
    "grid": options.integer(2, limits.GRID),
    "min_ratio": options.number("a number between 0 and 1", lambda value: TINY < value < 1),
}
COMMON_OPTIONS = {
    "weight": options.number(
        "0 or a number from 1e-100 to 1e100",
        lambda value: value == 0 or 1 / options.LARGEST <= value <= options.LARGEST,
    ),
    "adaptive": options.flag,
}


class Specification:
    def __init__(
        self,
        response: tree.Node | None,
        right_side: tree.Node,
        penalty: tree.Node | None,
        family: str | None = None,
    ) -> None:
        self.right_side = right_side
        self.family, self.response = family, response
        self.family_settings: dict[str, Any] = {}
        if family is not None and (not isinstance(family, str) or family not in FAMILIES):
            hint = f"{nearest(str(family), list(FAMILIES))} The families are {listing(FAMILIES)}."
            raise FormulaError(f"there is no family {family!r:.60}.", hint=hint.strip())
        if isinstance(response, tree.Call) and response.name not in FUNCTIONS:
            self._read_family(response)
        if self.family == Cox.name and "time" not in self.family_settings:
            raise FormulaError(
                "a cox model needs times.", response.span if response else None, USAGE
            )
        if self.response is not None and not isinstance(self.response, tree.Param):
            self.response = as_variable(self.response)
        shared: dict[str, Any] = {}
        calls = _penalty_calls(penalty)
        self.penalties = [_read_penalty(call, shared) for call in calls if call.name in PENALTIES]
        self.auto = _auto(self.penalties)
        self.constraints = [read_constraint(call) for call in calls if call.name in CONSTRAINTS]
        self.rule: Rule = shared.get("λ", CrossValidation())
        if isinstance(self.rule, Reml):
            _require_plain_ridges(self.penalties)
        self.relax: tuple[float, ...] = shared.get("relax", ())
        if self.relax:
            _require_relaxable(self.penalties, self.rule)
        self.objective: str = str(shared.get("objective", "sum"))
        self.grid: int = shared.get("grid", 100)
        self.min_ratio: float | None = shared.get("min_ratio")

    def _read_family(self, call: tree.Call) -> None:
        if call.name not in (known := [*FAMILIES, SURV]):
            raise unknown_function(call, known)
        if self.family not in (None, Cox.name if call.name == SURV else call.name):
            problem = f"the formula says {call.name}, but family={self.family!r}."
            raise FormulaError(problem, call.name_span)
        if call.name == SURV:
            self.family, (self.response, self.family_settings) = Cox.name, read_surv(call)
            return
        if call.name == Cox.name:
            raise FormulaError("a cox model is written with Surv().", call.span, USAGE)
        if len(call.arguments) != 1:
            raise FormulaError(f"{call.name}() takes one response.", call.span)
        self.family, self.response = call.name, call.arguments[0]
        self.family_settings = options.read_options(call, FAMILIES[call.name].readers)
        if {"trials", "event"} <= set(self.family_settings):
            raise FormulaError(
                "with trials=, the response counts the events; drop event=.", call.span
            )

    def stated_family(self) -> Family | None:
        return FAMILIES[self.family](self.family_settings) if self.family else None

    def expand(self, available: Sequence[str], reserved: Iterable[str] = ()) -> terms.Expansion:
        """The terms; wildcards leave out `reserved` and the columns that have another role."""
        options.check_ranges(self._calls)
        taken = {*reserved, *(name.name for name in self.other_columns)}
        expansion = terms.expand(self.right_side, CODINGS, [n for n in available if n not in taken])
        if self.family == Cox.name:
            expansion.intercept = True  # As in R: the baseline holds one, whatever is written.
        elif expansion.strata and self.response and not isinstance(self.response, tree.Param):
            raise FormulaError("strata() is for survival models.", expansion.strata[0].span, USAGE)
        levels: dict[Span | None, int] = {}
        for call in self._calls:
            if call.name in CODINGS and not any(isinstance(a, tree.Param) for a in call.arguments):
                settings = tuple(filter(options.numeral, call.arguments))
                coding = read_coding(tree.Call(call.name, settings, call.options, span=call.span))
                if "levels" in coding.settings:
                    levels[call.span] = len(coding.settings["levels"])
        if levels:
            _check_declared_levels(expansion.terms, levels)
        for call in [p.call for p in self.penalties] + [c.call for c in self.constraints]:
            for argument in call.arguments:
                terms.select(argument, CODINGS, [])
        return expansion

    def columns(self, available: Sequence[str]) -> list[str]:
        atoms = (atom for term in self.expand(available).terms for atom in term.atoms)
        names = [*self.other_columns, *(n for atom in atoms for n in columns_in(atom.variable))]
        used = {name.name for name in names}
        return [name for name in available if name in used]

    @property
    def splitting_columns(self) -> list[str]:
        return [column.name for column in splitting_columns(self.rule)]

    @functools.cached_property
    def strata(self) -> list[tree.Node]:
        return self.expand([]).strata if self.family == Cox.name else []

    @functools.cached_property
    def _calls(self) -> list[tree.Call]:
        return [node for node in self.right_side.walk() if isinstance(node, tree.Call)]

    @functools.cached_property
    def other_columns(self) -> list[tree.Name]:
        """Those of the response, the offsets, the strata and the folds."""
        settings = [*self.family_settings.values(), *vars(self.rule).values()]
        added = (call for call in self._calls if call.name in ("offset", "strata"))
        nodes = [self.response, *settings, *added]
        return [name for node in nodes if isinstance(node, tree.Node) for name in columns_in(node)]


def _require_plain_ridges(penalties: Sequence[Penalty]) -> None:
    for penalty in (penalty for penalty in penalties if penalty.penalizes):
        if not isinstance(penalty, Ridge):
            hint = "Write ridge(λ=reml), or choose one λ by cv."
            raise FormulaError(f"λ=reml is not for {penalty.call.name}().", penalty.call.span, hint)
        for option in (option for option in penalty.call.options if option.name != "λ"):
            problem = f"REML gives each term its own λ, so {option.name}= has no meaning."
            raise FormulaError(problem, option.span)


def _require_relaxable(penalties: Sequence[Penalty], rule: Rule) -> None:
    span = next(o.span for p in penalties for o in p.call.options if o.name == "relax")
    if not any(penalty.selects for penalty in penalties):
        hint = "Use one that does, such as lasso or group."
        raise FormulaError(
            "relax= refits what is selected, and no penalty here selects.", span, hint
        )
    if isinstance(rule, Criterion):
        problem = f"a relaxed fit has no degrees of freedom that λ={rule.name} could count."
        raise FormulaError(problem, span, "Use λ=cv; or drop relax=, and call refit().")


def _auto(penalties: Sequence[Penalty]) -> Penalty | None:
    auto = next((penalty for penalty in penalties if isinstance(penalty, Auto)), None)
    for penalty in penalties if auto else ():
        if penalty is not auto and penalty.call.name != "free":
            hint = "Beside it, write only free() and constraints."
            raise FormulaError("auto chooses the penalty.", penalty.call.span, hint)
        for option in penalty.call.options:
            if option.name not in Auto.readers:
                hint = "To set it, edit the formula that auto prints."
                raise FormulaError(f"auto takes no {option.name}=.", option.span, hint)
    return auto


def _check_declared_levels(expanded: Sequence[terms.Term], levels: dict[Span | None, int]) -> None:
    """One list of levels may serve thousands of columns, and each would be matched against it."""
    atoms = (atom for term in expanded for atom in term.atoms)
    counts = {atom.key: levels.get(atom.coding.span, 0) for atom in atoms if atom.coding}
    if (total := sum(counts.values())) > limits.COLUMNS:
        raise FormulaError(
            f"levels= declares {total:,} levels in all, and the limit is {limits.COLUMNS:,}.",
            max(levels, key=levels.__getitem__),
        )


def _penalty_calls(node: tree.Node | None) -> list[tree.Call]:
    if node is None:
        return []
    is_sum = isinstance(node, tree.Operation) and set(node.operators) == {"+"}
    calls = []
    for part in node.children() if is_sum else [node]:
        call = tree.Call(part.name, span=part.span) if isinstance(part, tree.Name) else part
        if not isinstance(call, tree.Call):
            hint = "Penalties are added up, as in free(a) + lasso(λ=cv, weight=2)."
            raise FormulaError(f"{str(part)[:60]!r} is not a penalty.", part.span, hint)
        if call.name not in (known := [*PENALTIES, *CONSTRAINTS]):
            hint = f"{nearest(call.name, known)} The penalties are {listing(known, 20)}."
            if isinstance(part, tree.Name):
                hint += (
                    f"\nFor an effect of each {part}, as in fixest, write + dummy({part}) "
                    "before the bar."
                )
            raise FormulaError(
                f"there is no penalty {call.name[:60]!r}.", call.name_span, hint.strip()
            )
        calls.append(call)
    unnamed = [call for call in calls if not call.arguments and call.name in PENALTIES]
    if len(unnamed) > 1:
        raise FormulaError(
            f"{unnamed[0].name}() and {unnamed[1].name}() both take the other terms.",
            unnamed[1].span,
            "Name the terms of one; for lasso and ridge together, write enet(α=0.5).",
        )
    return calls


def _refuse_foreign_options(call: tree.Call) -> None:
    """scikit-learn's alpha is λ here and its l1_ratio is α; glmnet's alpha is α."""
    has_alpha = "α" in PENALTIES[call.name].readers
    for option in call.options:
        value = str(option.value)[:20]
        if option.name == "α" and not has_alpha:
            hint = (
                f"For the penalty's strength, write {call.name}(λ={value}); "
                "for a mix of lasso and ridge, enet(α=0.5)."
            )
        elif option.name == "l1_ratio":
            name = call.name if has_alpha else "enet"
            hint = f"The lasso's share is α, or alpha: {name}(α={value}). The strength is λ=."
        else:
            continue
        raise FormulaError(f"{call.name}() has no option {option.name!r}.", option.span, hint)


def _read_penalty(call: tree.Call, shared: dict[str, Any]) -> Penalty:
    kind = PENALTIES[call.name]
    for argument in call.arguments:
        if options.numeral(argument):
            hint = f"Write {call.name}(λ={argument}), or {call.name}(lambda={argument})."
            raise FormulaError(f"{call.name}() takes terms; λ goes by name.", argument.span, hint)
    _refuse_foreign_options(call)
    settings = options.read_options(call, {**SHARED_OPTIONS, **kind.readers, **COMMON_OPTIONS})
    for option in call.options:
        if option.name in shared:
            problem = f"{option.name}= is written twice; the penalties share it."
            raise FormulaError(
                problem, option.span, "Write it once, and scale a penalty by weight=."
            )
        if option.name in SHARED_OPTIONS and option.name in settings:
            shared[option.name] = settings.pop(option.name)
    return kind(call, settings)
