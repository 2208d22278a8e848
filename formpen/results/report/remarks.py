"""The sentences above and below a summary's table."""

import itertools
import math
import re

from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.codings import Dummy, FactorCoding
from formpen.coding.records import centres_and_scales
from formpen.coding.variables import Factor, Numeric
from formpen.families import Family
from formpen.families.negbin import NegativeBinomial
from formpen.model.model import Model
from formpen.results.report.figures import STARS, number, shorten
from formpen.text.phrases import counted, listing

# Four lines of the summary.
_LONGEST_FORMULA = 340
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d\d")
# A few dates may well be meant as categories, such as the waves of a survey.
_FEW_DATES = 10
_DAYS_A_YEAR = 365.25
# By whether a part is centred, and whether it is scaled.
_SCALINGS = {
    (True, True): "standardized",
    (False, True): "scaled but not centred",
    (True, False): "centred but not scaled",
}
# A few items are read at a glance, and a dozen fill a line or two; longer lists are cut.
_FEW, _MOST_LISTED = 3, 12
# Folds that agree exactly differ by less than this share of the error, which is no standard error.
_ROUNDING = 1e-9


def heading(model: Model, full: bool) -> list[str]:
    family = model.family
    response = f"{family.title.capitalize()} ({family.link_name})"
    if family.by_class:
        response += f", {len(family.classes)} classes"
        response += f" against {family.classes[0]}" * (len(model.beta) > 1 and not model.is_shrunk)
    elif family.classes:
        response += f", event {model.response} = {family.classes[1]}"
    elif baselines := model.baselines:
        response = f"{family.title.capitalize()}, {counted(model.events, 'event')}"
        response += f" ({model.response} = {family.settings['event']})"
        response += f" in {len(baselines.labels):,} strata" * (len(baselines.labels) > 1)
    size = counted(model.rows, "row")
    if model.cases != model.rows:
        size = f"{counted(model.cases, 'case')} in {size}"
    if weights := "".join(model.weighted_by[:1]):
        size += f", weighted by {weights}"
    elif model.is_weighted:
        size += ", weighted"
    if model.dropped:
        size += f" ({model.dropped_rows:,} dropped: {_causes(model)})"
    return [
        written_out(model, full),
        f"{response} · {size}",
        *_shape(family),
        *_choice(model),
        _quality(model),
    ]


def _shape(family: Family) -> list[str]:
    """With the variance, since others' "dispersion" is θ as often as 1/θ."""
    if not isinstance(family, NegativeBinomial):
        return []
    value = "∞" if math.isinf(family.shape) else number(family.shape)
    if not family.estimates_shape:
        value = f"{family.shape:g} as given"
    elif not math.isnan(family.std_error):
        value += f" ± {number(family.std_error, 2)}"
    return [f"Variance μ + μ²/θ, with θ = {value}"]


