"""The summary as plain text, 88 columns wide."""

import re
from collections.abc import Sequence

from formpen.results.report.figures import shorten
from formpen.results.report.lines import Line
from formpen.text.display import display_width, printable

WIDTH = 88


def page(heading: list[str], omitted: list[str], footer: list[str], body: list[str]) -> str:
    top, rest, bottom = (
        [row for line in part for row in wrap(line)] for part in (heading, omitted, footer)
    )
    return "\n".join([*top, "", *body, *rest, *[""] * bool(body or rest), *bottom])


def wrap(sentence: str) -> list[str]:
    """Breaks between the items of a line that has them, and otherwise between words."""
    rows = [""]
    for item in re.split(r"(?<= ·) ", printable(sentence)):
        words = [item] if display_width(item) <= WIDTH - 2 else item.split(" ")
        for word in (shorten(word, WIDTH - 2) for word in words):
            if rows[-1] and display_width(f"{rows[-1]} {word}") > WIDTH:
                rows[-1] = rows[-1].removesuffix(" ·")
                rows.append(" ")
            rows[-1] += f" {word}" if rows[-1] else word
    return rows if sentence else []


def table(columns: Sequence[str], lines: Sequence[Line]) -> list[str]:
    widths = {
        column: max(display_width(column), widest)
        for column in columns
        if (widest := max((display_width(line.cells.get(column, "")) for line in lines), default=0))
    }
    labels = ["  " * line.is_level + printable(line.label) for line in lines]
    needed = max(
        (display_width(a) for a, line in zip(labels, lines, strict=True) if line.cells), default=0
    )
    room = max(min(needed, WIDTH - sum(width + 2 for width in widths.values())), 9)

    def row(label: str, cells: dict[str, str]) -> str:
        values = (pad(cells.get(c, ""), width, left=not c) for c, width in widths.items())
        return "  ".join([pad(shorten(label, room), room, left=True), *values]).rstrip()

    rows = [row("", {column: column for column in widths})] if widths else []
    for label, line in zip(labels, lines, strict=True):
        remark = shorten(line.remark, WIDTH - 22)
        remarked = f"{shorten(label, WIDTH - 2 - display_width(remark))}  {remark}".rstrip()
        rows.append(row(label, line.cells) if line.cells else remarked)
    return rows


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of one width, with nothing cut: the first cell to the left, the others to the right."""
    shown = [list(map(printable, row)) for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*shown, strict=True)]
    return ["  ".join(pad(c, widths[i], left=not i) for i, c in enumerate(row)) for row in shown]


def pad(cell: str, width: int, left: bool = False) -> str:
    spaces = " " * (width - display_width(cell))
    return cell + spaces if left else spaces + cell
