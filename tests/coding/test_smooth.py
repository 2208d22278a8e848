import numpy as np
import pandas as pd
import pytest

import formpen

X = pd.DataFrame({"x": [1, 2, 4, 4.5, 7, 9, 10, 13, 17, 22, 23, 30]})

# In R, the columns of predict(basis, c(-2, 5.5, 35)), one after another. Beyond the data, R's bs
# goes on as a polynomial.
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
def test_bases_are_those_of_r(term):
    matrix = formpen.design(f"~ 0 + {term}", X).matrix({"x": [-2, 5.5, 35]})
    expected = np.array(BASES[term].split(), float).reshape(-1, 3).T
    rows = [1] if term.startswith("bs") else [0, 1, 2]
    np.testing.assert_allclose(matrix.to_numpy()[rows], expected[rows], atol=1e-8)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize(("end", "outward"), [(1, -1), (30, 1)])
def test_bs_goes_on_along_its_tangents(degree, end, outward):
    design = formpen.design(f"~ 0 + bs(x, df=6, degree={degree})", X)
    inside, at, far = design.matrix({"x": end + outward * np.array([-1e-7, 0, 20])}).to_numpy()
    np.testing.assert_allclose(far, at + 20 * (at - inside) / 1e-7, atol=1e-4)


@pytest.mark.parametrize("term", BASES)
@pytest.mark.parametrize("weights", [np.ones(12), np.arange(1.0, 13) ** 2])
def test_under_a_penalty_the_columns_are_orthonormal_and_the_line_is_first(term, weights):
    design = formpen.design(f"~ {term} | group", X, weights=weights)
    matrix, shares = design.matrix(X).to_numpy()[:, 1:], weights / weights.sum()
    np.testing.assert_allclose(shares @ matrix, 0, atol=1e-12)
    np.testing.assert_allclose(
        matrix.T * shares @ matrix * 12 / 11, np.eye(matrix.shape[1]), atol=1e-12
    )
    assert np.corrcoef(matrix[:, 0], X["x"])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("term", ["ns(x, df=5)", "bs(x, df=6)", "bs(x, df=5, degree=2)"])
def test_the_curves_are_eigenvectors_of_the_roughness_from_the_smoothest_up(term):
    grid = np.linspace(1, 30, 20_001)
    bends = np.diff(
        formpen.design(f"~ {term} | group", X).matrix({"x": grid}).to_numpy()[:, 1:], 2, axis=0
    )
    roughness = bends.T @ bends
    assert (np.diff(roughness.diagonal()) > 0).all()
    np.testing.assert_allclose(np.triu(roughness, 1), 0, atol=2e-3 * roughness.max())


@pytest.mark.parametrize("penalty", ["group(λ=15)", "ridge(λ=150)", "lasso(λ=50)"])
@pytest.mark.parametrize(
    "terms",
    [
        "ns(x, df=4) |",
        "bs(x, df=6) |",
        "bs(x, df=4, degree=1) |",
        "poly(x, 3) |",
        "0 + ns(x, df=4) |",
        "0 + g + ns(x, df=4) | free(g) +",
        "g * ns(x, df=4) | free(g) +",
        "g + g:bs(x, df=4) | free(g) +",
    ],
)
def test_a_shrunken_line_is_a_line(terms, penalty):
    x = np.tile(np.linspace(0, 2, 100) ** 2, 2)
    data = pd.DataFrame({"x": x, "y": 2 * x, "w": np.exp(-x), "g": np.repeat(["a", "b"], 100)})
    fitted = formpen.fit(f"y ~ {terms} {penalty}", data, weights="w").predict().to_numpy()
    slopes = np.diff(fitted[:100]) / np.diff(x[:100])
    assert 0.1 < slopes[0] < 1.99
    np.testing.assert_allclose(slopes, slopes[0], rtol=1e-6)


def test_more_columns_than_values_leave_the_extra_ones_at_zero():
    data = pd.DataFrame({"x": [1.0, 2, 7] * 5, "y": [0.0, 3, 1] * 5})
    fit = formpen.fit("y ~ bs(x, df=6) | ridge(λ=1e-9)", data)
    np.testing.assert_allclose(fit.predict(), data["y"], atol=1e-7)
    assert np.count_nonzero(fit.theta.iloc[1:]) == 2


