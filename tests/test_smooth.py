import numpy as np
import pandas as pd
import pytest

import formpen

X = pd.DataFrame({"x": [1, 2, 4, 4.5, 7, 9, 10, 13, 17, 22, 23, 30]})

# In R, the columns of predict(basis, c(-2, 5.5, 35)), one after another.
BASES = {
    "poly(x, 3)": """-0.450149636 -0.206825509 0.750249394 0.764579309 -0.0141223965 1.32492052
        -1.25071089 0.218266131 2.24231183""",
    "bs(x, df=5)": """-3.44633484 0.471227903 0 0.510704143 0.481010616 -0.0115438487 -0.0135150167
        0.0456131813 0.247821578 0 0 -1.53179992 0 0 2.29552219""",
    "ns(x, df=4)": """0 0.177429072 0 0.214259284 -0.196633125 -0.645733949 -0.588073353 0.541839833
        0.495737859 0.373814069 -0.34442532 1.14999609""",
    "bs(x, knots=[5, 12], degree=2)": """-2.26704545 0.548701299 0 0.204545455 0.44987013
        0.0555555556 0 0.00142857143 -0.688271605 0 0 1.63271605""",
}


@pytest.mark.parametrize("term", BASES)
def test_bases_are_those_of_r_also_beyond_the_data(term):
    matrix = formpen.design(f"~ 0 + {term}", X).matrix({"x": [-2, 5.5, 35]})
    expected = np.array(BASES[term].split(), float)
    np.testing.assert_allclose(matrix.to_numpy().T.ravel(), expected, atol=1e-8)


@pytest.mark.parametrize("term", BASES)
def test_under_a_penalty_each_column_is_standardized(term):
    matrix = formpen.design(f"~ {term} | group", X).matrix(X).drop(columns="Intercept")
    np.testing.assert_allclose([matrix.mean() + 1, matrix.std()], 1)


def test_knots_are_recorded():
    knots = formpen.design("~ ns(x, df=4)", X).transforms["knots"].iloc[0]
    assert knots == pytest.approx(np.quantile(X["x"], [0, 0.25, 0.5, 0.75, 1]))


def test_poly_is_reported_as_raw_powers(data):
    fit = formpen.fit("y ~ poly(x1, 3)", data)
    assert list(fit.coef.index) == ["Intercept", "x1", "I(x1^2)", "I(x1^3)"]
    np.testing.assert_allclose(fit.coef, np.polyfit(data["x1"], data["y"], 3)[::-1], rtol=1e-7)
    powers = formpen.fit("y ~ x1 + I(x1^2) + I(x1^3)", data)
    np.testing.assert_allclose(fit.table()["std_error"], powers.table()["std_error"], rtol=1e-6)


def test_a_spline_is_reported_on_its_own_basis(data):
    fit = formpen.fit("y ~ bs(x1, df=5) + ns(x3, df=3) | group(λ=80)", data)
    basis = formpen.design("y ~ bs(x1, df=5) + ns(x3, df=3)", data).matrix(data)
    np.testing.assert_allclose(basis @ fit.coef, fit.predict())
    assert fit.selected == ["x1"]
    assert "curve" in str(fit)


@pytest.mark.parametrize("terms", ["ns(x1, df=3) * sex", "poly(x1, 2):site", "poly(x1, 2) * x2"])
def test_ridge_at_zero_is_no_penalty(data, terms):
    plain, ridge = (formpen.fit(f"y ~ {terms}{penalty}", data) for penalty in ("", "| ridge(λ=0)"))
    np.testing.assert_allclose(ridge.predict(data), plain.predict(data))


def test_counts_place_the_knots_as_repeated_rows(data):
    formula = "y ~ ns(x1, df=4) + poly(x2, 2) | group(λ=9)"
    repeated = formpen.fit(formula, data.loc[data.index.repeat(data["copies"])])
    np.testing.assert_allclose(formpen.fit(formula, data, counts="copies").theta, repeated.theta)


def test_a_column_that_is_mostly_zero_gets_distinct_knots(data):
    data["spend"] = data["dose"].where(data.index % 4 == 0, 0)
    knots = formpen.design("y ~ bs(spend, df=6)", data).transforms["knots"].iloc[0]
    assert (np.diff(knots) > 0).all()


@pytest.mark.parametrize(
    "term", ["poly(copies, 3)", "ns(x1, knots=[-5])", "poly(x1, 1000000)", "bs(x1, df=2)"]
)
def test_a_basis_that_cannot_be_is_an_error(data, term):
    with pytest.raises(formpen.FormpenError):
        formpen.fit(f"y ~ {term}", data)


@pytest.mark.parametrize("knots", ["[0, 99]", "[0.5, 0.5]"])
def test_stray_knots_are_named_as_the_cause(data, knots):
    with pytest.raises(formpen.DataError, match="must all differ, and lie between"):
        formpen.design(f"y ~ ns(x1, knots={knots})", data)
