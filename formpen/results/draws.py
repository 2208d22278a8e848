"""What each resampled fit gave, and the spread of it all."""

import warnings

import numpy as np

from formpen.model.model import Model, Resampled
from formpen.text.phrases import counted, listing


class Draws:
    def __init__(self, model: Model, times: int) -> None:
        self._model, self._effects, self._count = model, model.units.effects, 0
        self.beta = np.zeros((times, *model.beta.shape))
        self._selected = np.zeros((times, len(model.design.design_spec.terms)), bool)
        self._thresholds = np.zeros(
            (times, 0 if model.thresholds is None else len(model.thresholds))
        )
        self._raw = np.zeros((times, *model.raw.shape))
        self._places = {name: at for at, name in enumerate(model.units.names)}
        self._unrelaxed = 0
        self._troubled, self._undetermined = 0, dict[str, None]()

    def add(self, fitted: Model, aliased: list[int]) -> None:
        """`aliased` are the coded columns that only this resample left undetermined."""
        k, self._count = self._count, self._count + 1
        if fitted.units.names == self._model.units.names:
            self.beta[k] = fitted.beta
        else:
            # What centring adds to lower-order terms is absent where a column was constant.
            for name, values in zip(fitted.units.names, fitted.beta.T, strict=True):
                if name in self._places:
                    self.beta[k, :, self._places[name]] = values
        self._selected[k] = fitted.design.design_spec.selected(fitted.theta).any(axis=0)
        self._thresholds[k] = () if fitted.thresholds is None else fitted.thresholds
        self._troubled += not fitted.converged
        self._unrelaxed += bool(self._model.relax and not fitted.relax)
        self._raw[k], layout = fitted.raw, fitted.design.design_spec.layout
        for effect in self._effects if aliased else ():
            if any(term.start <= j < term.stop for term in effect.terms for j in aliased):
                self.beta[k][:, [0, *range(effect.start, effect.stop)]] = self._thresholds[k] = (
                    np.nan
                )
                self._undetermined[effect.label] = None
                self._raw[k, :, layout.span(tuple(sorted(effect.indices)))] = np.nan

    def notes(self) -> list[str]:
        notes = []
        if self._troubled:
            notes.append(
                f"{counted(self._troubled, 'resample')} had separation or did not converge."
            )
        if self._unrelaxed:
            notes.append(
                f"{counted(self._unrelaxed, 'resample')} kept the penalized fit, as the refit was "
                "separated or too large."
            )
        if self._undetermined:
            times = counted(int(np.isnan(self.beta).any(axis=(1, 2)).sum()), "resample")
            notes.append(
                f"{times} lacked the rows to estimate {listing(self._undetermined)}; the ranges "
                "of such a term, and of the intercept, are over the others."
            )
        return notes

    def spread(self, description: str, level: float) -> Resampled:
        model, terms = self._model, self._model.design.design_spec.terms
        shares, steps = [(1 - level) / 2, (1 + level) / 2], np.full(model.beta.shape, np.nan)
        quantile = np.nanquantile if self._undetermined else np.quantile
        positions, by_effect = {id(term): i for i, term in enumerate(terms)}, []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # It may be unknown in every draw.
            lower, upper = quantile(self.beta, shares, axis=0)
            cuts = quantile(self._thresholds, shares, axis=0)
            selected = np.nanmean(np.abs(np.sign(self.beta)), axis=0)
            for effect in self._effects:
                own = [positions[id(term)] for term in effect.terms]
                by_effect.append(self._selected[:, own].any(axis=1).mean() if own else np.nan)
                if effect.is_stepped and effect.factor:
                    stop = effect.start + len(effect.factor.answers)
                    moves = np.abs(np.sign(np.diff(self.beta[..., effect.start : stop])))
                    steps[:, effect.start + 1 : stop] = np.nanmean(moves, axis=0)
                elif effect.factor and set(own) & set(model.fused):
                    # Merged levels are selected as a whole; no one effect is ever put at 0.
                    selected[:, effect.start : effect.stop] = np.nan
        return Resampled(
            description, level, lower, upper, selected, steps, np.array(by_effect), cuts, self._raw
        )
