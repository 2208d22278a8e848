"""What s() and te() may hold."""

from dataclasses import replace

from formpen.errors import FormulaError
from formpen.syntax import tree
from formpen.syntax.options import numeral

SMOOTHS = ("s", "te")


def check_smooth(call: tree.Call, has_wildcard: bool) -> None:
    if number := next(filter(numeral, call.arguments), None):
        hint = f"For the number of knots, write k={number}."
        raise FormulaError(f"{call.name}() takes variables.", number.span, hint)
    names = [str(argument)[:40] for argument in call.arguments[:3]]
    if call.name == "s" and len(names) > 1:
        apart = " + ".join(f"s({name})" for name in names)
        hint = f"Write {apart} for a curve in each, or te({', '.join(names)}) for a surface."
        raise FormulaError("s() takes one variable.", call.span, hint)
    if call.name == "te" and has_wildcard:
        hint = "Write te(x, z) for a surface, or s(.) for a curve in each number."
        raise FormulaError("te() takes variables by name.", call.span, hint)
    if len(names) > 1 and any(option.name == "cyclic" for option in call.options):
        hint = f"Give each side its own options: te({names[0]}, cyclic=[0, 24]):te({names[1]})."
        raise FormulaError("cyclic= does not say which variable it is for.", call.span, hint)


def without_by(call: tree.Call) -> tuple[tree.Call, list[tree.Node]]:
    """The call less its by=, and the term which that names, if any."""
    given = [option.value for option in call.options if option.name == "by"]
    named = [tree.Name(v.text, span=v.span) if isinstance(v, tree.String) else v for v in given]
    return replace(call, options=tuple(o for o in call.options if o.name != "by")), named
