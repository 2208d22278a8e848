"""R's `update`: a formula whose dots stand for the parts of an earlier one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from formpen.coding.codings import CODINGS
from formpen.errors import FormulaError
from formpen.families import FAMILIES
from formpen.formula.formula import Formula
from formpen.formula.recoding import flattened, with_dots_recoded, without_columns
from formpen.formula.rules import read_rule, splitting_columns
from formpen.formula.specification import SHARED_OPTIONS
from formpen.penalties.kinds import PENALTIES
from formpen.syntax import terms, tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.banding import is_banding
from formpen.syntax.margins import margins

_SPLITTING = ("folds", "rows", "seed", "by", "time", "repeats")


def updated(old: Formula, change: Formula) -> Formula:
    """A side that is left out is kept, the penalty included."""
    new = _combined(old, change, old.terms)
    # The old dot never held the old response, offsets or clusters, and must not take them now.
    still_taken = {name.name for name in new.specify().other_columns}
    released = [name.name for name in old.specify().other_columns if name.name not in still_taken]
    if not released:
        return new
    return _combined(old, change, without_columns(old.terms, list(dict.fromkeys(released))))


def _combined(old: Formula, change: Formula, old_terms: tree.Node) -> Formula:
    assert old.response is not None
    right_side = _substitute(change.terms, old_terms)
    penalty = old.penalty and _without_removed(old.penalty, old_terms, right_side)
    if change.penalty is not None:
        penalty = _with_earlier_folds(_substitute(change.penalty, penalty), old.penalty)
    return Formula(_response(change.response or tree.Dot(), old.response), right_side, penalty)


def _without_removed(
    penalty: tree.Node, old_terms: tree.Node, right_side: tree.Node
) -> tree.Node | None:
    """The penalty, less the terms that are gone, and less its parts that named only those."""
    gone = _absent(_named(penalty), old_terms, right_side)
    kept: list[tree.Node] = []
    orphaned: list[tree.Option] = []
    for part in _summands(penalty):
        if isinstance(part, tree.Call) and part.arguments:
            part = _narrowed(part, gone)
            if not part.arguments:
                orphaned += [option for option in part.options if option.name in SHARED_OPTIONS]
                continue
        kept.append(part)
    # The penalties share λ and its grid, so those outlive the part they were written in.
    for at, part in enumerate(kept):
        if orphaned and (heir := _shrinking_call(part)):
            kept[at], orphaned = replace(heir, options=(*orphaned, *heir.options)), []
    return tree.joined("+", kept, penalty.span) if kept else None


def _summands(penalty: tree.Node) -> Sequence[tree.Node]:
    return penalty.children() if isinstance(penalty, tree.Operation) else [penalty]


def _shrinking_call(part: tree.Node) -> tree.Call | None:
    """The part as a call, if it is a penalty that can carry λ."""
    call = tree.Call(part.name, span=part.span) if isinstance(part, tree.Name) else part
    return call if isinstance(call, tree.Call) and call.name in set(PENALTIES) - {"free"} else None


def _named(penalty: tree.Node) -> list[terms.Term]:
    calls = [part for part in _summands(penalty) if isinstance(part, tree.Call)]
    return [term for call in calls for a in call.arguments for term in terms.select(a, CODINGS, [])]


def _absent(named: list[terms.Term], old_terms: tree.Node, right_side: tree.Node) -> set[str]:
    # There is no data here, so wildcards choose among the named columns. A pattern stands in
    # for its other matches, since cols() refuses to match nothing.
    columns = [n.name for term in named for atom in term.atoms for n in columns_in(atom.variable)]
    parts = (part for node in right_side.walk() if terms.is_wildcard(node) for part in node.walk())
    patterns = [part.text for part in parts if isinstance(part, tree.String)]
    if not named:
        return set()
    try:
        found = terms.expand(right_side, CODINGS, [*columns, *patterns])
        earlier = terms.expand(old_terms, CODINGS, [*columns, *patterns])
    except FormulaError:
        # The fit, which has the data, says what is wrong, if anything is.
        return set()
    present = _with_margins(found.terms)
    variables = {term.variables for term in present}
    before = {term.variables for term in _with_margins(earlier.terms)}
    for term in present:
        # In x + bin(x, 5) the name was the line's, and does not pass to the bands when that goes.
        variables |= _names(term) - before if term.variables in before else _names(term)
    # One coding may go while another stays, as when ns(x) is taken from x + ns(x).
    removed = {term.identity for term in found.removed if any(a.coding for a in term.atoms)}
    removed -= {term.identity for term in present}
    return {t.identity for t in named if t.variables not in variables or t.identity in removed}


def _with_margins(written: list[terms.Term]) -> list[terms.Term]:
    return [*written, *(margin for term in written for margin in margins(term))]


def _names(term: terms.Term) -> set[frozenset[str]]:
    """The variables by which a penalty may name a term, since a variable also names its bands."""
    choices = (
        [atom.key, str(atom.variable.arguments[0])] if is_banding(atom.variable) else [atom.key]
        for atom in term.atoms
    )
    return set(map(frozenset, itertools.product(*choices)))


def _narrowed(call: tree.Call, gone: set[str]) -> tree.Call:
    arguments: list[tree.Node] = []
    for argument in call.arguments:
        named = terms.select(argument, CODINGS, [])
        lost = [term for term in named if term.identity in gone]
        if len(lost) < len(named) or any(map(terms.is_wildcard, argument.walk())):
            products = [tree.joined(":", [atom.written for atom in term.atoms]) for term in lost]
            arguments.append(tree.joined("-", [argument, *products]))
    return replace(call, arguments=tuple(arguments))


def _response(node: tree.Node, old: tree.Node) -> tree.Node:
    def within(part: tree.Node) -> tree.Node:
        has_family = isinstance(old, tree.Call) and old.name in FAMILIES
        variable = old.children()[0] if has_family else old
        return variable if isinstance(part, tree.Dot) else part.map(within)

    return old if isinstance(node, tree.Dot) else within(node)


def _substitute(node: tree.Node, old: tree.Node | None) -> tree.Node:
    """Dots stand for the old terms, which a coding around the dot codes anew."""
    if isinstance(node, tree.Dot):
        if old is None:
            raise FormulaError("there is no earlier penalty for '.' to stand for.", node.span)
        return old
    if isinstance(node, tree.Call) and node.name != "block":
        return with_dots_recoded(node, old) if old and node.name in CODINGS else node
    return flattened(node.map(lambda child: _substitute(child, old)))


def _with_earlier_folds(new: tree.Node, old: tree.Node | None) -> tree.Node:
    """A penalty that does not say how to split the rows splits them as the old one did."""
    earlier, current = _rule(old), _rule(new)
    if not isinstance(earlier, tree.Call):
        return new
    if current is not None:
        call = tree.Call(current.name) if isinstance(current, tree.Name) else current
        if not (isinstance(call, tree.Call) and (inherited := _inherited(earlier, call))):
            return new
        earlier = inherited
    parts = list(_summands(new))
    able = {i: holder for i, part in enumerate(parts) if (holder := _shrinking_call(part))}
    if not able:
        return new
    at = next((i for i in able if _rule(able[i])), min(able))
    others = tuple(option for option in able[at].options if option.name != "λ")
    parts[at] = replace(able[at], options=(tree.Option("λ", earlier), *others))
    return replace(new, operands=tuple(parts)) if isinstance(new, tree.Operation) else parts[0]


def _inherited(earlier: tree.Call, call: tree.Call) -> tree.Call | None:
    """The new rule with what it leaves open taken from the earlier; None if there is nothing."""
    given = {option.name for option in call.options}
    if call.name == earlier.name and not call.arguments and given.isdisjoint(_SPLITTING):
        splitting = tuple(option for option in earlier.options if option.name in _SPLITTING)
        return tree.Call(call.name, earlier.arguments, splitting + call.options)
    # Clusters and time are facts about the data, so they outlast a change in the number of folds.
    clusters = tuple(option for option in earlier.options if option.name in ("by", "time"))
    if clusters and call.name in ("cv", "holdout") and not splitting_columns(read_rule(call)):
        return replace(call, options=call.options + clusters)
    return None


def _rule(penalty: tree.Node | None) -> tree.Node | None:
    nodes = penalty.walk() if penalty else ()
    return next((n.value for n in nodes if isinstance(n, tree.Option) and n.name == "λ"), None)
