"""The error of each lane's fits on the rows that it left out."""

import numpy as np

from formpen.families import Family
from formpen.families.metrics import METRICS, Metric
from formpen.fitting.relaxing import relaxed
from formpen.fitting.selection.held_out_survival import HeldOutSurvival
from formpen.fitting.setup import Setup
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.solver.path import Path
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

# With fewer coefficients in all lanes, or columns in the moments, threads cost more than they save.
_SHARED_COEFFICIENTS, _SHARED_COLUMNS = 20_000, 500


class HeldOut:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._unseen = setup, UnseenLevels(setup)
        # Each lane that is scored, with the rows that it has not seen.
        self._tests = list(enumerate(setup.problem.parts[: setup.partition.held_out], 1))
        if setup.validation:
            self._tests = [(0, setup.validation.problem.parts[0])]
        self._survival = HeldOutSurvival.of(setup) if setup.family.is_survival else []

    def solved(self, lam: float, workers: Workers, exact: bool = True) -> Path:
        """Every lane at this λ and relax; unless `exact`, as precisely as when λ is chosen."""
        path = Path(self._setup.problem, workers)
        path.approach(lam * self._setup.lam_scale)
        if exact:
            path.finish(lam * self._setup.lam_scale)
        if self._setup.relax:
            path.theta, _ = relaxed(self._setup, path, path.theta)
        return path

    def predictors(self, path: Path) -> np.ndarray:
        """(predictors, held-out rows), in the order of the folds."""
        scored = self._setup.validation or self._setup
        raw, rows = self._raw(path, path.theta), self._rows(path)
        if self._survival:
            # Each lane's intercept is arbitrary, so all are centred as the fit is.
            raw[:, 0, 0] -= raw[:, 0] @ self._setup.raw_means
        eta = np.hstack([rows.predictor(raw[[lane]])(part)[0] for lane, part in self._tests])
        if scored.family.quadratic:
            offset = scored.partition.take(scored.model_frame.offset)
            eta += scored.response_shift + (0 if offset is None else offset[: eta.shape[1]])
        return eta

    def family(self, path: Path) -> Family:
        """For the rows of `predictors`, each with the shape of the lane that left it out."""
        families = path.newton.families([path.theta])
        parts = [(families[lane], part.stop - part.start) for lane, part in self._tests]
        return self._setup.family.by_row(parts)

    def means(self, lam: float, workers: Workers) -> np.ndarray:
        """Each of the data's rows as predicted, at this λ, by the fit that left it out."""
        scored = self._setup.validation or self._setup
        eta = self.predictors(self.solved(lam, workers))
        return scored.in_data_order(scored.family.mean(eta[None])[0], slice(eta.shape[1]))

    def errors(
        self, path: Path, fits: list[np.ndarray], metric: Metric
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and its standard error for each λ's (lanes, size) θ."""
        rows, tests, moments = self._rows(path), self._tests, path.newton.moments
        problem, is_large = rows.problem, fits[0].size > _SHARED_COEFFICIENTS
        raw = rows.workers.map(lambda theta: self._raw(path, theta), fits, is_large)
        families = path.newton.families(fits)
        totals = np.array([problem.weights[part].sum() for _, part in tests])
        if len(tests) == 1 or metric not in (METRICS["deviance"], METRICS["mse"]):
            moments = None

        def measure(number: int) -> np.ndarray:
            """The mean error on one part, and the mean of its squares where that is needed."""
            lane, part = tests[number]
            coefficients = np.array([lanes[lane] for lanes in raw])
            sums = np.zeros((2, len(raw)))
            if moments:
                sums[0] = moments.squared_error(number, coefficients[:, 0])
                return sums / totals[number]
            predict = rows.predictor(coefficients)
            if self._survival:
                eta = predict(slice(0, len(problem.y)))[:, 0]
                if self._setup.validation:
                    trained = path.newton.rows.predictor(coefficients)
                    eta = np.hstack([eta, trained(self._setup.problem.parts[0])[:, 0]])
                return self._survival[number].measure(eta, metric, alone=len(tests) == 1)
            if metric.by_row is None:
                sums[0] = metric.measure(
                    problem.family, predict(part), problem.y[part], problem.weights[part]
                )
                return sums
            for chunk in rows.chunks(part, len(raw) * rows.predictors):
                errors = metric.by_row(families[lane], predict(chunk), problem.y[chunk])
                sums[0] += errors @ problem.weights[chunk]
                if len(tests) == 1:
                    sums[1] += errors**2 @ problem.weights[chunk]
            return sums / totals[number]

        worth_it = rows.large and not (moments and problem.rows.width < _SHARED_COLUMNS)
        measured = rows.workers.map(measure, range(len(tests)), worth_it)
        errors, squares = np.array(measured).swapaxes(0, 1)
        if len(tests) == 1:
            weights = problem.weights[tests[0][1]]
            count = max(totals[0] ** 2 / (weights @ weights) - 1, 1)
            return errors[0], np.sqrt((squares[0] - errors[0] ** 2).clip(0) / count)
        # A fold with one class has no AUC, and one with no event no concordance.
        usable = ~np.isnan(errors).all(axis=1)
        errors, shares = errors[usable], totals[usable] / totals[usable].sum()
        mean = shares @ errors
        return mean, np.sqrt(shares @ (errors - mean) ** 2 / max(len(errors) - 1, 1))

    def _raw(self, path: Path, theta: np.ndarray) -> np.ndarray:
        """Each lane's coefficients of Z, for rows that it has not seen."""
        return self._unseen.averaged(path.newton.rows.to_raw(theta))

    def _rows(self, path: Path) -> Rows:
        rows, validation = path.newton.rows, self._setup.validation
        return Rows(validation.problem, rows.workers) if validation else rows
