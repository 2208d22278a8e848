"""Rows that belong together stay together: in comparisons, updates and resamples."""

import numpy as np
import pandas as pd
import pytest

import formpen


@pytest.fixture(scope="module")
def visits():
    """Noise columns that are constant within a patient, and so tell the patients apart."""
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(24), 6)
    data = pd.DataFrame(random.normal(size=(24, 14))[patient]).add_prefix("z")
    data["x"], data["patient"] = random.normal(size=144), patient
    data["y"] = data["x"] + 2 * random.normal(size=24)[patient] + 0.1 * random.normal(size=144)
    return data


@pytest.mark.parametrize("rule", ["cv(4, by=patient)", "holdout(by=patient)", "cv(folds=patient)"])
def test_compare_keeps_the_clusters_that_a_formula_names(visits, rule):
    formulas = {"noise": f"y ~ . | lasso(λ={rule}, grid=8)", "x": "y ~ x | ridge(grid=8)"}
    implied, stated = (formpen.compare(formulas, visits, by=by) for by in (None, "patient"))
    pd.testing.assert_frame_equal(implied.scores, stated.scores)
    assert "5 folds by patient" in str(implied)


def test_split_by_row_the_noise_would_win(visits):
    formulas = {"noise": "y ~ . - patient", "x": "y ~ x | ridge(λ=cv({}), grid=8)"}
    by_row, by_patient = (
        formpen.compare(formulas | {"x": formulas["x"].format(by)}, visits).table.index[0]
        for by in ("", "by=patient")
    )
    assert (by_row, by_patient) == ("noise", "x")


def test_compare_needs_a_third_cluster_to_choose_lambda(visits):
    with pytest.raises(formpen.FormpenError, match="f has only two values"):
        formpen.compare("y ~ x | lasso(λ=cv(folds=f))", visits.assign(f=visits.index % 2))


def test_compare_does_not_guess_between_two_kinds_of_cluster(visits):
    with pytest.raises(formpen.FormpenError, match="different rows together"):
        formpen.compare("y ~ x | lasso(λ=cv(by={patient, z0}))", visits)


@pytest.mark.parametrize(
    ("old", "changes", "new"),
    [
        ("cv(by=patient)", ["ridge(λ=cv(folds=5))"], "ridge(λ=cv(5, by=patient))"),
        ("cv(by=patient)", ["ridge(λ=cv(seed=2))"], "ridge(λ=cv(seed=2, by=patient))"),
        ("cv(by=patient)", ["ridge(λ=holdout)"], "ridge(λ=holdout(by=patient))"),
        ("holdout(by=patient)", ["ridge(λ=cv)"], "ridge(λ=cv(by=patient))"),
        ("holdout(0.5, by=patient)", ["ridge(λ=holdout)"], "ridge(λ=holdout(0.5, by=patient))"),
        ("cv(folds=patient)", ["ridge(λ=cv(5))"], "ridge(λ=cv(5, by=patient))"),
        ("cv(by=patient)", ["free", "ridge"], "ridge(λ=cv(by=patient))"),
        ("cv(by=patient)", ["ridge(λ=aic)", "lasso(λ=1)", "ridge"], "ridge(λ=cv(by=patient))"),
        ("cv(by=patient)", ["ridge(λ=cv(4, by=z0))"], "ridge(λ=cv(4, by=z0))"),
    ],
)
def test_update_keeps_the_clusters(visits, old, changes, new):
    fit = formpen.fit(f"y ~ x + z1 + z2 | lasso(λ={old})", visits)
    for change in changes:
        fit = fit.update(f"| {change}")
    pd.testing.assert_frame_equal(fit.cv, formpen.fit(f"y ~ x + z1 + z2 | {new}", visits).cv)


def test_alpha_is_chosen_by_cluster_at_a_fixed_lambda(visits):
    fit = formpen.fit("y ~ x + z1 | lasso(λ=cv(by=patient))", visits).update("| enet(α=cv, λ=9)")
    assert "CV by patient" in str(fit)


@pytest.mark.parametrize("rule", ["cv(by=patient)", "holdout(by=patient)", "cv(folds=patient)"])
@pytest.mark.parametrize("penalty", ["free", "ridge(λ=2)", "ridge(λ=aic)"])
def test_an_updated_fit_resamples_the_clusters(visits, rule, penalty):
    data = visits[["y", "x", "patient"]]
    fit = formpen.fit(f"y ~ . | lasso(λ={rule})", data).update(f"| {penalty}")
    expected = formpen.fit(f"y ~ x | {penalty}", data).bootstrap(4, by="patient")
    pd.testing.assert_frame_equal(fit.bootstrap(4).draws, expected.draws)
    assert list(formpen.fit(fit.formula, data).coef.index) == ["Intercept", "x"]
    assert ("Errors clustered by patient" in str(fit)) == (penalty == "free")
    own = formpen.fit(f"y ~ . | lasso(λ={rule})", data, se="model").update(f"| {penalty}")
    assert ("rows as independent" in " ".join(own.notes)) == (penalty == "free")


def test_a_few_folds_are_not_resampled_as_clusters(visits):
    fit = formpen.fit("y ~ x | lasso(λ=cv(folds=f))", visits.assign(f=visits.index % 3))
    assert "of the rows" in str(fit.bootstrap(2))


@pytest.mark.parametrize("rule", ["cv(by=patient)", "holdout(by=patient)", "cv(folds=patient)"])
@pytest.mark.parametrize("term", ["dummy(patient)", "eye", "x:dummy(patient)"])
def test_free_effects_of_held_out_clusters_are_refused(visits, rule, term):
    data = visits.assign(eye=[f"e{row // 3}" for row in visits.index])
    with pytest.raises(formpen.FormpenError, match=r"(?s)cannot be estimated.*plain λ=cv.*ridge"):
        formpen.fit(f"y ~ x + {term} | free({term}) + lasso(λ={rule})", data)


def test_a_free_factor_that_clusters_share_is_allowed(visits):
    data = visits.assign(arm=np.where(visits["patient"] > 0, visits["patient"] % 2, 2))
    fit = formpen.fit("y ~ x + dummy(arm) | free(arm) + lasso(λ=cv(by=patient))", data)
    assert "x" in fit.selected


@pytest.mark.parametrize("counts", [None, [2, 3]])
def test_the_bootstrap_resamples_single_trials(counts):
    data = pd.DataFrame({"dead": [30, 120], "n": [100, 200], "dose": [0.0, 1.0]})
    draws = (
        formpen.fit("binomial(dead, trials=n) ~ dose", data, counts=counts).bootstrap(1000).draws
    )
    cells = np.array([[30, 120], [70, 80]]) * (counts or 1)
    # Woolf's standard error of a log odds ratio.
    assert draws["dose"].std() == pytest.approx(np.sqrt((1 / cells).sum()), rel=0.1)
    assert draws["dose"].mean() == pytest.approx(np.log(1.5 / (3 / 7)), abs=0.05)


def test_the_bootstrap_resamples_overdispersed_rows_whole():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": rng.binomial(50, rng.beta(2, 2, 80)), "n": 50})
    draws = formpen.fit("binomial(k, trials=n) ~ 1", data).bootstrap(400).draws
    shares = data["k"] / 50
    expected = shares.sem() / (shares.mean() * (1 - shares.mean()))
    assert draws["Intercept"].std() == pytest.approx(expected, rel=0.1)
