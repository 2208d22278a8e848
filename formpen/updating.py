"""R's `update`: a formula whose dots stand for the parts of an earlier one."""

from dataclasses import replace
from typing import TypeGuard

from formpen.errors import FormulaError
from formpen.families import FAMILIES
from formpen.formula import Formula
from formpen.penalties.kinds import PENALTIES
from formpen.syntax import tree

_SPLITTING = ("folds", "seed", "by", "repeats")


def updated(old: Formula, change: Formula) -> Formula:
    """A side that is left out is kept, the penalty included."""
    assert old.response is not None
    penalty = old.penalty
    if change.penalty is not None:
        penalty = _with_earlier_folds(_substitute(change.penalty, old.penalty), old.penalty)
    return Formula(
        _response(change.response or tree.Dot(), old.response),
        _substitute(change.terms, old.terms),
        penalty,
    )


def _response(node: tree.Node, old: tree.Node) -> tree.Node:
    def within(part: tree.Node) -> tree.Node:
        has_family = isinstance(old, tree.Call) and old.name in FAMILIES
        variable = old.children()[0] if has_family else old
        return variable if isinstance(part, tree.Dot) else part.map(within)

    return old if isinstance(node, tree.Dot) else within(node)


def _substitute(node: tree.Node, old: tree.Node | None) -> tree.Node:
    """Dots among terms stand for the old ones; inside a coding a dot still means every column."""
    if isinstance(node, tree.Dot):
        if old is None:
            raise FormulaError("there is no earlier penalty for '.' to stand for.", node.span)
        return old
    if isinstance(node, tree.Call) and node.name != "block":
        return node
    changed = node.map(lambda child: _substitute(child, old))
    first = next(iter(changed.children()), None)
    if _is_sum(changed) and _is_sum(first):
        operands = first.operands + changed.operands[1:]
        return replace(changed, operators=first.operators + changed.operators, operands=operands)
    return changed


def _is_sum(node: tree.Node | None) -> TypeGuard[tree.Operation]:
    return isinstance(node, tree.Operation) and node.operators[0] in "+-"


def _with_earlier_folds(new: tree.Node, old: tree.Node | None) -> tree.Node:
    """A penalty that does not say how to split the rows splits them as the old one did."""
    earlier, current = _rule(old), _rule(new)
    if not isinstance(earlier, tree.Call):
        return new
    if current is not None:
        call = tree.Call(current.name) if isinstance(current, tree.Name) else current
        if not (isinstance(call, tree.Call) and call.name == earlier.name == "cv"):
            return new
        if call.arguments or any(option.name in _SPLITTING for option in call.options):
            return new
        splitting = tuple(option for option in earlier.options if option.name in _SPLITTING)
        earlier = tree.Call("cv", earlier.arguments, splitting + call.options)
    parts = list(new.children() if isinstance(new, tree.Operation) else [new])
    able = [
        i for i, part in enumerate(parts) if getattr(part, "name", "") in set(PENALTIES) - {"free"}
    ]
    if not able:
        return new
    at = next((i for i in able if _rule(parts[i])), able[0])
    holder = parts[at]
    holder = tree.Call(holder.name, span=holder.span) if isinstance(holder, tree.Name) else holder
    if isinstance(holder, tree.Call):
        others = tuple(option for option in holder.options if option.name != "λ")
        parts[at] = replace(holder, options=(tree.Option("λ", earlier), *others))
    return replace(new, operands=tuple(parts)) if isinstance(new, tree.Operation) else parts[0]


def _rule(penalty: tree.Node | None) -> tree.Node | None:
    nodes = penalty.walk() if penalty else ()
    return next((n.value for n in nodes if isinstance(n, tree.Option) and n.name == "λ"), None)
