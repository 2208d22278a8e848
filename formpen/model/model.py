"""A fitted model: all that prediction and the summary need, and none of the training rows."""

import functools
import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.coding import unseen
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import Design, DesignSpec
from formpen.coding.layout import Block
from formpen.coding.new_rows import Support
from formpen.coding.units import Effect, OriginalUnits
from formpen.coding.variables import Smooth
from formpen.families import Family
from formpen.formula.formula import Formula
from formpen.model.baselines import Baselines
from formpen.model.choice import Choice
from formpen.model.components import Component
from formpen.model.curve import Curve
from formpen.model.histogram import Histogram
from formpen.syntax import tree


@dataclass(frozen=True)
class Inference:
    """For a fit with no penalty, or one by REML."""

    # In original units, like the coefficients; 0 where the coding fixes one, and NaN where
    # the rows leave it open.
    std_errors: np.ndarray
    threshold_errors: np.ndarray
    residual_df: float
    dispersion: float
    # R, with dispersion · RᵀR the covariance of `Model.raw`, its predictors one after another.
    # Files before version 3 hold no rows of it where there are classes.
    root: np.ndarray
    # "model"; "quasi" where the errors are scaled for overdispersion; "bayes"; or a sandwich,
    # "HC0" to "HC3", "CR0" or "CR1".
    kind: str
    # Beside random effects: Satterthwaite's degrees of freedom, shaped like the errors; and the
    # fewest that a free coefficient has, which stand for those of the population's mean.
    df: np.ndarray | None = None
    population_df: float = np.inf
    # Like `root`, for the coefficients and then the cut-points whose errors are above 0, in
    # original units. None from files before version 3.
    tested_root: np.ndarray | None = None
    # For CR0 and CR1, how many clusters there are, and their column.
    clusters: int = 0
    clustered_by: str = ""


@dataclass(frozen=True)
class Resampled:
    """The spread of a fit over bootstrap samples. Most arrays are shaped like β."""

    description: str
    level: float
    lower: np.ndarray
    upper: np.ndarray
    # How often each coefficient was not 0, and each level differed from the one before it.
    selected: np.ndarray
    step_selected: np.ndarray
    # How often each of the effects had a term that was selected.
    effect_selected: np.ndarray
    # (2, cut-points) for an ordinal model.
    threshold_range: np.ndarray
    # Each resample's `Model.raw`; NaN in a term that it lacked the rows to estimate.
    raw: np.ndarray


