"""Rewrites a parsed formula in our spelling, by the table in `spellings`."""

from collections.abc import Collection
from dataclasses import replace

from formpen.coding.codings import CODINGS, FactorCoding
from formpen.errors import FormulaError, Span
from formpen.families import FAMILIES
from formpen.formula.spellings import NAMES, SPELLINGS, Spelling, Use, unwrapped
from formpen.syntax import foreign, terms, tree
from formpen.syntax.parser import Parts
from formpen.syntax.smooths import SMOOTHS

# A response in factor() holds classes. It stays so until the data say how many.
_CLASSES = "factor"
# What these become depends on the other terms of the model.
_MARGINAL = {"relevel", "ordered", "as.ordered", "factor", "scale", "standardize", "poly"}


def respelled(parts: Parts) -> Parts:
    response, right_side, penalty = parts
    calls = [n for part in parts if part for n in part.walk() if isinstance(n, tree.Call)]
    for call in calls:
        if hint := foreign.HINTS.get(call.name):
            raise FormulaError(f"there is no function {call.name}().", call.name_span, hint)
    if not any(call.name in SPELLINGS for call in calls) and not _has_foreign_name(right_side):
        return parts
    writer = _Writer(())
    if any(call.name in _MARGINAL for call in calls):
        writer = _Writer(_without_margin(writer.term(right_side)))
    return (
        response and writer.response(response),
        writer.term(right_side),
        penalty and writer.penalty(penalty),
    )


def marked_as_classes(response: tree.Node | None) -> tree.Call | None:
    """The factor() around the response's variable, if it has one."""
    if isinstance(response, tree.Call) and response.name in FAMILIES and response.arguments:
        response = response.arguments[0]
    return response if isinstance(response, tree.Call) and response.name == _CLASSES else None


def unmarked(response: tree.Node | None) -> tree.Node | None:
    mark = marked_as_classes(response)
    if mark is None or response is None:
        return response
    variable = mark.arguments[0]
    return variable if mark is response else response.map(lambda n: variable if n is mark else n)


def _has_foreign_name(node: tree.Node) -> bool:
    return node.span is not None and any(name in node.span.source for name in NAMES)


def _spelling(node: tree.Node) -> Spelling | None:
    if not isinstance(node, tree.Call):
        return None
    # With a contrast, C() is a coding of its own.
    names = {option.name for option in node.options}
    if node.name == "C" and (len(node.arguments) > 1 or names - {"levels"}):
        return None
    return SPELLINGS.get(node.name)


def _with_contrast_named(call: tree.Call) -> tree.Call:
    """The second argument of C() is its contrast, which R also calls contr=."""
    if call.name != "C":
        return call
    options = [replace(o, name="contrast") if o.name == "contr" else o for o in call.options]
    unnamed = [tree.Option("contrast", node, span=node.span) for node in call.arguments[1:]]
    return replace(call, arguments=call.arguments[:1], options=(*unnamed, *options))


def _without_margin(right_side: tree.Node) -> set[Span | None]:
    """The places of the codings in a term that the model does not also hold without them."""
    found = terms.expand(right_side, CODINGS, [])
    present = {term.variables for term in found.terms}
    present |= {frozenset()} if found.intercept else set()
    # What a wildcard holds is not known yet, and is most likely the main effects.
    has_wildcard = any(map(terms.is_wildcard, right_side.walk()))
    return {
        atom.coding.span
        for term in found.terms
        for atom in term.atoms
        if atom.coding and term.variables - {atom.key} not in present
        if not (has_wildcard and len(term.atoms) > 1)
    }


