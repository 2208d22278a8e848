"""The ways to choose λ, as written after λ=."""

from dataclasses import dataclass

from formpen import limits
from formpen.errors import FormulaError
from formpen.families.metrics import METRICS
from formpen.syntax import options, tree

# The square of a larger λ would overflow.
LARGEST_LAMBDA = 1e150
# The refit's shares that relax=true tries, which are glmnet's.
_BLENDS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Fixed:
    value: float


@dataclass(frozen=True)
class Criterion:
    name: str


@dataclass(frozen=True)
class Reml:
    """A λ for each term."""

    # The degrees of freedom of a prior that draws the λs of like terms together.
    pool: float = 0.0


@dataclass(frozen=True)
class Validation:
    rule: str = "min"
    metric: str = "deviance"
    seed: int = 0
    by: tree.Name | None = None
    time: tree.Name | None = None


@dataclass(frozen=True)
class CrossValidation(Validation):
    # A number of folds, "loo", or a column of fold labels.
    folds: int | str | tree.Name = 10
    repeats: int = 1


@dataclass(frozen=True)
class Holdout(Validation):
    # A share of the rows, or a column that is true in them.
    rows: float | tree.Name = 0.25
    refit: bool = True


Rule = Fixed | Criterion | Reml | CrossValidation | Holdout


def splitting_columns(rule: Rule) -> list[tree.Name]:
    """The column of clusters, times, fold labels or validation rows, if the rule has one."""
    return [value for value in vars(rule).values() if isinstance(value, tree.Name)]


def fold_column(rule: Rule) -> tree.Name | None:
    folds = rule.folds if isinstance(rule, CrossValidation) else None
    return folds if isinstance(folds, tree.Name) else None


def _folds(node: tree.Node) -> int | str | tree.Name:
    if options.numeral(node):
        return int(options.integer(2, 10**9)(node))
    if isinstance(node, tree.Name) and not node.quoted and node.name == "loo":
        return "loo"
    return options.column(node)


def _rows(node: tree.Node) -> float | tree.Name:
    share = options.number("a share between 0 and 1, or a column", lambda value: 0 < value < 1)
    return options.column(node) if isinstance(node, tree.Name | tree.String) else float(share(node))


_VALIDATION = {
    "rule": options.word("min", "1se"),
    "metric": lambda node: options.word(*METRICS)(node),
    "seed": options.integer(0, 2**53),
    "by": options.column,
    "time": options.column,
}


def read_relax(node: tree.Node) -> tuple[float, ...]:
    """The refit's shares among which to choose."""
    if isinstance(node, tree.Name) and node.name.lower() in ("true", "false"):
        return _BLENDS * options.flag(node)
    wanted = "true, false or the refit's share, from 0 to 1"
    return (float(options.number(wanted, lambda value: 0 <= value <= 1)(node)),)


def read_rule(node: tree.Node) -> Rule:
    text = node.name if isinstance(node, tree.Name) else getattr(node, "text", "")
    call = node if isinstance(node, tree.Call) else tree.Call(text, span=node.span)
    rule: CrossValidation | Holdout
    given: float | str | tree.Name
    if call.name == "cv":
        readers = {"folds": _folds, **_VALIDATION, "repeats": options.integer(1, limits.REPEATS)}
        rule = CrossValidation(**options.read_options(call, readers, "folds"))
        given, repeated = rule.folds, rule.repeats > 1
    elif call.name == "holdout":
        readers = {"rows": _rows, **_VALIDATION, "refit": options.flag}
        rule = Holdout(**options.read_options(call, readers, "rows"))
        given, repeated = rule.rows, False
    elif call.name in ("aic", "bic"):
        options.read_options(call, {}, "nothing")
        return Criterion(call.name)
    elif call.name == "reml":
        pool = options.number("a number from 0 to 100", lambda value: 0 <= value <= 100)
        return Reml(float(options.read_options(call, {"pool": pool}, "pool").get("pool", 0)))
    else:
        wanted = "a number from 0 up, cv, holdout, aic, bic or reml"
        return Fixed(options.number(wanted, lambda value: 0 <= value <= LARGEST_LAMBDA)(node))
    if rule.time and (repeated or rule.by or isinstance(given, tree.Name)):
        other = "repeats=" if repeated else "by=" if rule.by else f"the column {given}"
        problem = f"time={rule.time} already says how the rows are split; drop {other}."
        raise FormulaError(problem, rule.time.span)
    if isinstance(given, tree.Name) and rule.by:
        raise FormulaError(f"{given} already says which rows go together; drop by=.", rule.by.span)
    if repeated and not isinstance(given, int):
        raise FormulaError(f"folds={given} is the same each time; drop repeats=.", call.span)
    return rule
