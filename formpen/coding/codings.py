"""The codings. A new one is a small class and an entry in CODINGS."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from formpen import limits
from formpen.coding.bases import Basis, BSplines, NaturalSplines, Polynomials
from formpen.coding.contrasts import CONTRAST_READERS, named_contrast
from formpen.coding.curves import BrokenLines
from formpen.coding.smoothing_splines import (
    CyclicSplines,
    MonotoneSplines,
    SmoothingSplines,
    are_apart,
    wrapped,
)
from formpen.coding.variables import Factor
from formpen.data import levels as level_rules
from formpen.data.bands import in_bands
from formpen.data.distribution import Distribution
from formpen.errors import FormulaError
from formpen.syntax import options, tree
from formpen.syntax.banding import is_banding
from formpen.syntax.grouping import RANDOM
from formpen.text.phrases import listing

# R's names for the linear, quadratic and cubic contrasts.
_TRENDS = {1: ".L", 2: ".Q", 3: ".C"}


@dataclass
class Contrast:
    """A factor's coded columns: entries by level and column, plus a constant for each column."""

    levels: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    names: list[str]
    # The columns' total variance, were all levels equally common.
    size: float = 1.0
    constant: np.ndarray | None = None
    # Each of the first `chained` columns also holds the next one: a cumulative sum in O(K).
    chained: int = 0
    standardized: bool = False
    # The level whose main effect is reported as 0.
    base: int | None = None
    # The last level, that of missing answers, stands outside and gets its own indicator.
    missing_apart: bool = False

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, names: list[str], **rest: Any) -> Contrast:
        levels, columns = np.nonzero(matrix)
        rest.setdefault("size", float(matrix.var(axis=0).sum()))
        return cls(levels, columns, matrix[levels, columns].astype(float), names, **rest)

    @property
    def width(self) -> int:
        return len(self.names) + self.missing_apart


@dataclass(eq=False)
class Coding:
    call: tree.Call
    settings: dict[str, Any] = field(default_factory=dict)
    readers: ClassVar[Mapping[str, options.Reader]] = {}
    positional: ClassVar[str | None] = None
    # Whether it is penalized even in a formula with no bar, by a λ that REML estimates.
    has_own_lambda: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.call.name

    def written(self, variables: str) -> str:
        return f"{self.name}({', '.join([variables, *map(str, self.call.children())])})"


class NumericCoding(Coding):
    centred: ClassVar[bool] = False
    scaled: ClassVar[bool] = False


class Raw(NumericCoding):
    pass


class Center(NumericCoding):
    centred = True


class Std(NumericCoding):
    readers: ClassVar = {"ddof": options.integer(0, 1), "center": options.flag}
    centred = scaled = True


class SmoothCoding(Coding):
    """A basis in one number. Under a penalty, its columns are made orthonormal."""

    readers: ClassVar[Mapping[str, options.Reader]] = {"center": options.flag}

    def learn(self, x: Distribution) -> Basis:
        raise NotImplementedError

    def _inner_knots(self, default_df: int, fixed: int) -> int | tuple[float, ...]:
        """The knots, or how many; `fixed` is the number of columns with none."""
        df = self.settings.get("df", default_df)
        if df < fixed or {"df", "knots"} <= set(self.settings):
            problem = f"{self.name}() takes either knots= or a df= of at least {fixed}."
            raise FormulaError(problem, self.call.span)
        return self.settings.get("knots", df - fixed)


class Poly(SmoothCoding):
    readers: ClassVar = {"degree": options.integer(1, limits.DEGREE), **SmoothCoding.readers}
    positional = "degree"

    def learn(self, x: Distribution) -> Basis:
        return Polynomials.learn(x, self.settings.get("degree", 1))


def _knots(node: tree.Node) -> tuple[float, ...]:
    knots = options.numbers(node)
    if len(knots) > limits.BASIS_COLUMNS:
        raise options.Expected(f"at most {limits.BASIS_COLUMNS} numbers")
    return knots


