"""A seeded sample of checks/fuzz.py, and the faults that it has found."""

import json
from collections import Counter

import pytest

import formpen
from checks import fuzz
from formpen.model.saving.files import checksum


def test_formulas_are_fitted_or_refused():
    outcomes = Counter(map(fuzz.try_formula, range(150)))
    assert set(outcomes) == {"refused", "parsed", "fitted"}


def test_damaged_models_are_usable_or_refused():
    outcomes = Counter(map(fuzz.try_model, range(150)))
    assert set(outcomes) == {"refused", "loaded"}


def forged(path, change):
    formpen.fit("y ~ x | ridge(λ=1)", fuzz.frame()).save(path)
    document = json.loads(path.read_text("utf-8"))
    del document["checksum"]
    change(document)
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    return path


def test_a_deviance_that_is_not_finite_is_saved(tmp_path):
    path = forged(tmp_path / "model.json", lambda document: document.update(deviance="inf"))
    formpen.load(path).save(path)
    assert formpen.load(path).deviance == float("inf")


@pytest.mark.parametrize("change", [{"variance": [-1.0]}, {"shift": 1e308, "variance": [0.1]}])
def test_an_impossible_spread_is_refused(tmp_path, change):
    path = forged(tmp_path / "model.json", lambda document: document["variables"][0].update(change))
    with pytest.raises(formpen.FormpenError, match="is damaged"):
        formpen.load(path)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x | lasso(alpha=.5)", r"lasso\(λ=.5\).*enet\(α="),
        ("y ~ x | enet(l1_ratio=.5)", r"enet\(α=.5\)"),
        ("y ~ lo(x)", r"no function lo\(\)\."),
    ],
)
def test_other_libraries_spellings_get_ours(formula, advice):
    with pytest.raises(formpen.FormulaError, match=advice):
        formpen.parse(formula)


def test_scores_whose_squares_overflow_are_refused():
    with pytest.raises(formpen.FormulaError, match="values= takes numbers between"):
        formpen.parse("y ~ score(g, values=[1e308, 0, -1e308])")


def test_compare_gives_its_own_example():
    with pytest.raises(formpen.FormulaError, match=r"formpen\.compare\("):
        formpen.compare(None, fuzz.frame())


@pytest.mark.parametrize("seed", [322, 11797, 14089])
def test_extreme_numbers_are_fitted_or_refused(seed):
    assert fuzz.try_formula(seed) in {"refused", "parsed", "fitted"}


def test_a_model_whose_every_variance_is_zero_predicts_zero():
    fit = formpen.fit("y ~ 0 + x + z + f + m | auto(pairs=2)", fuzz.frame())
    assert not fit.predict().any()
    assert "0 of 4 terms kept" in str(fit)


@pytest.mark.parametrize("penalty", ["", "| group(λ=1)"])
def test_a_random_effect_shares_its_block_only_with_terms_that_have_a_variance(penalty):
    formula = "y ~ x + block((1|f), sum(g))"
    with pytest.raises(formpen.FormulaError, match=r"sum\(g\) has no variance"):
        formpen.fit(formula + penalty, fuzz.frame())
    assert len(formpen.fit(formula + "| ridge(λ=reml)", fuzz.frame()).components) == 2


@pytest.mark.filterwarnings("ignore::formpen.FormpenWarning")
def test_aic_passes_over_cox_fits_whose_curvature_is_lost():
    formula = "Surv(t, f, event=u) ~ t - clip(`a b`, 0, 3) + s(t, by=k, k=4) | lasso(λ=aic)"
    fit = formpen.fit(formula, fuzz.frame(), n_jobs=1)
    assert 0 <= fit.cv.set_index("lam").loc[fit.lam, "df"] <= len(fit.theta)
