"""A formula, checked as far as it can be without data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from formpen.errors import FormulaError
from formpen.formula.respelling import respelled, unmarked
from formpen.formula.specification import Specification
from formpen.syntax import braces, tree
from formpen.syntax import params as parameters
from formpen.syntax.parser import parse_text


@dataclass(frozen=True, repr=False)
class Formula:
    """`response ~ terms | penalty`. Its `str` parses back to an equal formula."""

    response: tree.Node | None
    terms: tree.Node
    penalty: tree.Node | None

    def __str__(self) -> str:
        # Brackets keep an operator that binds loosely from reading as the bar.
        left = tree.bracketed(self.response, tree.NOT) if self.response else ""
        right = (tree.bracketed(n, tree.COMPARISON) for n in (self.terms, self.penalty) if n)
        return f"{left} ~ {' | '.join(right)}".strip()

    def __repr__(self) -> str:
        return f"Formula({str(self)!r})"

    def filled(self, params: Mapping[str, object] | None) -> Formula:
        """With a value for each `$name`."""
        if params is not None and not isinstance(params, Mapping):
            raise FormulaError(f'params must be a dict such as {{"k": 3}}, not {params!r:.40}.')
        spans = [node.span for node in (self.response, self.terms, self.penalty) if node]
        if all(span and "$" not in span.source for span in spans):
            return self
        return Formula(
            self.response and parameters.fill(self.response, params or {}),
            parameters.fill(self.terms, params or {}, among_terms=True),
            self.penalty and parameters.fill(self.penalty, params or {}),
        )

    def specify(self, family: str | None = None) -> Specification:
        return Specification(unmarked(self.response), self.terms, self.penalty, family)

    def columns(self, available: Sequence[str]) -> list[str]:
        """Those of a table's columns that the formula reads."""
        return self.specify().columns(available)


def parse(text: str | Formula) -> Formula:
    """Reads a formula, and checks its names and options."""
    formula = read(text)
    formula.specify().expand([])
    return formula


def alternatives(text: str) -> dict[str, str]:
    """The formulas that braces stand for, each named by its choices, or else by its text."""
    found = {}
    for chosen, formula in braces.expand(text):
        name = " ".join(
            (", ".join(choice.strip() or "nothing" for choice in chosen) or text).split()
        )
        if name in found:
            raise FormulaError(f"the braces give {name!r} twice.")
        found[name] = formula
    return found


def read(text: str | Formula) -> Formula:
    if isinstance(text, Formula):
        return text
    if not isinstance(text, str):
        raise FormulaError(
            f"the formula must be text, not {type(text).__name__}.",
            hint='It comes first, as in formpen.fit("y ~ x", data).',
        )
    # A penalty alone, as in fit.update("| ridge"), leaves the rest open.
    parts = parse_text(f"~ . {text}" if text.lstrip().startswith("|") else text)
    return Formula(*respelled(parts))