def written_out(model: Model, full: bool = True) -> str:
    """The formula with every coding spelled out; neighbours that are coded alike share a call."""
    design_spec, formula = model.design.design_spec, model.formula
    pieces = [] if design_spec.intercept else ["0"]
    for block, members in itertools.groupby(design_spec.terms, lambda term: term.block):
        terms = _written_terms(list(members), full)
        pieces += [f"block({', '.join(terms)})"] if block else terms
    if not full and len(pieces) > _MOST_LISTED:
        pieces[_MOST_LISTED - 2 :] = [f"… {len(pieces) - _MOST_LISTED + 2:,} more"]
    pieces += [f"offset({node})" for node in design_spec.offsets]
    if model.baselines and (strata := model.baselines.variables):
        pieces.append(f"strata({', '.join(map(str, strata))})")
    right = " + ".join(pieces or ["1"])
    penalty = "" if formula.penalty is None else f" | {formula.penalty}"
    if not full:
        right, penalty = shorten(right, _LONGEST_FORMULA), shorten(penalty, _LONGEST_FORMULA // 2)
    return f"{formula.response} ~ {right}{penalty}"


def _written_terms(terms: list[CodedTerm], full: bool) -> list[str]:
    def coding(term: CodedTerm) -> object:
        return term.parts[0].coding.call if len(term.parts) == 1 and not term.is_random else term

    pieces: list[str] = []
    for _, run in itertools.groupby(terms, coding):
        alike = list(run)
        if len(alike) <= _FEW:
            pieces += map(str, alike)
            continue
        shown = alike if full or len(alike) <= _MOST_LISTED else alike[: _FEW + 1]
        names = [str(term.parts[0].variable.node) for term in shown]
        names += [f"… {len(alike) - len(shown):,} more"] * (shown is not alike)
        pieces.append(alike[0].parts[0].coding.written(", ".join(names)))
    return pieces


def _causes(model: Model) -> str:
    if len(model.dropped) == 1:
        return next(iter(model.dropped))
    ranked = sorted(model.dropped.items(), key=lambda item: -item[1])
    return listing((f"{cause} in {count:,}" for cause, count in ranked), 4)


def _choice(model: Model) -> list[str]:
    curve = model.curve
    if model.refit_of is not None:
        return [
            f"Unpenalized refit of the terms and merged levels of λ = {number(model.refit_of, 3)}"
        ]
    if model.lam is None:
        return ["Each λ by REML"] * bool(model.components)
    line = f"λ = {number(model.lam, 3)}" + ("" if model.alpha is None else f", α = {model.alpha:g}")
    line += relax_remark(model.relax)
    if curve and len(curve.lam) == 1:
        line = line.replace(", ", " as given · ", 1)
    if curve is None:
        return [line]
    best, simple = curve.best, curve.within_one_se
    (_, share), (_, least) = curve.pick("min"), curve.pick("1se")
    lowest = f"best: λ = {number(curve.lam[best], 3)}{relax_remark(share)}"
    if model.lam not in (curve.lam[best], curve.lam[simple]):
        return [f"{line} as given · {curve.method} had its {lowest}"]
    at = best if model.lam == curve.lam[best] else simple
    curve = curve.of_blend(model.relax)
    error = f"{curve.measure} {number(curve.mean[at], 3 if curve.edf is None else 5)}"
    if curve.se[at] > _ROUNDING * abs(curve.mean[at]):
        error += f" ± {number(curve.se[at], 2)}"
    if curve.edf is not None:
        error += f" with {number(curve.edf[at], 3)} effective degrees of freedom"
    if at != best or (at == simple and share != model.relax == least):
        return [f"{line} by the 1-SE rule, {curve.method} · {error} · {lowest}"]
    other = f" · 1-SE rule: λ = {number(curve.lam[simple], 3)}{relax_remark(least)}"
    return [f"{line} by {curve.method} · {error}{other * (simple != best)}"]


def relax_remark(share: float | None) -> str:
    return "" if share is None else f", relax = {share:g}"


def _quality(model: Model) -> str:
    pieces, inference, terms = [], model.inference, model.design.design_spec.terms
    if model.lam:
        pieces.append(f"{len(model.selected):,} of {counted(len(terms), 'term')} kept")
    if model.baselines:
        if inference:
            pieces.append(f"Log partial likelihood {model.log_likelihood:,.2f}")
        concordance = "unknown" if math.isnan(model.concordance) else f"{model.concordance:.3f}"
        return " · ".join([*pieces, f"concordance {concordance}{' in training' * model.is_shrunk}"])
    if inference and model.family.quadratic:
        pieces.append(f"Residual SD {number(inference.dispersion**0.5) or 'unknown'}")
    elif inference:
        pieces.append(f"Deviance {number(model.deviance)}")
    if inference:
        pieces[-1] += f" on {inference.residual_df:,.0f} degrees of freedom"
    if inference and inference.kind == "quasi":
        pieces.append(f"dispersion {number(inference.dispersion, 3)}")
    if model.null_deviance > 0:
        share = round(1 - model.deviance / model.null_deviance, 10) + 0.0
        explained = (
            f"R² {share:.3f}" if model.family.quadratic else f"{share:.1%} of deviance explained"
        )
        pieces.append(explained + " in training" * model.is_shrunk)
    return " · ".join(pieces)


def notes(model: Model, with_dropped: bool = True, with_codes: bool = True) -> list[str]:
    found, layout = list(model.notes), model.design.design_spec.layout
    if model.dropped and with_dropped:
        found.insert(0, f"{counted(model.dropped_rows, 'row')} dropped: {_causes(model)}.")
    if codes := [v.label for v in layout.numerics if v.like_codes and with_codes]:
        found.append(
            f"A few small integers, used as a number: {listing(codes, 4)}. "
            "For category codes, write dummy() or bdiff()."
        )
    if dates := [factor.label for factor in layout.factors if _holds_dates(factor)]:
        found.append(
            f"Dates as text, with an effect for each: {listing(dates, 4)}. "
            "For a trend, write the column bare, with dates such as 2024-01-31."
        )
    if in_days := [variable.label for variable in layout.numerics if variable.in_days]:
        found.append(f"Counted in days, dates from 1970-01-01: {listing(in_days, 4)}.")
        slopes = zip(model.units.names, model.beta[0].tolist(), strict=True)
        yearly = [
            f"{name} {number(slope * _DAYS_A_YEAR)}"
            for name, slope in slopes
            if slope and name in in_days
        ]
        found[-1] += f" Per year: {listing(yearly, 4)}." * (bool(yearly) and len(model.beta) == 1)
    return found


def _holds_dates(factor: Factor) -> bool:
    return len(factor.answers) > _FEW_DATES and all(map(_DATE.match, factor.answers))


def footer(model: Model, full: bool) -> list[str]:
    design_spec = model.design.design_spec
    line = "Original units. "
    if model.lam:
        free = ["intercept"] * (design_spec.intercept and not model.baselines)
        free += [term.label for term in design_spec.terms if not term.penalized]
        line += f"Minimized {model.objective}" + (
            f"; {listing(free, 5)} not penalized." if free else "."
        )
        if model.relax:
            line += f" Then moved {model.relax * 100:g}% of the way to its unpenalized refit."
        if model.components:
            line += " Random effects keep their REML variances, whatever λ is."
    elif model.components:
        line += "Minimized the deviance + λ Σθ² for each λ."
    else:
        line += f"No penalty: minimized {model.objective}."
    lines = [line, _scaling(model)]
    inferred = [factor for factor in design_spec.layout.factors if factor.order_inferred]
    orders = [f"{f.label}: {_order(f)}" for f in inferred]
    if orders:
        lines.append(f"Order read from the labels: {'; '.join(orders if full else orders[:_FEW])}")
        lines[-1] += "." if full or len(orders) <= _FEW else f"; and {len(orders) - _FEW:,} more."
    if model.thresholds is not None:
        lines.append(f"logit P({model.response} ≤ class) is its cut-point minus the effects.")
    if resampled := model.resampled:
        penalized = (
            f"{'relaxed' if model.relax else 'penalized'} estimate at this λ, "
            "not a confidence interval. "
            "Kept: how often an effect, or a step from the level before, was not 0"
        )
        what = penalized if model.is_shrunk else "estimate"
        lines.append(f"Percentiles over {resampled.description}: the spread of the {what}.")
    if model.fills_numbers:
        lines.append(
            "A number's (missing) is the whole effect of a gap, in place of estimate × value."
        )
    listed = (e for e in model.units.effects if not e.is_smoothed)
    if model.implied.any() and any(model.implied[:, e.start : e.stop].any() for e in listed):
        lines.append("Implied: no effect of its own, only what an interaction's centring leaves.")
    by_default = "HC0" if model.baselines else "HC3"
    if model.inference and model.inference.clusters:
        count = model.inference.clusters
        lines.append(
            f"Errors clustered by {model.inference.clustered_by} ({model.inference.kind}): "
            f"{count:,} clusters, so t has {counted(count - 1, 'degree')} of freedom."
        )
    elif model.inference and model.inference.kind == by_default and model.is_weighted:
        lines.append(
            f"Sandwich errors ({by_default}), as the rows are weighted; "
            'se="model" gives the others.'
        )
    elif model.inference and model.inference.kind.startswith("HC"):
        flaw = "a wrong model" if model.baselines else "unequal variances"
        lines.append(f"Sandwich errors ({model.inference.kind}), robust to {flaw}.")
    if model.inference and model.inference.kind == "quasi":
        dispersion = model.inference.dispersion
        lines.append(
            f"Overdispersed: the variance is {number(dispersion, 3)} times the family's, "
            f"so the errors are scaled by {number(dispersion**0.5, 3)}."
        )
        if model.family.name == "poisson":
            lines[-1] += f" To model that variance, write negbin({model.response})."
    if model.inference and model.inference.kind == "bayes":
        lines.append("Errors are Bayesian, given each λ; penalized coefficients have no tests.")
    elif model.inference and model.components:
        lines.append("Errors are given each λ; penalized coefficients have no tests.")
    if any(term.is_random for term in design_spec.terms) and not full:
        lines.append("Each group's effect is in fit.coef.")
    if model.inference:
        lines.append(f"Stars: {', '.join(f'{mark} p < {limit}' for limit, mark in STARS)}.")
    return [line for line in lines if line] + notes(model, with_dropped=False)


def _order(factor: Factor) -> str:
    levels = [shorten(level, 20) for level in factor.answers]
    return " < ".join(levels if len(levels) <= 2 * _FEW else [*levels[:_FEW], "…", levels[-1]])


def _scaling(model: Model) -> str:
    kinds: dict[str, dict[int, Part]] = {}
    plain: dict[str, None] = {}
    for term in model.design.design_spec.terms:
        for part in term.parts:
            if part.scaled or part.centred:
                kind = _SCALINGS[part.centred, part.scaled]
                kinds.setdefault(kind, {})[part.index] = part
            else:
                plain[_plain_kind(part)] = None
    pieces = [_scaled(model, list(parts.values()), kind) for kind, parts in kinds.items()]
    if plain:
        *most, last = plain
        pieces.append(f"{', '.join(most)}{' and ' * bool(most)}{last} not scaled")
        pieces[0] = pieces[0] if kinds else pieces[0].capitalize()
    return "; ".join(pieces) + "." * bool(pieces)


def _plain_kind(part: Part) -> str:
    if part.variable.is_smooth:
        return "bases"
    if isinstance(part.variable, Numeric):
        return "indicators" if part.variable.indicator else "raw numbers"
    if isinstance(part.coding, FactorCoding) and part.coding.step:
        return "steps"
    return "indicators" if isinstance(part.coding, Dummy) else "contrasts"


def _scaled(model: Model, parts: list[Part], kind: str) -> str:
    if len(parts) > 2 or any(part.value_width != 1 or part.variable.is_smooth for part in parts):
        return f"{listing((part.variable.label for part in parts), 4)} {kind}"
    pieces, layout = [], model.design.design_spec.layout
    for part in parts:
        (centre, *_), (scale, *_) = centres_and_scales(part, layout, model.design.statistics)
        facts = [f"mean {number(centre, 3)}"] * part.centred
        facts += [f"SD {number(scale, 3)}"] * part.scaled
        pieces.append(f"{part.variable.label} {kind} ({', '.join(facts)})")
    return "; ".join(pieces)