@dataclass(frozen=True)
class Model:
    formula: Formula
    response: tree.Node
    design: Design
    family: Family
    # (sets, coded columns): a set for each class of a multinomial, and otherwise one.
    theta: np.ndarray
    # The coefficients of Z, a row for each linear predictor. Predicting from these, rather than
    # from original units, keeps the digits of variables that are far from 0.
    raw: np.ndarray
    # None if the formula has no penalty, or a λ for each term.
    lam: float | None
    # What was minimized, in symbols.
    objective: str
    rows: int
    # The rows that were left out: by cause, of which a row may have several, and in all.
    dropped: dict[str, int]
    dropped_rows: int
    deviance: float
    null_deviance: float
    converged: bool
    # Whether some unpenalized coefficient has no finite optimum.
    separated: bool = False
    notes: list[str] = field(default_factory=list)
    is_weighted: bool = False
    # The columns that hold weights or counts.
    weighted_by: list[str] = field(default_factory=list)
    curve: Curve | None = None
    theta_path: np.ndarray | None = None
    inference: Inference | None = None
    thresholds: np.ndarray | None = None
    # The α that α=cv chose.
    alpha: float | None = None
    # The positions of the terms whose levels the penalty merges.
    fused: list[int] = field(default_factory=list)
    # For an unpenalized refit, the λ that selected its terms.
    refit_of: float | None = None
    # With relax=, the share of θ that is the refit's; the rest is the penalized fit's.
    relax: float | None = None
    # If `auto` chose the formula.
    choice: Choice | None = None
    components: list[Component] = field(default_factory=list)
    # Whether the random effects have been taken out, to predict for the population.
    is_population: bool = False
    # Of a Cox model; the concordance is that of its training rows.
    baselines: Baselines | None = None
    concordance: float = np.nan
    # But for a Cox model, known only once it has been saved: until then, the rows give them.
    log_likelihood: float = np.nan
    events: float = np.nan
    histograms: dict[str, Histogram] = field(default_factory=dict)

    @property
    def is_shrunk(self) -> bool:
        return bool(self.lam or self.components)

    def for_population(self) -> Model:
        random = np.zeros_like(self.theta)
        for term in self.design.design_spec.terms:
            random[:, term.columns] = self.theta[:, term.columns] * term.is_random
        raw = self.raw - self.family.loadings.T @ self.design.coded.apply(random)
        return replace(self, theta=self.theta - random, raw=raw, is_population=True)

    resampled: Resampled | None = None
    # The weight in each cell of the unpenalized interactions that have an empty one.
    cells: dict[Block, np.ndarray] = field(default_factory=dict)
    # Coefficients of Z, whose product with a row is beyond ±1 if its prediction is not estimated.
    open_directions: np.ndarray | None = None

    @property
    def cases(self) -> float:
        return float(self.design.statistics.cases[0])

    @property
    def units(self) -> OriginalUnits:
        return self.design.units

    @property
    def listed(self) -> slice:
        """The coefficients that users see. A Cox model's intercept only centres its link."""
        return slice(int(self.family.is_survival), None)

    @functools.cached_property
    def beta(self) -> np.ndarray:
        """(sets, names) coefficients in original units."""
        return self.in_original_units(self.theta)

    def in_original_units(self, theta: np.ndarray) -> np.ndarray:
        return in_original_units(theta, self.design, self.family)

    def curve_of(self, effect: Effect, x: np.ndarray, raw: np.ndarray | None = None) -> np.ndarray:
        """(sets, points) of a smooth main effect, relative to its average over the points."""
        (variable,), layout = effect.variables, self.design.design_spec.layout
        assert isinstance(variable, Smooth)
        own = (self.raw if raw is None else raw)[..., layout.value_span(*effect.indices)]
        columns = variable.basis.evaluate(x)
        centred = columns - columns.mean(axis=1, keepdims=True)
        return np.linalg.pinv(self.family.loadings.T) @ own @ centred

    def gap_of(self, effect: Effect, beta: np.ndarray | None = None) -> np.ndarray:
        """The effect of a number's gap, less the mean effect of its values: (..., sets)."""
        beta, (index,) = self.beta if beta is None else beta, effect.indices
        variable = self.design.design_spec.layout.numerics[index]
        means = self.design.statistics.mean[0, self.design.design_spec.layout.value_span(index)]
        values = beta[..., effect.start : effect.gap]
        return beta[..., effect.stop - 1] - values @ variable.in_own_units(means)

    @functools.cached_property
    def selected(self) -> list[CodedTerm]:
        design_spec = self.design.design_spec
        return list(itertools.compress(design_spec.terms, design_spec.selected(self.theta).any(0)))

    @functools.cached_property
    def implied(self) -> np.ndarray:
        """Like β: the coefficients that are there only because an interaction is centred."""
        terms, implied = self.design.design_spec.terms, np.zeros(self.beta.shape, bool)
        highest = max((len(term.parts) for term in terms), default=0)
        for order in range(1, highest):
            own = np.zeros_like(self.theta)
            for term in (term for term in terms if len(term.parts) == order):
                own[:, term.columns] = self.theta[:, term.columns]
            is_zero = self.in_original_units(own) == 0
            for effect in (e for e in self.units.effects if len(e.variables) == order):
                implied[:, effect.start : effect.stop] = is_zero[:, effect.start : effect.stop]
        return implied & (self.beta != 0)

    @functools.cached_property
    def support(self) -> Support:
        design_spec = self.design.design_spec
        layout, terms = design_spec.layout, design_spec.terms
        random = {term.parts[-1].index for term in terms if term.is_random}
        if random:
            random -= {part.index for t in terms if not t.is_random for part in t.parts}
        random |= self._exchangeable()
        if self.is_population:
            terms = [term for term in terms if not term.is_random]
        if self.lam or self.refit_of is not None or (self.components and not self.inference):
            kept = set(self.selected)
            terms = [term for term in terms if term in kept or not term.penalized]
        needed = {part.index for term in terms for part in term.parts}
        if (directions := self.open_directions) is not None:
            needed.update(
                i for b in layout.starts if directions[:, layout.span(b)].any() for i in b
            )
        need_rows = factors_needing_rows(design_spec, self.theta, self.is_shrunk, self.refit_of)
        ordered, means = unseen.ordered_factors(terms), self.design.statistics.mean[0]
        return Support(
            sorted(needed), need_rows, ordered, self.cells, means, random, self._lenient()
        )

    def _lenient(self) -> set[int]:
        """The factors that `auto` or REML shrinks in every term."""
        shrunk = {position for component in self.components for position in component.terms}
        found: dict[int, bool] = {}
        for position, term in enumerate(self.design.design_spec.terms):
            is_shrunk = position in shrunk or bool(self.choice and self.is_penalized(term))
            for part in (part for part in term.parts if part.contrast):
                found[part.index] = found.get(part.index, True) and is_shrunk
        return {index for index, is_shrunk in found.items() if is_shrunk}

    def _exchangeable(self) -> set[int]:
        """The factors whose levels REML shrinks to 0 alike in every term, as it does groups."""
        shrunk = {position for component in self.components for position in component.terms}
        found: dict[int, bool] = {}
        for position, term in enumerate(self.design.design_spec.terms if shrunk else ()):
            loadings = [own for _, own in term.components()]
            is_shrunk = position in shrunk and bool(np.any(loadings, axis=0).all())
            for part in (part for part in term.parts if part.contrast):
                is_alike = part.coding.settings.get("ref") == "none" and not part.scaled
                found[part.index] = found.get(part.index, True) and is_alike and is_shrunk
        return {index for index, is_alike in found.items() if is_alike}

    @property
    def fills_numbers(self) -> bool:
        """Whether some number with gaps has an effect."""
        parts = (part for term in self.selected for part in term.parts)
        return any(part.variable.has_missing and not part.contrast for part in parts)

    @property
    def dispersion_df(self) -> float:
        """The degrees of freedom of the dispersion, or of the clusters; inf where it is known."""
        inference = self.inference
        if inference and inference.clusters:
            return inference.clusters - 1
        if inference and (self.family.has_dispersion or inference.kind == "quasi"):
            return inference.residual_df
        return np.inf

    @property
    def uses_t(self) -> bool:
        """Whether tests allow for an estimated dispersion, or for estimated variances."""
        return self.dispersion_df < np.inf or bool(self.inference and self.inference.df is not None)

    def is_penalized(self, term: CodedTerm) -> bool:
        return term.penalized and self.is_shrunk


def in_original_units(theta: np.ndarray, design: Design, family: Family) -> np.ndarray:
    beta = design.units.convert(theta)
    if family.has_thresholds:
        beta[..., 0] = 0  # It is, up to rounding: the cut-points stand in its place.
    return beta


def shrunken(design: Design) -> np.ndarray:
    """Which of the coefficients in original units REML shrinks, in a fit by REML."""
    marked = np.zeros(len(design.units.names), bool)
    for effect in design.units.effects:
        if effect.variables and (not effect.terms or any(t.penalized for t in effect.terms)):
            marked[effect.start : effect.stop] = True
    return marked


def factors_needing_rows(
    design_spec: DesignSpec, theta: np.ndarray, is_shrunk: bool, refit_of: float | None
) -> set[int]:
    """Those fitted with no penalty, as only a penalty says anything of a level without rows."""
    freed = np.full(len(design_spec.terms), not is_shrunk)
    if refit_of is not None:
        freed &= design_spec.selected(theta).any(axis=0)
    free = (
        t for t, f in zip(design_spec.terms, freed.tolist(), strict=True) if f or not t.penalized
    )
    return {part.index for term in free for part in term.parts if part.contrast}