class NaturalSpline(SmoothCoding):
    readers: ClassVar = {
        "df": options.integer(1, limits.BASIS_COLUMNS),
        "knots": _knots,
        **SmoothCoding.readers,
    }
    positional = "df"

    def learn(self, x: Distribution) -> Basis:
        return NaturalSplines.learn(x, self._inner_knots(1, 1), 3)


class BSpline(NaturalSpline):
    readers: ClassVar = {**NaturalSpline.readers, "degree": options.integer(1, limits.DEGREE)}

    def learn(self, x: Distribution) -> Basis:
        degree = self.settings.get("degree", 3)
        return BSplines.learn(x, self._inner_knots(degree, degree), degree)


def _period(node: tree.Node) -> tuple[float, ...]:
    ends = options.numbers(node)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise options.Expected("the start and the end of the cycle, as in [0, 24]")
    return ends


class PenalizedSpline(SmoothCoding):
    """`k` counts the knots, which is the number of columns with a constant among them."""

    readers: ClassVar = {
        "k": options.integer(3, limits.BASIS_COLUMNS),
        "cyclic": _period,
        # What increasing() and decreasing() add.
        "monotone": options.flag,
        # The algebra of terms makes it a product, so only a hint on options ever sees it.
        "by": lambda node: node,
        **SmoothCoding.readers,
    }
    has_own_lambda = True
    default_k: ClassVar[int] = 20

    def learn(self, x: Distribution) -> Basis:
        kind, values = SmoothingSplines, x.thinned(are_apart)
        if self.settings.get("monotone"):
            kind = MonotoneSplines
        if "cyclic" in self.settings:
            kind = CyclicSplines
            values = values.mapped(wrapped, *self.settings["cyclic"]).thinned(are_apart)
        least = 2 if kind.has_line else 3
        count = self.settings.get("k", np.clip(len(values), least, self.default_k))
        return kind.through(values, count).centred(x)


class TensorMargin(PenalizedSpline):
    """One side of te(x, z), which has the square of its columns."""

    default_k = 6


class Curve(SmoothCoding):
    """`k` is the most knots; a variable with no more values than that has one at each."""

    readers: ClassVar = {"k": options.integer(2, limits.BASIS_COLUMNS), **SmoothCoding.readers}
    has_own_lambda = True
    default_k: ClassVar[int] = 32

    def learn(self, x: Distribution) -> Basis:
        return BrokenLines.learn(x, self.settings.get("k", self.default_k))


class FactorCoding(Coding):
    readers: ClassVar = {"levels": options.labels, "missing": options.word("level", "drop")}
    needs_order: ClassVar[bool] = False
    # +1 where a coefficient is the step up to the next level, -1 where it is minus that step.
    step: ClassVar[int] = 0

    def contrast(self, factor: Factor, penalized: bool) -> Contrast:
        contrast = self.among(factor.answers)
        contrast.missing_apart = factor.has_missing
        return contrast

    def among(self, levels: list[str]) -> Contrast:
        raise NotImplementedError

    def _reference(self, factor: Factor, penalized: bool) -> int | None:
        ref = self.settings["ref"]
        if (
            is_banding(factor.node)
            and isinstance(ref, options.Numeral)
            and ref not in factor.levels
        ):
            # Nobody knows the bands' labels before the fit, so a value names its band.
            return int(in_bands(factor.node, np.array([float(ref)])).codes[0])
        if not isinstance(ref, options.Keyword):
            return factor.position(ref, "ref", self.call.span)
        if ref == "none":
            return None
        # Without a penalty, nothing can be measured against a level that has no rows.
        usable = np.flatnonzero((factor.weights > 0)[: len(factor.answers)] | penalized)
        if not usable.size:
            return 0
        most = usable[factor.weights[usable].argmax()]
        return int({"first": usable[0], "last": usable[-1], "frequent": most}[ref])

    def _require_few(self, levels: list[str]) -> None:
        if len(levels) > limits.DENSE_LEVELS:
            raise FormulaError(
                f"{self.name}() takes at most {limits.DENSE_LEVELS:,} levels, not {len(levels):,}.",
                self.call.span,
                "Use dummy(), or treat the variable as a number.",
            )


