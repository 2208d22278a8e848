"""What the numeric variables' rows say of them, in a form that adds up over pieces of the data."""

from dataclasses import dataclass

import numpy as np

from formpen.coding.statistics import TINY
from formpen.coding.variables import Numeric
from formpen.data.series import holds_times, read_dates
from formpen.data.values import Values
from formpen.syntax import tree

# Enough rows to find a typical value, and to rule out most columns as holding codes.
_SAMPLE_ROWS = 15
_SHARES = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS
# Whole numbers of one digit may well stand for categories. Each has a bit, and any other value one.
_LARGEST_CODE = 9
_OTHER_VALUE = 1 << (_LARGEST_CODE + 1)


@dataclass(frozen=True)
class Sketch:
    """For each variable, a few of its values in order, and how many rows they stand for."""

    samples: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, less: np.ndarray | None = None) -> Sketch:
        """Of one variable with no gaps, or of its difference from another."""
        if not len(values):
            return cls(np.zeros((1, _SAMPLE_ROWS)), np.zeros(1))
        rows = np.linspace(0, len(values) - 1, _SAMPLE_ROWS).astype(int)
        sample = np.sort(values[rows] if less is None else values[rows] - less[rows])
        return cls(sample[None], np.array([len(values)], float))

    def __add__(self, other: Sketch) -> Sketch:
        samples, counts = np.hstack([self.samples, other.samples]), self.counts + other.counts
        weights = np.repeat(np.column_stack([self.counts, other.counts]), _SAMPLE_ROWS, axis=1)
        order = np.argsort(samples, axis=1)
        ends = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
        picks = (ends[:, None] < (ends[:, -1:] * _SHARES)[:, :, None]).sum(axis=2)
        return Sketch(np.take_along_axis(np.sort(samples, axis=1), picks, axis=1), counts)

    @property
    def medians(self) -> np.ndarray:
        return self.samples[:, _SAMPLE_ROWS // 2]

    def typical(self) -> np.ndarray:
        """The medians, which unlike means stay put whatever the outliers.

        Each is rounded to a tenth or so of the interquartile range, since a saved model must
        hold no row's value.
        """
        low, high = self.samples[:, [_SAMPLE_ROWS // 4, -1 - _SAMPLE_ROWS // 4]].T
        step = np.ldexp(1.0, np.frexp(high / 16 - low / 16)[1])
        return np.where(high - low > TINY, np.round(self.medians / step) * step, self.medians) + 0.0


@dataclass(frozen=True)
class NumberSums:
    """Each array has an item for each variable."""

    sketch: Sketch
    missing_rows: np.ndarray
    # A bit for each code that occurs.
    codes: np.ndarray
    in_days: np.ndarray
    of_dates: np.ndarray

    @classmethod
    def of(cls, values: Values, keep: np.ndarray | None, cases: np.ndarray | None) -> NumberSums:
        frame, nodes = values.frame, values.numeric
        rows = np.arange(len(frame)) if keep is None else np.flatnonzero(keep)
        samples, counts = np.zeros((len(nodes), _SAMPLE_ROWS)), np.full(len(nodes), len(rows) + 0.0)
        missing_rows, codes = np.zeros(len(nodes)), np.zeros(len(nodes), np.uint16)
        sampled = np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(int)
        for which, slab in values.slabs() if len(rows) else ():
            sample = np.sort(slab[:, rows[sampled]], axis=1)
            if values.may_have_gaps[which].any():
                gaps = np.isnan(slab) if keep is None else np.isnan(slab)[:, keep]
                # With an axis, NumPy counts many times as slowly.
                lacking = np.array(list(map(np.count_nonzero, gaps)))
                missing_rows[which] = lacking if cases is None else gaps @ cases
                counts[which] -= lacking
                if (gapped := lacking > 0).any():
                    sample[gapped] = _observed_sample(slab, rows)[gapped]
            samples[which], codes[which] = sample, _OTHER_VALUE
            if (small := _are_codes(sample)).any():
                kept = slab[small] if keep is None else slab[small][:, keep]
                if missing_rows[which].any():
                    kept = np.where(np.isnan(kept), sample[small, :1], kept)
                bits = np.bitwise_or.reduce(1 << kept.clip(0, _LARGEST_CODE).astype(np.uint16), 1)
                codes[which[small]] = np.where(_are_codes(kept), bits, _OTHER_VALUE)
        codes[counts == 0] = 0
        in_days, of_dates = np.zeros((2, len(nodes)), bool)
        for i, node in enumerate(() if all(frame.plain_numbers) else nodes):
            in_days[i] = holds_times(frame, node)
            of_dates[i] = in_days[i] and read_dates(frame, node) is not None
        return cls(Sketch(samples, counts), missing_rows, codes, in_days, of_dates)

    def __add__(self, other: NumberSums) -> NumberSums:
        return NumberSums(
            self.sketch + other.sketch,
            self.missing_rows + other.missing_rows,
            self.codes | other.codes,
            self.in_days | other.in_days,
            self.of_dates | other.of_dates,
        )

    def numerics(self, nodes: list[tree.Node]) -> list[Numeric]:
        indicator = self.codes == 0b11
        like_codes = (self.codes < _OTHER_VALUE) & (np.bitwise_count(self.codes) > 2)
        shift = np.where(indicator, 0.0, self.sketch.typical())
        traits = shift.tolist(), indicator.tolist(), like_codes.tolist()
        return list(map(Numeric, nodes, *traits, strict=True))


def _are_codes(values: np.ndarray) -> np.ndarray:
    within = (values.min(axis=1) >= 0) & (values.max(axis=1) <= _LARGEST_CODE)
    return within & (values == np.floor(values)).all(axis=1)


def _observed_sample(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A sorted sample of each variable's values in these rows; zeros if it has none."""
    # Most variables have enough values among a few rows.
    for some in (rows[:: max(len(rows) // _SAMPLE_ROWS**2, 1)], rows):
        ordered = np.sort(values[:, some], axis=1)
        counts = len(some) - np.isnan(ordered).sum(axis=1, keepdims=True)
        if counts.min() >= min(_SAMPLE_ROWS, len(rows)):
            break
    return np.nan_to_num(np.take_along_axis(ordered, (_SHARES * counts).astype(int), axis=1))
