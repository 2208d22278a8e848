"""The cells of a summary's table for one coefficient."""

from collections.abc import Sequence

import numpy as np

from formpen.coding.units import Effect
from formpen.model.covariance import fewest_df
from formpen.model.model import Model
from formpen.results.report.figures import MOST_DIGITS, number, p_value, shorten, stars
from formpen.results.report.table import tests, wald

# Equally common classes have intercepts of 0, which centring leaves as rounding below this.
_ROUNDING = 1e-12
# Beyond these, a statistic would widen its column, and exp() would overflow.
_WIDEST_STATISTIC, _LARGEST_EXPONENT = 1e4, 700
# Three digits would show the ratio of a smaller effect as 1.00, so it gets more.
_RATIO_NEAR_ONE = 0.01


class CoefficientCells:
    """For some sets of coefficients: one in full, or several classes side by side."""

    def __init__(self, model: Model, sets: Sequence[int]) -> None:
        family, self._model, self._sets = model.family, model, list(sets)
        self.is_single = len(sets) == 1
        self._tests = tests(model)
        self._statistic = "t" if model.uses_t else "z"
        self._estimates = ["Estimate"]
        if len(model.beta) > 1:
            # The more classes share the page, the less room each title has.
            room = 9 if len(sets) > 4 else 13 if len(sets) == 4 else 16
            titles = [f"[{shorten(str(family.classes[k]), room)}]" for k in sets]
            self._estimates = [
                title + "'" * titles[:i].count(title) for i, title in enumerate(titles)
            ]
        # Beside a bootstrap's four columns there is no room for ratios.
        self._ratio = None if model.resampled else family.ratio_name
        tail = (1 - model.resampled.level) / 2 if model.resampled else 0
        self._range = [f"{100 * share:.4g}%" for share in (tail, 1 - tail)]
        self.columns = [*self._estimates, *filter(None, [self._ratio]), *self._range, "Kept"]
        self.columns += ["Std. error", self._statistic, "p", ""]
        self.columns += ["Per SD", "Step", "Step kept", "Rows"]

    def of(self, at: int, is_effect: bool = True) -> dict[str, str]:
        values, first = self._model.beta[self._sets, at], self._sets[0]
        if not is_effect and len(self._model.beta) > 1:
            values = np.where(np.abs(values) < _ROUNDING, 0.0, values)
        cells = dict(zip(self._estimates, map(number, values), strict=True))
        if self._ratio and is_effect:
            cells[self._ratio] = _ratio(values[0])
        if self._tests:
            cells |= self._tested(*(column[first, at] for column in self._tests.values()))
        if self._model.implied[self._sets, at].any():
            cells[""] = "implied"
        if resampled := self._model.resampled:
            cells |= {
                name: number(ends[first, at], 3)
                for name, ends in zip(self._range, (resampled.lower, resampled.upper), strict=True)
            }
            step = resampled.step_selected[first, at]
            if not np.isnan(step):
                cells["Step kept"] = f"{step:.0%}"
            elif is_effect and self._model.lam and resampled.selected[first, at] > 0:
                cells["Kept"] = f"{resampled.selected[first, at]:.0%}"
        return cells

    def of_combination(self, values: np.ndarray, error: float, effect: Effect) -> dict[str, str]:
        """For a sum of coefficients that stands beside an effect's own."""
        cells = dict(zip(self._estimates, map(number, values), strict=True))
        if self._ratio:
            cells[self._ratio] = _ratio(values[0])
        if error > 0:
            df = np.array(fewest_df(self._model, [effect]))
            found = wald(self._model, values[0], np.array(error), df)
            cells |= self._tested(*map(float, found.values()))
        return cells

    def of_threshold(self, at: int) -> dict[str, str]:
        model = self._model
        assert model.thresholds is not None
        cells = {"Estimate": number(model.thresholds[at])}
        if model.resampled:
            ends = model.resampled.threshold_range[:, at]
            cells |= {name: number(end, 3) for name, end in zip(self._range, ends, strict=True)}
        if model.inference:
            found = wald(model, model.thresholds, model.inference.threshold_errors)
            cells |= self._tested(found["std_error"][at], found["statistic"][at], np.nan)
        return cells

    def _tested(self, error: float, statistic: float, p: float) -> dict[str, str]:
        written = f"{statistic:.2f}" if abs(statistic) < _WIDEST_STATISTIC else number(statistic, 2)
        return {
            "Std. error": number(error),
            self._statistic: written,
            "p": p_value(p),
            "": stars(p),
        }


def _ratio(effect: float) -> str:
    if effect >= _LARGEST_EXPONENT:
        return "inf"
    if not 0 < abs(effect) < _RATIO_NEAR_ONE:
        return number(np.exp(effect), 3)
    decimals = max(4, -int(np.floor(np.log10(abs(effect)))))
    if decimals > MOST_DIGITS:
        return f"1{effect:+.0e}"
    return f"{np.exp(effect):.{decimals}f}"