class Dummy(FactorCoding):
    readers: ClassVar = {
        "ref": options.word_or_label("none", "first", "last", "frequent"),
        "scale": options.flag,
        **FactorCoding.readers,
    }

    def contrast(self, factor: Factor, penalized: bool) -> Contrast:
        base = self._reference(factor, penalized)
        levels = np.delete(np.arange(factor.width), [] if base is None else base)
        scale = self.settings.get("scale", False)
        return Contrast(
            levels,
            np.arange(len(levels)),
            np.ones(len(levels)),
            [factor.levels[level] for level in levels.tolist()],
            size=len(levels) if scale else 1,
            standardized=scale,
            base=base,
        )


class Random(Dummy):
    """The groups of a random effect. A row with no group gets no effect."""

    readers: ClassVar = {}

    def contrast(self, factor: Factor, penalized: bool) -> Contrast:
        groups = np.arange(len(factor.answers))
        return Contrast(groups, groups, np.ones(len(groups)), factor.answers)


class BackwardDifference(FactorCoding):
    readers: ClassVar = {
        "ref": options.word_or_label("first", "last", "frequent"),
        **FactorCoding.readers,
    }
    needs_order = True
    step = 1

    def contrast(self, factor: Factor, penalized: bool) -> Contrast:
        """The reference changes no coded column, only what is counted as their constant."""
        steps = super().contrast(factor, penalized)
        base = self._reference(factor, penalized) if "ref" in self.settings else 0
        if not base:
            return steps
        if base == len(factor.answers):
            raise FormulaError(
                f"ref= cannot be {factor.levels[base]}, which has no place in the order.",
                self.call.span,
            )
        assert steps.constant is not None
        # Through the chain, what is taken from one column is taken from all before it.
        steps.constant[base - 1] += self.step
        own, others = steps.levels != base, np.delete(np.arange(len(factor.answers)), base)
        return replace(
            steps,
            levels=np.append(steps.levels[own], others),
            columns=np.append(steps.columns[own], np.full(len(others), base - 1)),
            values=np.append(steps.values[own], np.full(len(others), -self.step)),
            base=base,
        )

    def among(self, levels: list[str]) -> Contrast:
        self._require_few(levels)
        count, steps = max(len(levels), 1), np.arange(len(levels) - 1)
        pairs = [(levels[j + 1], levels[j])[:: self.step] for j in steps]
        return Contrast(
            steps + 1,
            steps,
            np.full(len(steps), float(self.step)),
            [f"{left}-{right}" for left, right in pairs],
            size=(count**2 - 1) / (6 * count),
            constant=np.full(len(steps), -self.step / count),
            chained=len(steps),
            base=0,
        )


class ForwardDifference(BackwardDifference):
    step = -1


class Sum(FactorCoding):
    def among(self, levels: list[str]) -> Contrast:
        self._require_few(levels)
        return Contrast.from_matrix(_formulaic_matrix("SumContrasts", len(levels)), levels[:-1])


class Helmert(FactorCoding):
    def among(self, levels: list[str]) -> Contrast:
        self._require_few(levels)
        return Contrast.from_matrix(_formulaic_matrix("HelmertContrasts", len(levels)), levels[1:])


class Score(FactorCoding):
    readers: ClassVar = {"values": options.numbers, **FactorCoding.readers}
    needs_order = True

    def among(self, levels: list[str]) -> Contrast:
        values = np.array(self.settings.get("values", range(1, len(levels) + 1)), dtype=float)
        if len(values) != len(levels):
            raise FormulaError(
                f"values= has {len(values)} numbers for {len(levels)} levels.", self.call.span
            )
        from_first = (values - values[:1])[:, None]
        return Contrast.from_matrix(
            from_first, ["score"], size=1, constant=values[:1], standardized=True, base=0
        )


