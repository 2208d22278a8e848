"""With no penalty the fit is plain maximum likelihood, with standard errors."""

import numpy as np
import pytest
import statsmodels.api as sm
from matrices import assert_same_coefficients, indicators, level_effects
from numpy.testing import assert_allclose
from samples import GRADES, RESPONSES, SITES, response

import formpen


def by_hand(data):
    """Columns in original units, named as `coef` names them."""
    columns = {"Intercept": 1.0, "x1": data["x1"], "smoker": data["smoker"]}
    columns |= {f"site[{site}]": data["site"] == site for site in SITES[1:]}
    columns |= {f"grade[{grade}]": data["grade"] == grade for grade in GRADES[1:]}
    return data[[]].assign(**columns).astype(float)


def reference_fit(data, family, weights, offset):
    y, x = data[RESPONSES[family]], by_hand(data)
    if family == "gaussian":
        return sm.WLS(y - offset, x, weights).fit()
    distribution = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}[family]
    return sm.GLM(y, x, distribution(), var_weights=weights, offset=offset).fit(tol=1e-13)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "x1 + smoker + site + grade",
        "std(x1) + smoker + dummy(site, ref=east) + fdiff(grade)",
        "x1 + smoker + site + grade | free",
    ],
)
def test_estimates_and_tests_match_statsmodels(data, family, weighted, terms):
    weights = data["w"].to_numpy() if weighted else None
    formula = f"{response(family)} ~ offset(log(exposure)) + {terms}"
    fit = formpen.fit(formula, data, weights=weights, se="model")
    expected = reference_fit(
        data, family, weights if weighted else np.ones(len(data)), np.log(data["exposure"])
    )
    assert_allclose(fit.coef[expected.params.index], expected.params, rtol=1e-6)
    assert fit.deviance == pytest.approx(getattr(expected, "deviance", None) or expected.ssr)
    table = fit.table()
    table = table[table["estimate"].fillna(0) != 0].sort_values("estimate")
    order = expected.params.sort_values().index
    for column, values in [
        ("estimate", expected.params),
        ("std_error", expected.bse),
        ("statistic", expected.tvalues),
        ("p_value", expected.pvalues),
    ]:
        assert_allclose(table[column], values[order], rtol=1e-4, atol=1e-12, err_msg=column)


def test_standard_errors_of_a_centred_interaction_are_in_original_units(data):
    x = np.column_stack([np.ones(len(data)), data["x1"], data["x2"], data["x1"] * data["x2"]])
    expected = sm.OLS(data["y"].to_numpy(), x).fit()
    table = formpen.fit("y ~ std(x1) * center(x2)", data).table().sort_values("estimate")
    assert_allclose(table["std_error"], expected.bse[np.argsort(expected.params)], rtol=1e-6)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "penalty",
    ["free", "free(x1, grade)", *(f"{name}(λ=0)" for name in ["ridge", "lasso", "group", "coop"])],
)
def test_free_terms_and_zero_lambda_are_the_unpenalized_fit(data, family, penalty):
    formula = f"{response(family)} ~ x1 + grade"
    fit = formpen.fit(f"{formula} | {penalty}", data)
    assert_same_coefficients(fit, formpen.fit(formula, data))


@pytest.mark.parametrize("rest", ["", "+ x1 | free(site) + lasso(λ=1e6)"])
def test_unpenalized_levels_without_a_reference_sum_to_zero(data, rest):
    means = data.groupby("site")["y"].mean()
    fit = formpen.fit(f"y ~ dummy(site, ref=none) {rest}", data)
    assert_allclose(level_effects(fit, "site", SITES), means - means.mean())
    assert fit.coef["Intercept"] == pytest.approx(means.mean())
    assert any("site" in note and "sum" in note for note in fit.notes)


def test_the_later_of_aliased_columns_is_dropped_and_named(data):
    data["total"] = data["x1"] + 2 * data["x2"]
    expected = sm.OLS(data["y"], sm.add_constant(data[["x1", "x2"]])).fit()
    fit = formpen.fit("y ~ x1 + x2 + total", data)
    assert fit.coef["total"] == 0
    assert_allclose(fit.coef[["Intercept", "x1", "x2"]], expected.params)
    errors = fit.table()["std_error"].dropna()
    assert errors.to_dict() == {"Intercept": pytest.approx(expected.bse["const"])}
    assert any("total" in note for note in fit.notes)


def test_without_an_intercept_levels_are_cell_means(data):
    cells = indicators(data["site"], SITES)
    fit = formpen.fit("y ~ 0 + site", data)
    assert_allclose(level_effects(fit, "site", SITES), data["y"] @ cells / cells.sum(axis=0))


def test_intercept_alone(data):
    fit = formpen.fit("y ~ 1", data, weights="w")
    mean = np.average(data["y"], weights=data["w"])
    assert fit.coef.to_dict() == pytest.approx({"Intercept": mean})
    assert_allclose(fit.residuals, data["y"] - mean)
