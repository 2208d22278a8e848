"""The summary of `| auto`: a line for each variable and pair, the most important first."""

from typing import NamedTuple

from formpen.model.choice import Choice
from formpen.model.model import Model
from formpen.results.report import remarks
from formpen.results.report.figures import number, shorten
from formpen.results.report.lines import Line
from formpen.text.phrases import counted, listing

COLUMNS = ("Shape", "Importance", "", "Slope")
# With the formula and the notes, these fill one screen.
_LINES, _LONGEST_FORMULA = 26, 1000
_DROPPED_LINES, _BAR = 5, 20


class Overview(NamedTuple):
    heading: list[str]
    omitted: list[str]
    footer: list[str]
    lines: list[Line]


def overview(model: Model, choice: Choice) -> Overview:
    kept = [c for c in choice.contributions if c.shape != "dropped"]
    dropped = [c for c in choice.contributions if c.shape == "dropped"]
    is_listed = len(dropped) <= min(_DROPPED_LINES, _LINES - len(kept))
    slopes, lines = _slopes(model), []
    # In a pair, a variable's slope depends on the other's value.
    paired = {name for c in kept if c.shape == "interaction" for name in c.variables}
    for contribution in kept[:_LINES]:
        label, (_, shape, deviation) = contribution.label, contribution
        bar = "■" * round(_BAR * deviation / (kept[0].deviation or 1))
        cells = {"Shape": shape, "Importance": number(deviation, 3), "": bar}
        if shape == "straight" and label in slopes and label not in paired:
            cells["Slope"] = number(slopes[label], 3)
        lines.append(Line(label, cells))
    lines += [Line(c.label, {"Shape": c.shape}) for c in dropped if is_listed]
    omitted = []
    if len(kept) > _LINES:
        omitted.append(f"{counted(len(kept) - _LINES, 'smaller term')} not shown.")
    if dropped and not is_listed:
        names = listing([c.label for c in dropped], 2 * _DROPPED_LINES)
        omitted.append(f"{counted(len(dropped), 'term')} dropped: {names}.")
    formula = shorten(str(model.formula), _LONGEST_FORMULA)
    _, rows, *_, quality = remarks.heading(model, full=False)
    scale = str(model.response) if model.family.quadratic else f"the {model.family.link_name}"
    scale = "the log hazard" if model.baselines else scale
    footer = [
        f"Importance is the SD, over the rows, of what a term adds to {scale}.",
        "plot() draws the terms, and summary(full=True) lists their coefficients.",
        *remarks.notes(model, with_dropped=False, with_codes=False),
    ]
    size = f"{len(kept):,} of {counted(len(choice.contributions), 'term')} kept"
    quality = " · ".join(
        [f"Formula chosen by auto, λ by REML · {size}", *quality.split(" · ")[1:][-1:]]
    )
    return Overview([formula, rows, quality], omitted, footer, lines)


def _slopes(model: Model) -> dict[str, float]:
    if len(model.beta) > 1:
        return {}
    lines = (e for e in model.units.effects if e.number and not e.is_curve)
    return {str(effect.variables[0].node): float(model.beta[0, effect.start]) for effect in lines}