class Polynomial(FactorCoding):
    needs_order = True

    def among(self, levels: list[str]) -> Contrast:
        if len(levels) > limits.DEGREE + 1:
            raise FormulaError(
                f"contr.poly takes at most {limits.DEGREE + 1} levels, not {len(levels):,}.",
                self.call.span,
                "Use bdiff(), or poly(x, 3) on a number.",
            )
        names = [_TRENDS.get(degree, f"^{degree}") for degree in range(1, len(levels))]
        return Contrast.from_matrix(_formulaic_matrix("PolyContrasts", len(levels)), names)


class Treatment(Dummy):
    def _reference(self, factor: Factor, penalized: bool) -> int | None:
        if "base" not in self.settings:
            return super()._reference(factor, penalized)
        if self.settings["base"] > len(factor.answers):
            problem = (
                f"base= is a position among the {len(factor.answers)} levels of {factor.label}."
            )
            raise FormulaError(problem, self.call.span)
        return int(self.settings["base"]) - 1


class OwnContrasts(FactorCoding):
    """C() with the user's matrix. With a contrast's name, `read_coding` gives that coding."""

    readers: ClassVar = {**CONTRAST_READERS, **FactorCoding.readers}

    def among(self, levels: list[str]) -> Contrast:
        matrix, rows = self.settings["contrast"], self.settings.get("rows")
        if rows:
            positions = level_rules.match(levels, rows)
            if positions.min(initial=0) < 0:
                raise FormulaError(
                    f"the contrast matrix has no row for the level {levels[positions.argmin()]!r}.",
                    self.call.span,
                    f"Its rows are {listing(rows, 12)}.",
                )
            matrix = matrix[positions]
        if len(matrix) != len(levels):
            raise FormulaError(
                f"the contrast matrix has {len(matrix)} rows for {len(levels)} levels.",
                self.call.span,
                f"Give a row for each of {listing(levels, 12)}, and a column for each contrast.",
            )
        names = self.settings.get("columns", range(1, matrix.shape[1] + 1))
        return Contrast.from_matrix(matrix, list(map(str, names)))


_NAMED_CONTRASTS: dict[str, tuple[type[FactorCoding], dict[str, Any]]] = {
    "treatment": (Treatment, {"ref": options.Keyword("first")}),
    "sas": (Treatment, {"ref": options.Keyword("last")}),
    "sum": (Sum, {}),
    "helmert": (Helmert, {}),
    "poly": (Polynomial, {}),
    "diff": (BackwardDifference, {}),
}
CODINGS: dict[str, type[Coding]] = {
    "std": Std,
    "center": Center,
    "raw": Raw,
    "dummy": Dummy,
    "bdiff": BackwardDifference,
    "fdiff": ForwardDifference,
    "sum": Sum,
    "helmert": Helmert,
    "score": Score,
    "C": OwnContrasts,
    "poly": Poly,
    "bs": BSpline,
    "ns": NaturalSpline,
    "s": PenalizedSpline,
    "te": TensorMargin,
    "curve": Curve,
}


def read_coding(call: tree.Call) -> Coding:
    kind = Random if call.name == RANDOM else CODINGS[call.name]
    if call.arguments and not kind.positional:
        hint = "Options are given by name, as in std(x, ddof=0)."
        raise FormulaError(f"{call.name}() takes variables.", call.arguments[0].span, hint)
    settings = options.read_options(call, kind.readers, kind.positional)
    if kind is OwnContrasts and (named := named_contrast(call, settings)):
        kind, defaults = _NAMED_CONTRASTS[named.name]
        settings |= defaults | named.settings
    return kind(call, settings)


def with_option(coding: Coding, name: str, word: str) -> Coding:
    call, option = coding.call, tree.Option(name, tree.Name(word))
    return read_coding(replace(call, options=(option, *call.options)))


@functools.lru_cache(maxsize=16)
def _formulaic_matrix(kind: str, count: int) -> np.ndarray:
    if count < 2:
        return np.zeros((max(count, 1), 0))
    # Imported late: it takes longer than most fits.
    from formulaic.transforms import contrasts

    return np.asarray(getattr(contrasts, kind)().get_coding_matrix(list(range(count))), dtype=float)
