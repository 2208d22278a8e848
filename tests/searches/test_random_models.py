"""A seeded sample of the search for wrong answers, and the cases in which it found some."""

import pytest

import formpen
from checks import optimality, random_models, reml
from checks.generation import random_case

# Flat directions and saturated rows in wide multinomial data; a nearly singular lasso;
# separation by a free term beside a penalty; a saved dispersion that is not a number.
FOUND = [3, 184, 287, 1900, 2028]
# Unscaled columns that put λ far below its top; rows far beyond the classes' boundary; spline
# products that cancel digits; a start that overflows; a saturated lasso; a last tiny step to 0.
FOUND += [395, 1761, 1878, 3385, 4170, 4180]


@pytest.mark.parametrize("seed", [*range(10, 110), *FOUND])
def test_random_model(seed):
    kind, violation = random_models.check(seed)
    assert violation < random_models.VIOLATION
    assert kind.startswith("separated") or seed != 1900


@pytest.mark.parametrize("seed", [*range(30), 41, 110])
def test_random_model_with_gaps(seed):
    assert random_models.check(seed, gaps=True)[1] < random_models.VIOLATION


@pytest.mark.parametrize("seed", range(30))
def test_random_concave_model(seed):
    assert random_models.check(seed, concave=True)[1] < random_models.VIOLATION


@pytest.mark.parametrize("seed", range(30))
def test_random_model_relaxed(seed):
    assert random_models.check(seed, relax=True)[1] < random_models.VIOLATION


@pytest.mark.parametrize("seed", range(30))
def test_random_negative_binomial_model(seed):
    _, violation = random_models.check(seed, concave=seed % 5 == 0, negbin=True)
    assert violation < random_models.VIOLATION


@pytest.mark.parametrize("seed", range(30))
def test_random_survival_model(seed):
    found = random_models.check(seed, gaps=seed % 5 == 0, concave=seed % 4 == 3, survival=True)
    assert found[1] < random_models.VIOLATION


@pytest.mark.parametrize("seed", range(10, 30))
def test_random_model_on_dask(seed):
    found = random_models.check(seed, gaps=seed % 3 == 0, relax=seed % 5 == 0, dask=True)
    assert found[1] < random_models.SAME


@pytest.mark.parametrize("kind", ["mixed", "reml", "auto"])
@pytest.mark.parametrize("seed", range(6))
def test_random_model_with_smooths_and_groups(seed, kind):
    assert random_models.check(seed, gaps=seed == 5, **{kind: True})[1] < random_models.VIOLATION


# REML's last step fell short of the optimum under auto, and overshot it under cloglog. A Cox
# model's largest factor was eliminated, though its levels meet.
@pytest.mark.parametrize("seed", [1_000_043, 1_000_094, 1_000_490])
def test_random_model_of_its_own_kind(seed):
    kinds = dict.fromkeys(random_models.random_kinds(seed), True)
    outcome, violation = random_models.check(seed, **kinds)
    assert outcome.startswith("optimal")
    assert violation < random_models.VIOLATION


def test_the_oracle_notices_variances_that_are_slightly_wrong(monkeypatch):
    case = random_models.make_case(1, ["reml"])
    fit = formpen.fit(case.formula(0), case.data, **case.arguments)
    assert reml.score_violation(case, fit) < random_models.VIOLATION
    wrong = fit.components * 1.5
    monkeypatch.setattr(formpen.Fit, "components", wrong)
    assert reml.score_violation(case, fit) > random_models.VIOLATION
    assert reml.criterion_gain(case, fit) > random_models.CRITERION


def test_the_oracle_notices_a_fit_at_a_slightly_wrong_lambda(monkeypatch):
    case = random_case(287)
    fit = formpen.fit(case.formula(3e10), case.data, **case.arguments)
    assert optimality.worst_violation(case, fit) < random_models.VIOLATION
    monkeypatch.setattr(formpen.Fit, "lam", 3.03e10)
    assert optimality.worst_violation(case, fit) > random_models.VIOLATION
