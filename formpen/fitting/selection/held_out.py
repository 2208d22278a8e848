"""The error of each lane's fits on the rows that it left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.families import Family
from formpen.families.binned_ranking import Scored
from formpen.families.metrics import METRICS, Metric, Ranking
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.relaxing import relaxed
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.held_out_survival import HeldOutSurvival
from formpen.fitting.setup import Setup
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.shards.base import Shards
from formpen.solver.path import Path
from formpen.solver.reader import Reader
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

# With fewer coefficients in all lanes, or columns in the moments, threads cost more than they save.
_SHARED_COEFFICIENTS, _SHARED_COLUMNS = 20_000, 500


class Predicted(NamedTuple):
    """(predictors, rows) η, and the family with the shape that was estimated without each row."""

    eta: np.ndarray
    family: Family

    @classmethod
    def joined(cls, parts: Sequence[Predicted]) -> Predicted:
        if not (sized := [(family, eta.shape[1]) for eta, family in parts if eta.size]):
            return parts[0]
        return cls(np.hstack([eta for eta, _ in parts]), parts[0].family.by_row(sized))


class HeldOut:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._unseen = setup, UnseenLevels(setup)
        # For each part in turn, the lane that has not seen its rows.
        self._lanes = [0] if setup.validation else list(range(1, setup.partition.held_out + 1))
        self._survival = HeldOutSurvival.of(setup) if setup.family.is_survival else []
        self._effective_rows: float | None = None

    def solved(self, lam: float, workers: Workers, exact: bool = True) -> Path:
        """Every lane at this λ and relax; unless `exact`, as precisely as when λ is chosen."""
        path = Path(self._setup.problem, workers)
        path.approach(lam * self._setup.lam_scale)
        if exact:
            path.finish(lam * self._setup.lam_scale)
        if self._setup.relax:
            path.theta, _ = relaxed(self._setup, path, path.theta)
        return path

    def predictors(self, path: Path) -> Shards[Predicted]:
        """Of each piece's held-out rows, in the order of the folds."""
        scored = self._setup.validation or self._setup
        raw, families = self._raw(path, path.theta), path.newton.families([path.theta])
        if self._survival:
            # Each lane's intercept is arbitrary, so all are centred as the fit is.
            raw[:, 0, 0] -= raw[:, 0] @ self._setup.raw_means
        own = [families[lane] for lane in self._lanes]
        predicted = self._rows(path).map(_predicted, raw[self._lanes], own)
        if not scored.family.quadratic:
            return predicted
        pairs = predicted.paired(scored.model_frame.shards)
        return pairs.map(_unshifted, scored.partition, scored.response_shift)

    def means(self, lam: float, workers: Workers) -> np.ndarray:
        """Each of the data's rows as predicted, at this λ, by the fit that left it out."""
        scored = self._setup.validation or self._setup
        scored.model_frame.shards.whole("held_out")
        eta = self.predictors(self.solved(lam, workers)).whole("held_out").eta
        return scored.in_data_order(scored.family.mean(eta[None])[0], slice(eta.shape[1]))

    def errors(
        self, path: Path, fits: list[np.ndarray], metric: Metric
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and its standard error for each λ's (lanes, size) θ."""
        rows, count = self._rows(path), len(self._lanes)
        is_large = fits[0].size > _SHARED_COEFFICIENTS
        raw = rows.workers.map(lambda theta: self._raw(path, theta), fits, is_large)
        by_part = [np.array([lanes[lane] for lanes in raw]) for lane in self._lanes]
        totals = rows.problem.extent.weights[:count]
        if self._survival or metric.by_row is None:
            errors, squares = self._ranked(path, by_part, metric).swapaxes(0, 1)
        elif (moments := path.newton.moments) and self.is_by_moments(metric):
            errors = np.array(
                rows.workers.map(
                    lambda part: moments.squared_error(part, by_part[part][:, 0]) / totals[part],
                    range(count),
                    rows.large and rows.problem.columns.width >= _SHARED_COLUMNS,
                )
            )
        else:
            families = path.newton.families(fits)
            sums = rows.total(_error_sums, metric, by_part, [families[k] for k in self._lanes])
            errors, squares = sums.swapaxes(0, 1) / totals[:, None]
        if count == 1:
            variance = (squares[0] - errors[0] ** 2).clip(0)
            if self._effective_rows is None:
                self._effective_rows = totals[0] ** 2 / rows.total(_squared_weight)
            return errors[0], np.sqrt(variance / max(self._effective_rows - 1, 1))
        # A fold with one class has no AUC, and one with no event no concordance.
        usable = ~np.isnan(errors).all(axis=1)
        errors, shares = errors[usable], totals[usable] / totals[usable].sum()
        mean = shares @ errors
        return mean, np.sqrt(shares @ (errors - mean) ** 2 / max(len(errors) - 1, 1))

    def is_by_moments(self, metric: Metric) -> bool:
        """Whether cross-products give the errors. A lone part's standard error needs its rows."""
        is_squared = metric in (METRICS["deviance"], METRICS["mse"])
        return self._setup.family.quadratic and is_squared and len(self._lanes) > 1

    def _ranked(self, path: Path, by_part: list[np.ndarray], metric: Metric) -> np.ndarray:
        """(parts, 2, fits): a metric that compares rows with each other, and its mean square."""
        rows, fits = self._rows(path), len(by_part[0])
        if not rows.problem.shards.is_local:
            # One fit's scores in one part meet on a worker, which can then sort them.
            scores = rows.map(_scores_by_part, by_part)
            groups = scores.regrouped(len(by_part) * fits, _scores_of_fit, _joined_scores, fits)
            found = np.reshape(groups.each(Ranking.area_under_curve), (-1, fits))
            return np.stack([found, np.zeros_like(found)], axis=1)
        reader, is_alone = rows.in_memory, len(by_part) == 1

        def measure(number: int) -> np.ndarray:
            predict, part = reader.predictor(by_part[number]), reader.parts[number]
            if not self._survival:
                y, weights = reader.y[part], reader.weights[part]
                found = metric.measure(reader.family, predict(part), y, weights)
                return np.array([found, np.zeros(len(found))])
            eta = predict(reader.all)[:, 0]
            if self._setup.validation:
                trained = path.newton.rows.whole("a Cox model")
                eta = np.hstack([eta, trained.predictor(by_part[number])(trained.all)[:, 0]])
            return self._survival[number].measure(eta, metric, is_alone)

        return np.array(reader.workers.map(measure, range(len(by_part)), reader.large))

    def _raw(self, path: Path, theta: np.ndarray) -> np.ndarray:
        """Each lane's coefficients of Z, for rows that it has not seen."""
        return self._unseen.averaged(path.newton.rows.to_raw(theta))

    def _rows(self, path: Path) -> Rows:
        rows, validation = path.newton.rows, self._setup.validation
        return Rows(validation.problem, rows.workers) if validation else rows


def _predicted(reader: Reader, raw: np.ndarray, families: list[Family]) -> Predicted:
    parts = []
    for k, (family, part) in enumerate(zip(families, reader.parts, strict=False)):
        is_empty = part.start == part.stop
        eta = np.zeros((reader.predictors, 0)) if is_empty else reader.predictor(raw[[k]])(part)[0]
        parts.append(Predicted(eta, family))
    return Predicted.joined(parts)


def _unshifted(pair: tuple[Predicted, FrameRows], partition: Partition, shift: float) -> Predicted:
    """Squared error is solved for the response less its offset and a typical value."""
    (eta, family), rows = pair
    offset = None if rows.offset is None else partition.arrange(rows).take(rows.offset)
    return Predicted(eta + (shift + (0 if offset is None else offset[: eta.shape[1]])), family)


def _error_sums(
    reader: Reader, metric: Metric, by_part: list[np.ndarray], families: list[Family]
) -> np.ndarray:
    """(parts, 2, fits) weighted sums of the errors and, for a lone part, of their squares."""

    def measure(number: int) -> np.ndarray:
        assert metric.by_row
        fits, predict = len(by_part[number]), reader.predictor(by_part[number])
        sums = np.zeros((2, fits))
        for chunk in reader.chunks(reader.parts[number], fits * reader.predictors):
            errors = metric.by_row(families[number], predict(chunk), reader.y[chunk])
            sums[0] += errors @ reader.weights[chunk]
            if len(by_part) == 1:
                sums[1] += errors**2 @ reader.weights[chunk]
        return sums

    return np.array(reader.workers.map(measure, range(len(by_part)), reader.large))


def _scores_by_part(reader: Reader, by_part: list[np.ndarray]) -> list[Scored]:
    """With a line of scores for each fit."""
    return [
        (
            reader.predictor(raw)(part)[:, 0]
            if part.stop > part.start
            else np.zeros((len(raw), 0)),
            reader.y[part],
            reader.weights[part],
        )
        for raw, part in zip(by_part, reader.parts, strict=False)
    ]


def _scores_of_fit(by_part: list[Scored], number: int, fits: int) -> Scored:
    scores, y, weights = by_part[number // fits]
    return scores[number % fits], y, weights


def _joined_scores(pieces: list[Scored]) -> Ranking:
    return Ranking.of(*map(np.concatenate, zip(*pieces, strict=True)))


def _squared_weight(reader: Reader) -> float:
    weights = reader.weights[reader.parts[0]]
    return float(weights @ weights)
