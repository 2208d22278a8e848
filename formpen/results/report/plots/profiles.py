"""What one panel of the effects plot shows: a partial effect on a grid, with its band."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, special

from formpen.coding.units import Effect
from formpen.model.covariance import fewest_df
from formpen.model.model import Inference
from formpen.results.partial_effects import Grid
from formpen.results.sweeps import Sweep, Sweeps

LEVEL = 0.95
# More lines than this, each with a band, cannot be told apart.
MOST_LINES = 8
_MOST_MAPS = 4
# A heat map is blank further from every row than this share of its sides, as in mgcv.
_TOO_FAR = 0.1


class Profile:
    """Arrays are (sets, *points): first along the x axis, then for each line or up a heat map."""

    def __init__(self, sweeps: Sweeps, names: Sequence[str], effects: list[Effect]) -> None:
        self.model, self.effects, self._sweeps = sweeps.model, effects, sweeps
        self.title = " × ".join(sweeps.named(name).label for name in names)
        names = sorted(names, key=lambda name: self._claim_to_x(sweeps.named(name)), reverse=True)
        sides = [sweeps.named(name) for name in names]
        self.is_surface = len(sides) > 1 and not sides[1].levels
        self.averaged = [side for side in sides[2:] if not side.levels]
        self._names = [name for name in names if sweeps.named(name) not in self.averaged]
        self.sides = list(map(sweeps.named, self._names))
        self.x = self.sides[0]
        # Of the factors that have a line for each level, only the commonest levels are drawn.
        factors = sum(bool(side.levels) for side in self.sides[1:])
        most = max(2, int((_MOST_MAPS if self.is_surface else MOST_LINES) ** (1 / max(factors, 1))))
        kept = [
            np.sort(np.argsort(-s.shares, kind="stable")[:most])
            if s.levels and s is not self.x
            else slice(None)
            for s in self.sides
        ]
        self.points = [side.points[own] for side, own in zip(self.sides, kept, strict=True)]
        self._shares = [side.shares[own] for side, own in zip(self.sides, kept, strict=True)]
        self._grid = Grid(sweeps, self._names, self.points)
        self.base = self._base()
        self._to_sets = np.linalg.pinv(self.model.family.loadings.T)
        whole = self._to_sets @ self.model.raw
        self._weights = self._reference(np.isfinite(self._grid.times(whole)[0]))
        self.values = self._relative(whole)

    @property
    def group_names(self) -> list[str]:
        pairs = zip(self.sides[1:], self.points[1:], strict=True)
        labels = ([side.level_name(int(k)) for k in at] for side, at in pairs if side.levels)
        return [", ".join(cell) for cell in itertools.product(*labels)]

    @property
    def size(self) -> float:
        """The SD over the rows; of an interaction, without what each column does alone."""
        values, shares = np.nan_to_num(self.values), [s / s.sum() for s in self._shares]
        for axis, own in enumerate(shares, 1):
            values = values - np.average(values, axis, own, keepdims=True)
        return float(np.sqrt((values**2 * functools.reduce(np.multiply.outer, shares)).sum()))

    @functools.cached_property
    def rows(self) -> list[np.ndarray]:
        """Each side's training values; none for a loaded model."""
        found = map(self._sweeps.training_values, self.sides)
        return [values for values in found if values is not None]

    @functools.cached_property
    def inside(self) -> np.ndarray:
        """Which points lie among the training rows, as far as is known."""
        shape, factor = self._grid.shape, self.x.factor
        if len(shape) == 1 or not self.rows:
            inside = np.ones(shape, bool)
            if factor and not self.model.is_shrunk:
                inside[factor.rows == 0] = False
            return inside
        places, usable = [], np.ones(len(self.rows[0]), bool)
        for side, at, values in zip(self.sides, self.points, self.rows, strict=True):
            usable &= np.isin(values, at) if side.levels else np.isfinite(values)
            places.append(np.searchsorted((at[1:] + at[:-1]) / 2, values))
        seen = np.zeros(shape, bool)
        seen[*(place[usable] for place in places)] = True
        if self.is_surface:
            # Another level's rows are too far, wherever they lie.
            steps = [1, 1, *[len(seen)] * (seen.ndim - 2)]
            return np.asarray(ndimage.distance_transform_edt(~seen, steps)) <= _TOO_FAR * len(seen)
        if self.x.levels:
            return seen
        return np.logical_or.accumulate(seen) & np.logical_or.accumulate(seen[::-1])[::-1]

    @functools.cached_property
    def band(self) -> np.ndarray | None:
        """(2, sets, *points): a bootstrap's percentiles, or a pointwise confidence interval."""
        model, inference = self.model, self.model.inference
        if self.is_surface:
            return None
        if model.resampled:
            draws = self._relative(self._to_sets @ model.resampled.raw)
            # Leaves out the resamples that could not estimate it.
            draws = draws[np.isfinite(draws[..., np.isfinite(self.values)]).all(axis=1)]
            tail = (1 - model.resampled.level) / 2
            return np.quantile(draws, [tail, 1 - tail], axis=0) if len(draws) else None
        if inference is None or (errors := self._errors(inference)) is None:
            return None
        reach = errors * special.stdtrit(fewest_df(model, self.effects), (1 + LEVEL) / 2)
        if model.open_directions is not None:
            reach[:, (np.abs(self._relative(model.open_directions)) > 1).any(axis=0)] = np.nan
        return np.array([self.values - reach, self.values + reach])

    @functools.cached_property
    def gap(self) -> np.ndarray | None:
        """For each set, the effect where a lone number is missing."""
        numbers = (effect.number for effect in self.effects)
        if self.x.factor or not any(number and number.has_missing for number in numbers):
            return None
        whole = self._to_sets @ self.model.raw
        at_gap = Grid(self._sweeps, self._names, [np.array([np.nan])]).times(whole)[:, 0]
        return at_gap - np.nanmean(self._grid.times(whole) - self.values, axis=1)

    def _errors(self, inference: Inference) -> np.ndarray | None:
        own = (inference.std_errors[:, effect.start : effect.stop] for effect in self.effects)
        if inference.kind == "CR1" and any(np.isnan(errors).any() for errors in own):
            return None  # What lies within one cluster has no error that clusters can measure.
        if len(inference.root):
            root = inference.root.reshape(len(inference.root), *self.model.raw.shape)
            changes = self._relative(root if root.shape[1] == 1 else self._to_sets @ root)
            return np.linalg.norm(changes, axis=0) * np.sqrt(inference.dispersion)
        # With no covariance, there are errors only for a panel that shows coefficients as they are.
        if len(self.effects) != 1 or len(self._grid.blocks) > 1 or len(self.sides) > 1:
            return None
        (effect,), x = self.effects, self.points[0]
        errors = inference.std_errors[:, effect.start : effect.stop]
        if effect.factor and effect.factor is self.x.factor:
            return None if self.base is None or errors[:, self.base].any() else errors
        is_line = effect.number and not effect.is_curve and effect.number.node == self.x.node
        return errors[:, :1] * np.abs(x - x @ self._weights) if is_line and errors.any() else None

    def _relative(self, raw: np.ndarray) -> np.ndarray:
        values, used = self._grid.times(raw), self._weights > 0
        zero = values[..., used] @ self._weights[used]
        return values - zero.reshape(*zero.shape, *[1] * used.ndim)

    def _reference(self, defined: np.ndarray) -> np.ndarray:
        """The weights of the points whose mean is the 0 of the panel."""
        if self.base is not None:
            return 1.0 * (self.points[0] == self.base)
        weights = functools.reduce(np.multiply.outer, self._shares) * defined
        return weights / (weights.sum() or 1.0)

    def _base(self) -> int | None:
        """The reference level of a lone factor, if its coding has one."""
        if len(self.sides) > 1 or not self.x.levels:
            return None
        if (factor := self.x.factor) is None:
            return 0
        own = (term.parts[0] for e in self.effects if e.factor is factor for term in e.terms)
        base = next((part.contrast.base for part in own if part.contrast), None)
        return base if base is None or factor.rows[base] else int((factor.rows > 0).argmax())

    def _claim_to_x(self, sweep: Sweep) -> tuple[bool, bool, bool, int]:
        """Numbers come first, then levels too many for lines, and then levels in order."""
        count = len(sweep.points)
        return not sweep.levels, count > MOST_LINES, count > 2 and sweep.is_ordered, count