@pytest.mark.parametrize("line", ["x1", "std(x1)"])
@pytest.mark.parametrize("curve", ["ns(x1, df=4)", "bs(x1, df=4)", "poly(x1, 4)"])
def test_beside_a_free_line_the_curve_is_shrunk_towards_it(data, line, curve):
    straight, bent = (formpen.fit(f"y ~ {terms}", data).predict() for terms in ("x1", curve))
    # Three orthonormal curves are left, so the group lasso has a closed form.
    entry = float(2 * np.linalg.norm(bent - straight) * np.sqrt((len(data) - 1) / 3))
    formula = f"y ~ {line} + {curve} | free(x1) + group(λ=$lam)"
    half, none = (formpen.fit(formula, data, params={"lam": s * entry}) for s in (0.5, 1.01))
    np.testing.assert_allclose(half.predict(), (straight + bent) / 2)
    np.testing.assert_allclose(half.refit().predict(), bent)
    assert "Aliased" not in str(half.refit())
    assert not none.theta.iloc[2:].any()
    np.testing.assert_allclose(none.refit().predict(), straight)


def test_free_lines_by_level_leave_only_the_curves_to_the_penalty(data):
    formula = "y ~ sex * (x1 + ns(x1, df=3)) | free(sex * x1) + group(λ=$lam)"
    for lam, same in ((1e9, "x1"), (0, "ns(x1, df=3)")):
        fit = formpen.fit(formula, data, params={"lam": lam})
        np.testing.assert_allclose(fit.predict(), formpen.fit(f"y ~ sex * {same}", data).predict())
        assert len(fit.theta) == 8


def test_a_curve_that_has_only_the_line_is_empty(data):
    fit = formpen.fit("y ~ x1 + ns(x1) + x2 | free(x1) + lasso(λ=1)", data)
    assert list(fit.theta.index) == ["Intercept", "x1", "x2"]


@pytest.mark.parametrize(
    ("terms", "penalty", "penalized"),
    [
        ("x1 + ns(x1, df=3)", "free(ns(x1, df=3)) + ridge(λ=1)", [True, False]),
        ("x1 + ns(x1, df=3)", "ridge(x1, λ=1)", [True, True]),
        ("x1 + ns(x1, df=3)", "ridge(x1, λ=1) + free()", [True, True]),
        ("x1 + ns(x1, df=3)", "ridge(ns(x1, df=3), λ=1) + free()", [False, True]),
        ("x2 + ns(x1, df=3)", "free(x1) + ridge(λ=1)", [True, False]),
        ("copies + dummy(copies)", "free(copies) + ridge(λ=1)", [False, True]),
    ],
)
def test_a_name_takes_the_plainest_of_its_codings(data, terms, penalty, penalized):
    fit = formpen.fit(f"y ~ {terms} | {penalty}", data)
    assert [term.penalized for term in fit.design.design_spec.terms] == penalized


def test_a_curve_with_no_penalty_to_take_it_is_named(data):
    with pytest.raises(formpen.FormulaError, match=r"no penalty takes ns\(x1, df=3\)"):
        formpen.fit("y ~ x1 + ns(x1, df=3) + x2 | free(x1) + lasso(x2)", data)


def test_rotations_are_saved(data, tmp_path):
    fit = formpen.fit("y ~ x1 + ns(x1, df=4) + bs(x2, df=4):sex | free(x1) + ridge(λ=9)", data)
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    assert loaded.design.matrix(data).equals(fit.design.matrix(data))
    assert loaded.coef.equals(fit.coef)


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


@pytest.mark.parametrize("named", ["ns(x1, df=3), x2", "ns(x1, df=3) + x2"])
def test_update_takes_a_curve_out_of_the_penalty_and_leaves_its_line(data, named):
    fit = formpen.fit(f"y ~ x1 + ns(x1, df=3) + x2 | free(x1) + group({named}, λ=5)", data)
    expected = formpen.fit("y ~ x1 + x2 | free(x1) + group(λ=5)", data)
    np.testing.assert_allclose(fit.update(". ~ . - ns(x1, df=3)").coef, expected.coef)
