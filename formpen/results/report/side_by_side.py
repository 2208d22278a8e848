"""A table of fits as text, HTML, Markdown and LaTeX. In each, a label is only text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from formpen.results.report import html, text
from formpen.results.report.figures import STARS
from formpen.text.display import display_width, printable

_WIDEST_MARK = max(len(mark) for _, mark in STARS)
# A number as the table writes it, and its stars.
_FIGURE = re.compile(r"(-?[\d,.]+(?:e[+-]\d+)?)(\**)")
# What could start emphasis, code, a link, a tag, an entity, mathematics, a citation or a cell.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~^@#!{}]|:(?=//|\w+:)|(?<=www)\.")
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "λ": r"$\lambda$",
    "²": r"$^2$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "−": "$-$",
}


class Row(NamedTuple):
    label: str
    cells: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Tabulation:
    """Prints as text, and shows as a table in a notebook."""

    _head: Row
    _body: list[Row]
    _foot: list[Row]
    _notes: list[str]

    @property
    def text(self) -> str:
        rows = [self._head, *self._body, *self._foot]
        padded = text.in_columns([[row.label, *map(_aligned, row.cells)] for row in rows])
        first, *lines = map(str.rstrip, padded)
        rule, count = "-" * display_width(padded[0]), len(self._body)
        notes = [line for note in self._notes for line in text.wrap(note)]
        return "\n".join([first, rule, *lines[:count], rule, *lines[count:], rule, *notes])

    @property
    def html(self) -> str:
        def rows(some: list[Row], tag: str) -> str:
            return "".join(
                f"<tr><th>{html.escape(row.label)}</th>"
                + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row.cells)
                + "</tr>"
                for row in some
            )

        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes)
        page = html.block(
            f"<table><thead>{rows([self._head], 'th')}</thead>"
            f"<tbody>{rows(self._body, 'td')}</tbody>"
            f'<tbody style="border-top:1px solid #8888">{rows(self._foot, "td")}</tbody></table>'
            f'<div class="footer">{notes}</div>'
        )
        # A file of it has no head in which to declare an encoding.
        return page.encode("ascii", "xmlcharrefreplace").decode()

    @property
    def markdown(self) -> str:
        head, *rows = (
            f"| {_joined(row, ' | ', _markdown)} |"
            for row in [self._head, *self._body, *self._foot]
        )
        rule = "|:--|" + "--:|" * len(self._head.cells)
        return "\n\n".join(["\n".join([head, rule, *rows]), *map(_markdown, self._notes)])

    @property
    def latex(self) -> str:
        """A `tabular` that needs no package."""
        count = len(self._head.cells)
        lines = [rf"\begin{{tabular}}{{l{'c' * count}}}", r"\hline"]
        for rows in ([self._head], self._body, self._foot):
            lines += [*(_joined(row, " & ", _latex) + r" \\" for row in rows), r"\hline"]
        lines += [
            rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {_latex(note)}}} \\"
            for note in self._notes
        ]
        return "\n".join([*lines, r"\end{tabular}"])

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def _aligned(cell: str) -> str:
    """With room for the stars, so that last digits stand above one another."""
    return cell + " " * (_WIDEST_MARK - min(len(cell) - len(cell.rstrip("*)]")), _WIDEST_MARK))


def _joined(row: Row, separator: str, escape: Callable[[str], str]) -> str:
    return separator.join(map(escape, [row.label, *row.cells]))


def _markdown(cell: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(cell))


def _latex(cell: str) -> str:
    if figure := _FIGURE.fullmatch(cell):
        return figure[1].replace("-", "$-$") + f"$^{{{figure[2]}}}$" * bool(figure[2])
    # Two hyphens would be joined as a dash.
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in printable(cell)))
