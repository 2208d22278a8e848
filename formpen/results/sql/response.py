"""From linear predictors to what `predict` gives, in SQL: a mean, a probability or a class."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from formpen.data import levels
from formpen.errors import FormpenError
from formpen.families.base import MAX_EXPONENT
from formpen.model.model import Model
from formpen.results.sql.predictor import Predictor
from formpen.results.sql.writer import NULL, ONE, ZERO, Writer, case, number, polynomial, total
from formpen.text.phrases import listing

# (1 + z)·Φ(-z)·exp(z²/2) is a polynomial of this degree in (z - middle) / (z + middle), to 1e-14.
_TAIL_DEGREE, _TAIL_MIDDLE = 22, 5.0
# Beyond this, the hazard is so high that the event is certain.
_CERTAIN_LOG_HAZARD = 5.0


def prediction(model: Model, writer: Writer, kind: str, label: object) -> str:
    family, predictor = model.family, Predictor(model, writer)
    link = functools.partial(predictor.link, offset_sign=family.offset_sign)
    if kind == "class" and not family.classes:
        raise FormpenError(f'type="class" needs classes, not a {family.name} response.')
    has_one_link = kind == "link" and family.has_thresholds
    if label is not None and (kind == "class" or has_one_link or not family.by_class):
        raise FormpenError(
            "label= picks one class's prediction, but here there is only one value for a row."
        )
    if has_one_link:
        assert model.thresholds is not None
        sql = f"({number(model.thresholds[0])} - {link(model.raw[0])})"
    elif kind == "class":
        sql = _likeliest(model, writer, link)
    elif family.by_class:
        k = _position(model, label)
        sql = link(model.raw[k]) if kind == "link" else _probability(model, writer, link, k)
    else:
        sql = link(model.raw[0])
        sql = sql if kind == "link" else _mean(writer, family.link_name, sql)
    return case([(predictor.unusable(), NULL)], sql)


def _position(model: Model, label: object) -> int:
    labels = list(map(levels.label_of, model.family.classes))
    if label is not None and (found := levels.match([levels.label_of(label)], labels)[0]) >= 0:
        return int(found)
    problem = "one expression gives one value" if label is None else f"{label!r} is not a class"
    raise FormpenError(
        f"{problem}, and {model.response} has the classes {listing(labels, 12)}.",
        hint='Give one of them as label=, or ask for the likeliest with type="class".',
    )


def _probability(model: Model, writer: Writer, link: Callable[[np.ndarray], str], k: int) -> str:
    if model.family.has_thresholds:
        above, below = (
            _mean(writer, "logit", link(model.raw[j])) if 0 <= j < len(model.raw) else beyond
            for j, beyond in ((k, ONE), (k - 1, ZERO))
        )
        return f"({above} - {below})"
    others = np.delete(model.raw, k, axis=0) - model.raw[k]
    return f"(1e0 / {total([ONE, *(_exp(writer, link(raw)) for raw in others)])})"


def _likeliest(model: Model, writer: Writer, link: Callable[[np.ndarray], str]) -> str:
    """In a tie, the first."""
    family, labels = model.family, [_class(writer, label) for label in model.family.classes]
    if not family.by_class:
        is_event = f"{_mean(writer, family.link_name, link(model.raw[0]))} > 0.5e0"
        return case([(is_event, labels[1])], labels[0])
    if family.has_thresholds:
        scores = [_probability(model, writer, link, k) for k in range(len(labels))]
    else:
        scores = list(map(link, model.raw))
    branches = zip(scores[:-1], labels[:-1], strict=True)
    return case(branches, labels[-1], of=writer.extreme(scores, is_greatest=True))


def _class(writer: Writer, label: object) -> str:
    if isinstance(label, bool | np.bool_):
        return writer.truth(bool(label))
    if isinstance(label, int | np.integer):
        return str(label)
    return number(label) if isinstance(label, float) else writer.text(levels.label_of(label))


def _mean(writer: Writer, link_name: str, eta: str) -> str:
    match link_name:
        case "identity":
            return eta
        case "log":
            return writer.call("EXP", eta)
        case "logit":
            return f"(1e0 / (1e0 + {_exp(writer, f'(-{eta})')}))"
        case "cloglog":
            return f"(1e0 - {writer.call('EXP', f'-{_exp(writer, eta, _CERTAIN_LOG_HAZARD)}')})"
        case "probit":
            return _normal_probability(writer, eta)
    raise FormpenError(f"there is no SQL for the {link_name} link.", hint='Use type="link".')


def _exp(writer: Writer, x: str, most: float = MAX_EXPONENT) -> str:
    """Some databases stop the whole query where it overflows or underflows."""
    floored = writer.extreme([x, number(-MAX_EXPONENT)], is_greatest=True)
    return writer.call("EXP", writer.extreme([floored, number(most)], is_greatest=False))


def _normal_probability(writer: Writer, eta: str) -> str:
    """Few databases have Φ. The series reads η many times, so a subquery gives it a name."""
    from scipy.special import erfcx

    def smooth_part(share: Any) -> Any:
        z = _TAIL_MIDDLE * (1 + share) / (1 - share)
        return (1 + z) * erfcx(z / math.sqrt(2)) / 2

    chebyshev = np.polynomial.chebyshev
    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth_part, _TAIL_DEGREE))
    z, middle = writer.call("ABS", "probit_link"), number(_TAIL_MIDDLE)
    series = polynomial(f"(({z} - {middle}) / ({z} + {middle}))", coefficients)
    tail = f"{_exp(writer, f'-{z} * {z} / 2e0')} * {series} / (1e0 + {z})"
    probability = case([("probit_link < 0", tail)], f"1e0 - {tail}")
    return f"(SELECT {probability} FROM (SELECT {eta} AS probit_link) AS probit_row)"