class _Writer:
    def __init__(self, without_margin: Collection[Span | None]) -> None:
        self._without_margin = without_margin

    def term(self, node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Operation | tree.Unary):
            return node.map(self.term)
        if not isinstance(node, tree.Call):
            return node
        if spelling := _spelling(node):
            ours = self._written(node, spelling)
            is_arithmetic = not spelling.gives_terms and isinstance(ours, tree.Operation)
            return tree.Call("I", (ours,), span=node.span) if is_arithmetic else ours
        if node.name == "block":
            return node.map(self.term)
        if node.name in SMOOTHS:
            options = (
                replace(o, value=(self.term if o.name == "by" else self.value)(o.value))
                for o in node.options
            )
            return replace(
                node, arguments=tuple(map(self.value, node.arguments)), options=tuple(options)
            )
        if issubclass(CODINGS.get(node.name, object), FactorCoding):
            return self._recoded(_with_contrast_named(node))
        return node.map(self.value)

    def value(self, node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Name):
            is_foreign = node.name in NAMES and not node.quoted
            return replace(node, name=NAMES[node.name]) if is_foreign else node
        if not isinstance(node, tree.Call) or not (spelling := _spelling(node)):
            return node.map(self.value)
        ours = self._written(node, spelling)
        if spelling.gives_terms or (isinstance(ours, tree.Call) and ours.name in CODINGS):
            raise FormulaError(
                f"{node.name}() makes a term of its own, so it cannot stand inside another call "
                "or in arithmetic.",
                node.span,
                "Write its variable alone here, as in poly(x, 2); or add it as a column.",
            )
        return ours.arguments[0] if isinstance(ours, tree.Call) and ours.name == "I" else ours

    def penalty(self, node: tree.Node) -> tree.Node:
        if not isinstance(node, tree.Call):
            return node.map(self.penalty)
        options = tuple(replace(option, value=self.value(option.value)) for option in node.options)
        return replace(node, arguments=tuple(map(self.term, node.arguments)), options=options)

    def response(self, node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Call) and node.name in FAMILIES and len(node.arguments) == 1:
            inner = self.response(node.arguments[0])
            options = tuple(replace(o, value=self.value(o.value)) for o in node.options)
            if isinstance(inner, tree.Call) and inner.name == node.name:
                return replace(inner, options=inner.options + options)
            if isinstance(inner, tree.Call) and inner.name in FAMILIES:
                problem = f"{node.arguments[0]} is {inner.name}, not {node.name}."
                raise FormulaError(problem, node.span, f"Write {inner} ~ ... .")
            return replace(node, arguments=(inner,), options=options)
        if not isinstance(node, tree.Call) or not (spelling := _spelling(node)):
            return self.value(node)
        if node.name == "cbind":
            return self._successes(node)
        if not spelling.gives_terms:
            return self.value(node)
        ours = self._written(node, spelling)
        variable, settings = unwrapped(ours)
        if not isinstance(ours, tree.Call) or variable is ours or "missing" in settings:
            raise FormulaError(
                f"the response keeps its own values, so it cannot be in {node.name}().",
                node.span,
                f"Write {node.arguments[0]} ~ ..., or add the new response as a column.",
            )
        return replace(ours, name="ordinal" if ours.name == "bdiff" else _CLASSES)

    def _successes(self, node: tree.Call) -> tree.Node:
        counts = [self.value(part) for part in (*node.arguments, *(o.value for o in node.options))]
        if len(counts) != 2:
            hint = "Write cbind(k, n - k), or fit one response at a time."
            raise FormulaError("cbind() takes the successes and the failures.", node.span, hint)
        successes, failures = counts
        trials = tree.joined("+", counts, node.span)
        if isinstance(failures, tree.Operation) and failures.operators == ("-",):
            trials = failures.operands[0] if failures.operands[1] == successes else trials
        return tree.Call("binomial", (successes,), (tree.Option("trials", trials),), span=node.span)

    def _recoded(self, node: tree.Call) -> tree.Node:
        """A factor() inside a coding of levels adds only its options."""
        if not node.arguments or not _spelling(first := node.arguments[0]):
            return node.map(self.value)
        variable, settings = unwrapped(inner := _Writer(()).term(first))
        if variable is inner:
            return node.map(self.value)
        inherited = (tree.Option(name, value, span=first.span) for name, value in settings.items())
        rest = replace(node, arguments=node.arguments[1:], options=(*node.options, *inherited))
        return replace(rest, arguments=(variable, *rest.arguments)).map(self.value)

    def _written(self, call: tree.Call, spelling: Spelling) -> tree.Node:
        given = {option.name: self.value(option.value) for option in call.options}
        if len(given) < len(call.options):
            raise FormulaError(f"{call.name}() is given an option twice.", call.span)
        if not call.arguments:
            raise FormulaError(f"{call.name}() needs a variable.", call.span)
        arguments = tuple(self._argument(spelling, part) for part in call.arguments)
        if spelling.parameters is not None:
            free = [name for name in spelling.parameters if name not in given]
            if set(given) - set(spelling.parameters) or len(arguments) > 1 + len(free):
                options = "".join(f", {name}=" for name in spelling.parameters)
                raise FormulaError(f"{call.name}() takes one expression{options}.", call.span)
            given |= dict(zip(free, arguments[1:], strict=False))
        return spelling.write(Use(call, arguments, given, call.span not in self._without_margin))

    def _argument(self, spelling: Spelling, node: tree.Node) -> tree.Node:
        """Calls that take a factor may be nested, as in relevel(factor(f), "b")."""
        inner = _spelling(node)
        if not (inner and inner.takes_factor and inner.gives_terms and spelling.takes_factor):
            return self.value(node)
        # R's way to a factor's labels as numbers, where as.numeric() alone gives their positions.
        if not spelling.gives_terms and getattr(node, "name", "") == "as.character":
            return unwrapped(self.term(node))[0]
        return self.term(node)
