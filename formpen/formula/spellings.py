"""R's and patsy's spellings, as a table of what each is in ours. Nothing is evaluated.

A new one is an entry in SPELLINGS; `respelling` applies them to a parsed formula.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from formpen import limits
from formpen.errors import FormulaError
from formpen.syntax import options, tree
from formpen.syntax.arithmetic import as_variable

_R_FLAGS = {"T": "true", "F": "false"}
_ONE, _TWO = tree.Number("1"), tree.Number("2")


@dataclass
class Use:
    """A call in a foreign spelling, with what is inside it already in ours."""

    call: tree.Call
    arguments: tuple[tree.Node, ...]
    given: dict[str, tree.Node]
    # Whether each term that holds it is also in the model without it, the intercept included.
    has_margin: bool

    @property
    def x(self) -> tree.Node:
        return self.arguments[0]

    def flag(self, name: str, default: bool) -> bool:
        if name not in self.given:
            return default
        value = self.given[name]
        word = tree.Name(_R_FLAGS.get(str(value), str(value)), span=value.span)
        call = tree.Call(self.call.name, options=(tree.Option(name, word),))
        return bool(options.read_options(call, {name: options.flag})[name])

    def written(self, name: str, *arguments: tree.Node, **settings: tree.Node | None) -> tree.Call:
        span = self.call.span
        given = (tree.Option(key, value, span=span) for key, value in settings.items() if value)
        return tree.Call(name, arguments, tuple(given), span=span)

    def operation(self, operator: str, *operands: tree.Node) -> tree.Node:
        return tree.joined(operator, list(operands), self.call.span)

    def error(self, problem: str, hint: str) -> FormulaError:
        return FormulaError(problem, self.call.span, hint)


class Spelling(NamedTuple):
    write: Callable[[Use], tree.Node]
    # Those after the variable, in R's order; None where it takes any, to pass them on.
    parameters: tuple[str, ...] | None = ()
    # Whether it gives terms, which cannot stand in arithmetic, rather than a value.
    gives_terms: bool = False
    # Whether factor() and its relatives may stand inside it.
    takes_factor: bool = False


def unwrapped(node: tree.Node) -> tuple[tree.Node, dict[str, tree.Node]]:
    """The variable and the options of what `factor` and its relatives have written."""
    if isinstance(node, tree.Call) and node.name in ("dummy", "bdiff") and len(node.arguments) == 1:
        return node.arguments[0], {option.name: option.value for option in node.options}
    return node, {}


def _categories(use: Use, coding: str, **settings: tree.Node | None) -> tree.Node:
    variable, inner = unwrapped(use.x)
    merged = inner | {name: value for name, value in settings.items() if value}
    if not use.has_margin and (coding != "dummy" or "ref" in merged):
        ours = use.written(coding, variable, **merged)
        raise use.error(
            f"in R, {variable} has a column for every level here, since the model lacks the term "
            "without it.",
            f"Write dummy({variable}) for that, or {ours} for one column fewer.",
        )
    return use.written(coding, variable, **merged)


def _factor(use: Use, ordered: bool = False) -> tree.Node:
    if "labels" in use.given:
        raise use.error(
            "a formula cannot rename levels.",
            f"Write {use.call.name}({unwrapped(use.x)[0]}), and rename the values in the data.",
        )
    if str(exclude := use.given.get("exclude", "NA")) not in ("NA", "NULL"):
        raise use.error("exclude= takes NULL or NA.", f"Leave out the rows with {exclude} instead.")
    was_ordered = isinstance(use.x, tree.Call) and use.x.name == "bdiff"
    coding = "bdiff" if use.flag("ordered", ordered or was_ordered) else "dummy"
    keeps_gaps = use.call.name == "addNA" or str(exclude) == "NULL"
    missing = tree.Name("level") if keeps_gaps else None
    return _categories(use, coding, levels=use.given.get("levels"), missing=missing)


def _relevel(use: Use) -> tree.Node:
    if "ref" not in use.given:
        raise use.error("relevel() needs a level.", f'Write relevel({use.x}, ref="a").')
    if isinstance(ref := use.given["ref"], tree.Number):
        raise use.error(
            f"in R, ref={ref} is a level's position, not its label.",
            f'Write the label in quotes, as in ref="{ref}".',
        )
    return _categories(use, "dummy", ref=ref)


def _interaction(use: Use) -> tree.Node:
    if unknown := set(use.given) - {"drop", "sep", "lex.order"}:
        raise use.error(f"interaction() has no option {min(unknown)!r}.", "Write a:b.")
    cells = (unwrapped(factor) for factor in use.arguments)
    return use.operation(":", *(use.written("dummy", f, **settings) for f, settings in cells))


def _as_numeric(use: Use) -> tree.Node:
    variable, settings = unwrapped(use.x)
    if variable is not use.x:
        if "ref" in settings:
            raise use.error("the levels need their order.", f"Write score({variable}, levels=[…]).")
        return use.written("score", variable, **settings)
    is_truth = variable.binding <= tree.COMPARISON
    if use.call.name == "as.integer" and not is_truth:
        raise use.error(
            "as.integer() takes a comparison or a factor().",
            f"Write floor({variable}) for whole numbers, or score({variable}) to number levels.",
        )
    # The sign makes a number of a column of text, which I() alone would leave as labels.
    is_column = isinstance(variable, tree.Name | tree.Param)
    return use.written("I", tree.Unary("+", variable) if is_column else variable)


def _scale(use: Use) -> tree.Node:
    amounts = {k: v for k, v in use.given.items() if k != "ddof" and options.numeral(v)}
    centres, scales = (name not in amounts and use.flag(name, True) for name in ("center", "scale"))
    x = use.x
    if amounts and (centres or scales):
        raise use.error(
            "center= and scale= cannot mix a number with one that is learned.",
            f"Write std({x}), or give both numbers: I(({x} - 10) / 2).",
        )
    for name, operator in (("center", "-"), ("scale", "/")):
        x = use.operation(operator, x, amounts[name]) if name in amounts else x
    if not scales:
        return use.written("center" if centres else "raw", x)
    # Without an intercept, std() would only scale.
    center = None if centres and use.has_margin else tree.Name(str(centres).lower())
    return use.written("std", x, center=center, ddof=use.given.get("ddof"))


def _standardize(use: Use) -> tree.Node:
    given = {"scale" if name == "rescale" else name: v for name, v in use.given.items()}
    return _scale(replace(use, given={"ddof": tree.Number("0")} | given))


def _poly(use: Use) -> tree.Node:
    settings = {name: value for name, value in use.given.items() if name != "raw"}
    ours = use.written("poly", *use.arguments, **settings)
    if not use.flag("raw", False) or use.has_margin:
        return ours
    # Orthogonal polynomials hold a constant, which nothing in this model would take up.
    degree = settings.get("degree", use.arguments[-1] if use.arguments[1:] else _ONE)
    highest = float(options.numeral(degree) or 0)
    if highest not in range(1, limits.DEGREE + 1) or len(use.arguments) + len(settings) > 2:
        raise use.error("raw= needs one variable and its degree here.", "Write x + I(x^2).")
    powers = (use.operation("^", use.x, tree.Number(str(k))) for k in range(2, int(highest) + 1))
    return use.operation("+", *map(as_variable, [use.x, *powers]))


def _spline(use: Use) -> tree.Node:
    knots = use.given.get("knots")
    one_knot = {"knots": tree.Items((knots,))} if knots and options.numeral(knots) else {}
    return use.written(use.call.name, *use.arguments, **use.given | one_knot)


def _log(use: Use) -> tree.Node:
    base = use.given.get("base")
    if base is None or str(base) in ("2", "10"):
        return use.written(f"log{base or ''}", use.x)
    return use.operation("/", use.written("log", use.x), use.written("log", base))


def _power(use: Use) -> tree.Node:
    if "exponent" not in use.given:
        raise use.error(f"{use.call.name}() needs an exponent.", f"Write I({use.x}^2).")
    return use.operation("^", use.x, use.given["exponent"])


def _column(use: Use) -> tree.Node:
    if isinstance(use.x, tree.String):
        return tree.Name(use.x.text, quoted=True, span=use.call.span)
    if isinstance(use.x, tree.Name | tree.Param):
        return use.x
    raise use.error("Q() takes a column's name.", 'Write Q("a b"), or `a b`.')


def _unnamed(use: Use) -> tuple[tree.Node, ...]:
    if use.given:
        raise use.error(f"{use.call.name}() takes no names.", f"Leave out {min(use.given)}=.")
    return use.arguments


def _columns(use: Use) -> tree.Node:
    return use.operation("+", *map(as_variable, _unnamed(use)))


def _list(use: Use) -> tree.Node:
    return tree.Items(_unnamed(use), span=use.call.span)


def _renamed(name: str) -> Spelling:
    return Spelling(lambda use: use.written(name, *use.arguments, **use.given), None)


def _of_factor(
    write: Callable[[Use], tree.Node], parameters: tuple[str, ...] | None = ()
) -> Spelling:
    return Spelling(write, parameters, gives_terms=True, takes_factor=True)


_FACTOR = ("levels", "labels", "exclude", "ordered")
_NUMPY = {
    **{name: _renamed(name) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs")},
    **{name: _renamed(name) for name in ("sin", "cos", "floor", "round", "clip")},
    "log": _renamed("log"),
    "absolute": _renamed("abs"),
    "minimum": _renamed("pmin"),
    "maximum": _renamed("pmax"),
    "where": _renamed("ifelse"),
    "isnan": _renamed("is.na"),
    "power": Spelling(_power, ("exponent",)),
    "square": Spelling(lambda use: use.operation("^", use.x, _TWO)),
}
SPELLINGS: dict[str, Spelling] = {
    "factor": _of_factor(_factor, _FACTOR),
    "as.factor": _of_factor(_factor),
    "as.character": _of_factor(_factor),
    "addNA": _of_factor(_factor),
    "C": _of_factor(_factor, ("levels",)),
    "ordered": _of_factor(lambda use: _factor(use, ordered=True), _FACTOR),
    "as.ordered": _of_factor(lambda use: _factor(use, ordered=True)),
    "relevel": _of_factor(_relevel, ("ref",)),
    "interaction": _of_factor(_interaction, None),
    "as.numeric": Spelling(_as_numeric, takes_factor=True),
    "as.double": Spelling(_as_numeric, takes_factor=True),
    "as.integer": Spelling(_as_numeric, takes_factor=True),
    "scale": Spelling(_scale, ("center", "scale"), True),
    "standardize": Spelling(_standardize, ("center", "rescale", "ddof"), True),
    "poly": Spelling(_poly, None, True),
    "bs": Spelling(_spline, None, True),
    "ns": Spelling(_spline, None, True),
    "cbind": Spelling(_columns, None, True),
    "c": Spelling(_list, None),
    "Q": Spelling(_column),
    "log": Spelling(_log, ("base",)),
    "ln": _renamed("log"),
    **{f"{module}.{name}": s for module in ("np", "numpy") for name, s in _NUMPY.items()},
}
NAMES = {"np.pi": "pi", "numpy.pi": "pi"}
