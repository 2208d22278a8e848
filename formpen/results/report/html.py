"""The summary as HTML. It takes the page's colours, so it suits light and dark themes alike."""

import html
from collections.abc import Sequence

from formpen.results.report.lines import Line
from formpen.text.display import printable

_STYLE = """<style>
.formpen{font-size:14px;line-height:1.4;max-width:60em;overflow-wrap:anywhere}
.formpen p{margin:.15em 0}
.formpen table{border-collapse:collapse;margin:.7em 0;font-size:inherit;color:inherit}
.formpen td{font-variant-numeric:tabular-nums}
.formpen tr{background:none!important}
.formpen th,.formpen td{padding:.1em .7em;text-align:right;white-space:nowrap;border:0}
.formpen thead th{border-bottom:1px solid #8888}
.formpen tbody th{text-align:left;white-space:normal;padding-left:0}
.formpen tbody th.level{font-weight:normal;padding-left:1.4em}
.formpen td.remark,.formpen td.stars{text-align:left}
.formpen .remark,.formpen .footer{opacity:.75}
.formpen .footer{font-size:90%}
.formpen .level+.remark{white-space:pre;font-family:monospace}
</style>"""


def page(
    heading: list[str],
    omitted: list[str],
    footer: list[str],
    tables: Sequence[tuple[Sequence[str], Sequence[Line]]],
) -> str:
    """Each of the tables is its columns and its lines."""
    return block(
        f"<p><code>{escape(heading[0])}</code></p>{_paragraphs(heading[1:])}"
        f"{''.join(_table(*table) for table in tables)}"
        f'{_paragraphs(omitted)}<div class="footer">{_paragraphs(footer)}</div>'
    )


def block(content: str) -> str:
    # The class names keep MathJax from typesetting users' dollar signs.
    return f'<div class="formpen tex2jax_ignore mathjax_ignore">{_STYLE}{content}</div>'


def _table(columns: Sequence[str], lines: Sequence[Line]) -> str:
    used = [column for column in columns if any(line.cells.get(column) for line in lines)]
    head = "".join(f"<th>{escape(column)}</th>" for column in ["", *used])
    body = "".join(_row(line, used) for line in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def escape(text: str) -> str:
    return html.escape(printable(text))


def _paragraphs(sentences: Sequence[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def _row(line: Line, columns: Sequence[str]) -> str:
    label = f'<th class="{"level" if line.is_level else "term"}">{escape(line.label)}</th>'
    if not line.cells:
        remark = f'<td class="remark" colspan="{len(columns)}">{escape(line.remark)}</td>'
        return f"<tr>{label}{remark}</tr>"
    cells = (
        ("<td>" if column else '<td class="stars">') + f"{escape(line.cells.get(column, ''))}</td>"
        for column in columns
    )
    return f"<tr>{label}{''.join(cells)}</tr>"
