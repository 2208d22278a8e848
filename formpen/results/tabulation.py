"""`tabulate`: several fits side by side."""

import math
import numbers
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from formpen.errors import FormpenError
from formpen.results.fit import Fit
from formpen.results.report.figures import STARS, number, stars
from formpen.results.report.side_by_side import Row, Tabulation

# Significant digits; a float holds no more.
_MOST_DIGITS = 17
# Each statistic's title, and how it is written. Only differences of the last three mean anything.
_STATISTICS = {
    "n_obs": ("Observations", ",.0f"),
    "events": ("Events", ",.0f"),
    "r_squared": ("R²", ".3f"),
    "concordance": ("Concordance", ".3f"),
    "theta": ("θ", ".3g"),
    "deviance_explained": ("Deviance explained", ".3f"),
    "log_likelihood": ("Log-likelihood", ",.1f"),
    "aic": ("AIC", ",.1f"),
    "bic": ("BIC", ",.1f"),
}
_MARKS = [(limit, mark) for limit, mark in STARS if mark.startswith("*")]


def tabulate(
    fits: Iterable[Fit] | Mapping[str, Fit], *, ratio: bool = False, digits: int = 3
) -> Tabulation:
    """A column for each fit, with standard errors beneath; a dict's keys are the titles.

    ratio: odds, rate, hazard or mean ratios, with 95% intervals. digits: significant digits.
    The result prints as text, and has `text`, `html`, `markdown` and `latex`.
    """
    named = _named(fits)
    if not (isinstance(digits, numbers.Integral) and 1 <= digits <= _MOST_DIGITS):
        raise FormpenError(f"digits must be from 1 to {_MOST_DIGITS}, not {digits!r}.")
    columns = [_cells(fit, ratio, digits) for _, fit in named]
    # The coefficients of one term stay together, whichever fit they first come in.
    by_term: dict[tuple[str, str], dict[str, None]] = {}
    for column in columns:
        for term, label in column:
            by_term.setdefault(term, {})[label] = None
    body = []
    for term, label in ((term, label) for term, labels in by_term.items() for label in labels):
        above, below = zip(*(c.get((term, label), ("", "")) for c in columns), strict=True)
        body += [Row(label, above), *[Row("", below)] * any(below)]
    models = [fit._model for _, fit in named]
    stats = pd.DataFrame([fit.stats for _, fit in named])
    about = [Row("Response", tuple(str(model.response) for model in models))]
    about += [Row("Family", tuple(model.family.title for model in models))]
    foot = [row for row in about if len(set(row.cells)) > 1]
    foot += [Row("Errors", tuple(map(_errors, (fit for _, fit in named))))]
    foot += [Row("λ", tuple(number(model.lam, digits) if model.lam else "" for model in models))]
    for key, (title, form) in _STATISTICS.items():
        values = stats.get(key, ())
        foot.append(Row(title, tuple("" if math.isnan(v) else format(v, form) for v in values)))
    head = Row("", tuple(title for title, _ in named))
    foot = [row for row in foot if any(row.cells)]
    return Tabulation(head, body, foot, _notes([fit for _, fit in named], ratio))


def _named(fits: object) -> list[tuple[str, Fit]]:
    listed = [fits] if isinstance(fits, str) or not isinstance(fits, Iterable) else fits
    if isinstance(listed, Mapping):
        named = [(str(title), fit) for title, fit in listed.items()]
    else:
        named = [(f"({place})", fit) for place, fit in enumerate(listed, 1)]
    for _, fit in named:
        if not isinstance(fit, Fit):
            raise FormpenError(f"tabulate takes a list or a dict of fits, not of {fit!r:.40}.")
    if not named:
        raise FormpenError("tabulate needs at least one fit.")
    return named


def _cells(
    fit: Fit, ratio: bool, digits: int
) -> dict[tuple[tuple[str, str], str], tuple[str, str]]:
    """By class and term, and by label: the estimate, and what stands beneath it."""
    model, table = fit._model, fit.table(ratio=ratio)
    # The coefficients of a basis, or of a random effect's groups, mean nothing one by one.
    whole = {}
    for effect in model.units.effects:
        if effect.terms and all(term.is_random for term in effect.terms):
            whole[effect.label] = ""
        elif effect.is_hidden or any(variable.is_smooth for variable in effect.variables):
            whole[effect.label] = "" if effect.is_hidden else effect.title
    spreads = {part.name: part.sd for part in model.components if not math.isnan(part.sd)}
    is_kept = (table["estimate"] != float(ratio)).to_numpy()
    is_kept = is_kept | (table["std_error"] > 0).to_numpy() if "std_error" in table else is_kept
    table, cells = table[is_kept], {}
    for name, row in zip(table.index, table.to_dict("records"), strict=True):
        which, term = f"{row['class']}: " if "class" in row else "", row["term"]
        if term in whole:
            if whole[term]:
                cells[(which, term), which + whole[term]] = ("smooth", "")
            continue
        p, error = row.get("p_value", np.nan), row.get("std_error", np.nan)
        estimate = number(row["estimate"], digits) + stars(p).strip(".")
        below = f"({number(error, digits)})" if error > 0 else ""
        if ratio and below:
            below = f"[{number(row['lower'], digits)}, {number(row['upper'], digits)}]"
        cells[(which, term), which + name] = (estimate, below)
    for name, sd in spreads.items():
        cells[("", name), f"SD of {name}"] = (number(sd, digits), "")
    return cells


def _errors(fit: Fit) -> str:
    inference = fit._model.inference
    if inference and inference.clusters:
        return f"by {inference.clustered_by}"
    return inference.kind if inference and inference.kind not in ("model", "bayes") else ""


def _notes(fits: list[Fit], ratio: bool) -> list[str]:
    models, notes = [fit._model for fit in fits], []
    if any(model.inference for model in models):
        what = "Ratios, with 95% intervals" if ratio else "Standard errors in parentheses"
        notes.append(f"{what}. " + ", ".join(f"{mark} p < {limit}" for limit, mark in _MARKS))
    if any(model.lam for model in models):
        notes.append("A fit with a λ is shrunk and has no tests; what it drops is left blank.")
    effects = (effect for model in models for effect in model.units.effects)
    if any(len(e.variables) > 1 and not any(t.is_random for t in e.terms) for e in effects):
        notes.append("Beside an interaction, a line holds with the others at 0 or their reference.")
    if any(model.components for model in models):
        notes.append("Terms shrunk by REML have no errors, and the likelihood is conditional.")
    if any(model.refit_of is not None for model in models):
        notes.append("The tests of a refit are optimistic, since the same rows chose its terms.")
    if not all(model.converged for model in models):
        notes.append("Not every fit converged.")
    if len({model.cases for model in models}) > 1:
        notes.append("The fits differ in their rows, so their likelihoods cannot be compared.")
    return notes
