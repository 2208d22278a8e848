"""The values along which each data column is varied, to see what a model makes of it."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from formpen.coding.layout import Block
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.data.columns import holds_numbers, read_labels, read_numbers
from formpen.data.levels import value_of
from formpen.data.series import read_dates
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.model.histogram import Ends, Histogram, binned
from formpen.model.model import Model
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.grouping import is_nesting

# Enough for a curve to look smooth.
_POINTS = 101


@dataclass(eq=False)
class Sweep:
    """A data column, or an expression that stands for itself."""

    node: tree.Node
    # A number's values across its range, or the positions of levels.
    points: np.ndarray
    # The share of the training weight that each point stands for.
    shares: np.ndarray
    # The rows at each level, or in equal bins across the range; None if they are not known.
    counts: np.ndarray | None
    # None for a number, unless it is only ever 0 or 1.
    levels: list[str] | None = None
    factor: Factor | None = None
    of_dates: bool = False

    @property
    def label(self) -> str:
        return self.node.name if isinstance(self.node, tree.Name) else str(self.node)

    @property
    def typical(self) -> float:
        """The commonest level, or the median."""
        if self.levels:
            return float(self.shares.argmax())
        return float(self.points[np.searchsorted(np.cumsum(self.shares), 0.5)])

    @property
    def is_ordered(self) -> bool:
        """Numbered levels may be mere codes, so only the data or the coding gives an order."""
        return bool(self.factor and self.factor.ordered)

    def level_name(self, at: int) -> str:
        assert self.levels is not None
        level = self.levels[at]
        is_plain = self.factor and isinstance(value_of(level), str)
        return level if is_plain else f"{self.label} = {level}"

    def as_column(self, at: np.ndarray) -> np.ndarray:
        """Some points, as the data would hold them."""
        if self.factor is None:
            return at
        values = [*map(value_of, self.factor.answers), np.nan]
        are_numbers = not any(isinstance(value, str) for value in values)
        return np.array(values, float if are_numbers else object)[at.astype(int)]


class Sweeps:
    """A model's sweeps by name. They are measured on demand, since there may be thousands."""

    def __init__(self, model: Model, training: ModelFrame | None) -> None:
        self.model, self.training, spec = model, training, model.design.design_spec
        self._nodes: dict[str, tree.Node] = {}
        # By name, the variables that are just that, and how many read each column.
        self._bare, self._readers = defaultdict[str, list[int]](list), defaultdict[str, int](int)
        inputs = []
        for index, variable in enumerate(spec.variables):
            self._bare[self._named(variable.node)].append(index)
            columns = (c for c in columns_in(variable.node) if c.name not in spec.constants)
            inputs.append(tuple(dict.fromkeys(map(self._named, columns))))
            for name in inputs[-1]:
                self._readers[name] += 1
        self._histograms: dict[str, Histogram | None] = {}
        self.named = functools.cache(self._sweep)
        # For each variable, the names of the sweeps that move it.
        self.sources = [
            names if self._follows(variable, names) else (self._named(variable.node),)
            for variable, names in zip(spec.variables, inputs, strict=True)
        ]
        # The variables that each sweep moves, and the blocks of Z that each variable is in.
        self.moved, self.blocks = (
            defaultdict[str, list[int]](list),
            defaultdict[int, list[Block]](list),
        )
        for block in spec.layout.starts:
            for index in block:
                self.blocks[index].append(block)
        for index, names in enumerate(self.sources):
            for name in names:
                self.moved[name].append(index)

    def training_values(self, sweep: Sweep) -> np.ndarray | None:
        """Each fitted row's point; None for a loaded model, or where the rows are on Dask."""
        if self.training is None or not self.training.shards.is_local:
            return None
        training = self.training.shards.whole("a plot of the rows")
        if sweep.factor:
            found = read_labels(training.frame, sweep.node)
            return sweep.factor.recoding(found)[found.codes[training.rows]]
        return read_numbers(training.frame, sweep.node)[training.rows]

    def _named(self, node: tree.Node) -> str:
        name = tree.quote(node.name, "`") if isinstance(node, tree.Name) else str(node)
        self._nodes.setdefault(name, node)
        return name

    def _variables(self, name: str) -> list[Variable]:
        return [self.model.design.design_spec.variables[i] for i in self._bare.get(name, ())]

    def _follows(self, variable: Variable, columns: tuple[str, ...]) -> bool:
        """Whether an expression is drawn along its columns.

        Bands, a ratio or the month of a date are clearer on an axis of their own.
        """
        if isinstance(variable.node, tree.Name) or is_nesting(variable.node) or not columns:
            return False
        is_curve = len(columns) == 1 and isinstance(variable, Numeric) and not variable.indicator
        is_shared = any(self._readers[name] > 1 for name in columns)
        return (is_curve or is_shared) and all(map(self._can_vary, columns))

    def _can_vary(self, name: str) -> bool:
        if bare := self._variables(name):
            return not any(isinstance(v, Numeric) and v.in_days for v in bare)
        found = self.histogram(name)
        return found is not None and not found.of_dates

    def histogram(self, name: str) -> Histogram | None:
        if self.training is None:
            return self.model.histograms.get(name)
        if name not in self._histograms:
            # On Dask, reading the rows costs far more than measuring them all.
            names = [name] if self.training.shards.is_local else list(self._nodes)
            self._histograms |= dict.fromkeys(names) | self.measured(names)
        return self._histograms[name]

    def measured(self, names: Iterable[str], for_saving: bool = False) -> dict[str, Histogram]:
        """Of those that are numbers, and vary."""
        assert self.training
        shards, nodes = self.training.shards, {}
        for name in names:
            if not any(isinstance(variable, Factor) for variable in self._variables(name)):
                nodes[name] = self._nodes[name]
        if not nodes:
            return {}
        ends: dict[str, Ends] = shards.total(_ends, nodes, set(self._bare), merge=_merged)
        ranges = {name: found for name in ends if (found := ends[name].range(for_saving))}
        counts = shards.total(_counts, nodes, ranges)
        histograms = {n: Histogram(*ranges[n], counts[n], ends[n].of_dates) for n in ranges}
        return {name: own.rounded() if for_saving else own for name, own in histograms.items()}

    def _sweep(self, name: str) -> Sweep:
        node, bare = self._nodes[name], self._variables(name)
        if factor := next((v for v in bare if isinstance(v, Factor)), None):
            shares, at = factor.weights / factor.weights.sum(), np.arange(float(factor.width))
            return Sweep(factor.node, at, shares, factor.rows, factor.levels, factor)
        found = self.histogram(name)
        if any(isinstance(variable, Numeric) and variable.indicator for variable in bare):
            counts = found.counts[[0, -1]] if found else None
            shares = np.ones(2) if counts is None else counts
            return Sweep(node, np.arange(2.0), shares / shares.sum(), counts, ["0", "1"])
        low, high, counts, of_dates = found or self._guess(name)
        # Each bin's cases go to the point nearest its middle.
        nearest = np.round((np.arange(len(counts)) + 0.5) / len(counts) * (_POINTS - 1))
        shares = np.bincount(nearest.astype(int), counts / counts.sum(), _POINTS)
        points = np.linspace(low, high, _POINTS)
        return Sweep(node, points, shares, counts if found else None, of_dates=of_dates)

    def _guess(self, name: str) -> Histogram:
        """Without a record of the range, a basis has it; or else the mean ± SD is likely inside."""
        bare, design = self._variables(name), self.model.design
        if smooth := next((v for v in bare if isinstance(v, Smooth)), None):
            return Histogram(*smooth.extent, np.ones(_POINTS), smooth.of_dates)
        index = self._bare[name][0]
        at = design.design_spec.layout.starts[index,]
        mean = design.design_spec.layout.numerics[index].shift + design.statistics.mean[0, at]
        reach = design.statistics.deviations[at] or 1.0
        return Histogram(mean - reach, mean + reach, np.ones(_POINTS))


def _ends(rows: FrameRows, nodes: dict[str, tree.Node], bare: set[str]) -> dict[str, Ends]:
    frame, ends = rows.frame, {}
    for name, node in nodes.items():
        of_dates = read_dates(frame, node) is not None
        if name in bare or of_dates or holds_numbers(frame, node):
            ends[name] = Ends.of(read_numbers(frame, node)[rows.rows], rows.cases, of_dates)
    return ends


def _merged(answers: Sequence[dict[str, Ends]]) -> dict[str, Ends]:
    names = (name for name in answers[0] if all(name in answer for answer in answers))
    return {name: Ends.merged([answer[name] for answer in answers]) for name in names}


def _counts(
    rows: FrameRows, nodes: dict[str, tree.Node], ranges: dict[str, tuple[float, float]]
) -> dict[str, np.ndarray]:
    return {
        name: binned(read_numbers(rows.frame, nodes[name])[rows.rows], rows.cases, *own)
        for name, own in ranges.items()
    }
