"""Formula text to nodes, with syntax errors in the user's terms."""

import functools
import re
from pathlib import Path
from typing import Any

import lark

from formpen import limits
from formpen.errors import FormulaError, Span
from formpen.syntax import tree
from formpen.syntax.comments import refuse_stata_interaction

Parts = tuple[tree.Node | None, tree.Node, tree.Node | None]

_OPTION_ALIASES = {"lambda": "λ", "alpha": "α", "gamma": "γ", "theta": "θ"}
# More than any rule of the grammar holds while it waits for its last part.
_PARTS_PER_LEVEL = 8
_ESCAPE = re.compile(r"""\\([\\`"'])""")
_LISTED_NAME = re.compile(r"[^\s,]+")
_CHARACTER_HINTS = {
    "\"'`": "A quotation is not closed.",
    "“”‘’": 'Use straight quotes: "like this".',
    "−–—": "Use a plain minus sign: -",
    "{}": "Alternatives in braces are for formpen.compare.",
    "%": "The only operator with a % is %in%. For a remainder, write I(x - 7 * floor(x / 7)).",
    "$": "Write a column by its name alone; $name is filled from params.",
}


def parse_text(text: str) -> Parts:
    """The response, the terms and the penalty of a formula."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise FormulaError(
            f"the formula has {len(text):,} characters, and the limit is "
            f"{limits.FORMULA_CHARACTERS:,}.",
            hint='Select many columns with . or cols("gene_*").',
        )
    refuse_stata_interaction(text)
    reader, token = _parser().parse_interactive(text), None
    unfinished = reader.parser_state.state_stack
    try:
        for token in reader.iter_parse():  # noqa: B007
            # Refused while reading, since a megabyte of brackets takes seconds to read to its end.
            if len(unfinished) > _PARTS_PER_LEVEL * limits.NESTING:
                raise _nesting_error()
        parsed = reader.feed_eof(token)
    except lark.UnexpectedCharacters as error:
        raise _character_error(text, error.pos_in_stream or 0) from None
    except lark.UnexpectedToken as error:
        raise _token_error(text, error.token, reader.accepts()) from None
    response, terms, *penalty = parsed.children
    build = _Builder(text)
    return (
        None if response is None else build.node(response, 0),
        build.node(terms, 0),
        build.node(penalty[1], 0) if penalty else None,
    )


@functools.cache
def _parser() -> lark.Lark:
    packaged = Path(__file__).with_name("formula.lark")
    # An editable install has only the checkout's copy.
    path = packaged if packaged.exists() else packaged.parents[2] / "grammar" / "formula.lark"
    return lark.Lark(path.read_text("utf-8"), parser="lalr", lexer="basic", start="formula")


class _Builder:
    """Turns lark's tree into nodes that know their place in the text."""

    def __init__(self, text: str) -> None:
        self.text = text

    def node(self, branch: Any, depth: int) -> tree.Node:
        kind, parts = branch.data, branch.children
        if depth > limits.NESTING:
            raise _nesting_error()
        if kind == "brackets":
            return self.node(parts[0], depth + 1)
        if len(parts) == 1:
            return self._leaf(kind, parts[0])
        nodes = [self.node(part, depth + 1) for part in parts if isinstance(part, lark.Tree)]
        if kind == "option":
            name = _OPTION_ALIASES.get(parts[0].value, parts[0].value)
            return tree.Option(name, nodes[0], span=self._span(parts[0], parts[0]))
        span = self._span(parts[0], parts[-1])
        if kind == "call":
            if getattr(parts[1], "type", None) == "NAMES":
                nodes[:0] = self._names(parts[1], depth + 1)
            arguments = tuple(node for node in nodes if not isinstance(node, tree.Option))
            options = tuple(node for node in nodes if isinstance(node, tree.Option))
            return tree.Call(parts[0].value, arguments, options, span=span)
        if kind == "items":
            return tree.Items(tuple(nodes), span=span)
        if kind == "unary":
            return tree.Unary(parts[0].value, nodes[0], span=span)
        operators = tuple(token.value.replace("**", "^") for token in parts[1::2])
        return tree.Operation(operators, tuple(nodes), span=span)

    def _names(self, token: lark.Token, depth: int) -> list[tree.Node]:
        if depth > limits.NESTING:
            raise _nesting_error()
        found = _LISTED_NAME.finditer(self.text, token.start_pos or 0, token.end_pos or 0)
        return [tree.Name(name[0], span=Span(self.text, *name.span())) for name in found]

    def _leaf(self, kind: str, token: lark.Token) -> tree.Node:
        span, text = self._span(token, token), token.value
        if kind == "name":
            return tree.Name(text, span=span)
        if kind == "number":
            return tree.Number(text, span=span)
        if kind == "dot":
            return tree.Dot(span=span)
        if kind == "param":
            return tree.Param(text[1:], span=span)
        unquoted = _ESCAPE.sub(r"\1", text[1:-1])
        if kind == "string":
            return tree.String(unquoted, span=span)
        return tree.Name(unquoted, quoted=True, span=span)

    def _span(self, first: Any, last: Any) -> Span:
        while isinstance(first, lark.Tree):
            first = first.children[0]
        while isinstance(last, lark.Tree):
            last = last.children[-1]
        return Span(self.text, first.start_pos, last.end_pos)


