"""The summary's table of the terms that have a λ of their own."""

import numpy as np

from formpen.coding.variables import Factor
from formpen.model.model import Model
from formpen.results.report.figures import number
from formpen.results.report.lines import Line

VARIANCE_COLUMNS = ["Groups", "edf", "λ", "SD"]
# A third of a screen.
_MOST_SHOWN = 12


def variance_lines(model: Model, full: bool) -> list[Line]:
    lines, terms = [], model.design.design_spec.terms
    for component in model.components if full else model.components[:_MOST_SHOWN]:
        lam = "∞" if np.isinf(component.lam) else number(component.lam, 3)
        cells, term = {"edf": f"{component.edf:,.1f}", "λ": lam}, terms[component.terms[0]]
        if term.is_random and isinstance(groups := term.parts[-1].variable, Factor):
            count = np.count_nonzero(groups.rows[: len(groups.answers)])
            cells |= {"Groups": f"{count:,}", "SD": number(component.sd)}
        lines.append(Line(component.name, cells))
    if hidden := len(model.components) - len(lines):
        lines.append(Line(f"… {hidden:,} more", remark="in fit.components"))
    if model.inference and model.family.quadratic and any(term.is_random for term in terms):
        lines.append(Line("Residual", {"SD": number(model.inference.dispersion**0.5)}))
    return lines
