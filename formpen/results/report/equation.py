"""The fitted equation in original units, as text and as LaTeX."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from formpen.coding.variables import MISSING, Factor, Numeric, Smooth, Variable
from formpen.model.model import Model
from formpen.results.report.text import WIDTH
from formpen.text.display import display_width, printable

# Forty rows of three summands: more would scroll past a screen, and be slow to typeset.
_MOST_TYPESET = 120
_LATEX = {char: f"\\{char}" for char in "#$%&_{} "} | {
    "\\": r"\backslash ",
    "^": r"\hat{\ }",
    "~": r"\sim ",
}

# A coefficient, and the names that it multiplies.
_Summand = tuple[float, tuple[str, ...]]
# These many digits give back any float exactly.
_FLOAT_DIGITS = 17


class Equation(str):
    """Text, which a notebook shows typeset."""

    latex: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return self.latex


def equation(model: Model, digits: int | None) -> Equation:
    digits = digits or _enough_digits(model)
    lines, typeset = [], []
    for left, beta in zip(model.family.left_sides(str(model.response)), model.beta, strict=True):
        summands = list(_summands(model, beta)) or [(0.0, ())]
        pieces = [_written(summand, i == 0, digits, False) for i, summand in enumerate(summands)]
        lines += _wrapped(f"{printable(left)} =", pieces)
        pieces = [_written(s, i == 0, digits, True) for i, s in enumerate(summands[:_MOST_TYPESET])]
        pieces += [r"+ \cdots"] * (len(summands) > _MOST_TYPESET)
        rows = (" ".join(pieces[i : i + 3]) for i in range(0, len(pieces), 3))
        typeset.append(f"{_upright(left)} = {{}} & " + r" \\ & ".join(rows))
    remarks = _class_probabilities(model, digits) if model.family.by_class else []
    remarks += ["where a missing number counts as 0"] * model.fills_numbers
    if any(term.has_own_lambda for term in model.selected):
        remarks.append(
            'where each smooth is the curve that plot("effects") draws, up to a constant'
        )
    lines += remarks
    typeset += [f"& {_upright(line)}" for line in remarks]
    result = Equation("\n".join(lines))
    result.latex = r"$$\begin{aligned}" + r" \\ ".join(typeset) + r"\end{aligned}$$"
    return result


def _class_probabilities(model: Model, digits: int) -> list[str]:
    name = printable(str(model.response))
    if model.thresholds is None:
        return [f"P({name} = class) is proportional to exp(score)"]
    cuts = zip(model.family.classes, model.thresholds, strict=False)
    return [
        f"logit P({name} <= {printable(str(label))}) = {cut:.{digits}g} - latent {name}"
        for label, cut in cuts
    ]


def _enough_digits(model: Model) -> int:
    """Five, and those that cancel when a variable lies far from 0 for its variance."""
    layout, statistics, lost = model.design.design_spec.layout, model.design.statistics, 0.0
    for effect in model.units.effects:
        distances = [
            _distance(variable, statistics.variance[0, layout.starts[index,]])
            for index, variable in zip(effect.indices, effect.variables, strict=True)
            if isinstance(variable, Numeric)
        ]
        lost = max(lost, sum(math.log10(max(distance, 1)) for distance in distances))
    return min(5 + int(lost), _FLOAT_DIGITS)


def _distance(variable: Numeric, variance: float) -> float:
    if isinstance(variable, Smooth):
        low, high = variable.extent
        power = variable.value_width if variable.basis.name == "poly" else 0
        return (abs(low + high) / (high - low)) ** power
    return abs(variable.shift) / math.sqrt(variance or math.inf)


def _multiplied(variable: Variable) -> list[str]:
    if isinstance(variable, Factor):
        return [f"[{variable.label} = {level}]" for level in variable.levels]
    return variable.value_names + [f"[{variable.label} = {MISSING}]"] * variable.has_missing


def _summands(model: Model, beta: np.ndarray) -> Iterator[_Summand]:
    for effect in model.units.effects:
        if effect.is_smoothed:
            if effect.terms and beta[effect.start : effect.stop].any():
                yield 1.0, (effect.title,)
            continue
        sides = list(map(_multiplied, effect.variables))
        values = beta[effect.start : effect.stop].tolist()
        yield from (pair for pair in zip(values, itertools.product(*sides), strict=True) if pair[0])
    for offset in model.design.design_spec.offsets:
        yield 1.0, (str(offset),)


def _written(summand: _Summand, is_first: bool, digits: int, latex: bool) -> str:
    value, names = summand
    size = f"{abs(value):.{digits}g}"
    if latex and "e" in size:
        mantissa, exponent = size.split("e")
        size = rf"{mantissa} \times 10^{{{int(exponent)}}}"
    factors = [size] * (abs(value) != 1 or not names)
    factors += map(_upright if latex else printable, names)
    sign = ("-" if is_first else "- ") if value < 0 else "" if is_first else "+ "
    return sign + (r" \cdot " if latex else " * ").join(factors)


def _upright(text: str) -> str:
    return r"\mathrm{" + "".join(_LATEX.get(char, char) for char in printable(text)) + "}"


def _wrapped(start: str, pieces: list[str]) -> list[str]:
    lines = [start]
    for piece in pieces:
        if display_width(lines[-1]) + display_width(piece) >= WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}"
    return lines