def _nesting_error() -> FormulaError:
    return FormulaError(f"the formula is nested more than {limits.NESTING} deep.")


def _character_error(text: str, position: int) -> FormulaError:
    character = text[position]
    hints = (hint for characters, hint in _CHARACTER_HINTS.items() if character in characters)
    return FormulaError(
        f"{character!r} cannot stand here.",
        Span(text, position, position + 1),
        next(hints, "Put a column name with such characters in backticks: `like this`."),
    )


def _token_error(text: str, token: lark.Token, accepted: set[str]) -> FormulaError:
    shape = "A formula is response ~ terms | penalty, such as y ~ x + f | lasso(λ=cv)."
    closer = ")" if "CLOSE" in accepted else "]" if "CLOSE_LIST" in accepted else ""
    if token.type == "$END":
        if not text.strip():
            return FormulaError("the formula is empty.", hint=shape)
        end = token.end_pos or 0
        span = Span(text, end, end + 1)
        if closer:
            return FormulaError(f"a closing '{closer}' is missing.", span)
        if "_TILDE" in accepted and "NAME" not in accepted:
            return FormulaError("the formula has no '~'.", span, shape)
        return FormulaError("the formula stops too early.", span, "A term should follow here.")
    span = Span(text, token.start_pos or 0, token.end_pos or 0)
    found = repr(token.value[:40])
    if text[: span.end].endswith("::"):
        return FormulaError("'::' cannot stand here.", span, "Leave out the package: ns(x, df=4).")
    if "NAME" in accepted:
        return FormulaError(f"a name or a number should come before {found}.", span)
    if "_TILDE" in accepted and "~" not in text:
        return FormulaError("the formula has no '~'.", span, shape)
    if token.type in ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "PARAM", "DOT"):
        return FormulaError(
            f"{'a comma or an operator' if closer else 'an operator'} is missing before {found}.",
            span,
            'Put a column name with spaces in backticks, `like this`, and a label "in quotes".',
        )
    if closer:
        return FormulaError(f"a closing '{closer}' is missing before {found}.", span)
    if token.type in ("CLOSE", "CLOSE_LIST"):
        return FormulaError(f"{found} closes nothing.", span)
    hints = {
        "BAR": "A formula has one bar. Add penalties up: free(a) + lasso(λ=cv).",
        "COMPARE": "Put a comparison in I(): I(x > 3).",
        "_COMMA": "Join terms with +.",
    }
    return FormulaError(f"{found} cannot stand here.", span, hints.get(token.type, shape))
