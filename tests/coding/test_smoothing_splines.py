"""s() and te() under a penalty that the formula writes."""

import numpy as np
import pandas as pd
import pytest
from samples import waves
from scipy.interpolate import CubicSpline, make_smoothing_spline

import formpen
from formpen.errors import DataError, FormulaError


def terms_of(formula, data):
    return formpen.design(formula, data).design_spec.terms


def test_the_curves_have_equal_roughness_and_none_in_common():
    data, x = waves(), np.linspace(0, 24, 4801)
    design = formpen.design("~ s(x) | ridge", data)
    columns = design.matrix(pd.DataFrame({"x": x})).to_numpy()[:, 1:]
    bends = np.diff(columns, 2, axis=0)
    roughness = bends.T @ bends / (bends[:, 1] @ bends[:, 1])
    np.testing.assert_allclose(roughness, np.diag([0] + [1] * 18), atol=1e-3)
    np.testing.assert_allclose(design.matrix(data).iloc[:, 1:3].cov(), np.eye(2), atol=1e-9)


def test_with_a_knot_at_each_value_it_is_the_smoothing_spline():
    data = waves(18).sort_values("x")
    fit = formpen.fit("y ~ x + s(x) | free(x) + ridge(λ=0.01)", data)
    first = CubicSpline(data["x"], fit.design.matrix(data).iloc[:, 2], bc_type="natural")
    grid = np.linspace(data["x"].min(), data["x"].max(), 20001)
    roughness = np.trapezoid(first(grid, 2) ** 2, grid)
    expected = make_smoothing_spline(data["x"], data["y"], lam=0.01 / roughness)
    np.testing.assert_allclose(fit.predict(data), expected(data["x"]), atol=1e-5)


@pytest.mark.parametrize(("distinct", "columns"), [(2, 1), (3, 2), (7, 6), (50, 19)])
def test_the_default_k_shrinks_to_the_distinct_values(distinct, columns):
    data = waves().assign(x=np.arange(200) % distinct)
    assert terms_of("~ s(x) | ridge", data)[0].width == columns


def test_a_written_k_does_not_shrink():
    with pytest.raises(DataError, match=r"4 distinct values.*s\(x, k=5\)"):
        formpen.fit("y ~ s(x, k=5) | ridge", waves().assign(x=np.arange(200) % 4))


def test_repeated_values_are_coded_as_each_is_alone():
    design, x = formpen.design("~ s(x) | ridge", waves()), np.array([30, 1, 7.5])
    alone, repeated = (design.matrix({"x": np.tile(x, times)}) for times in (1, 5))
    np.testing.assert_allclose(repeated, np.tile(alone, (5, 1)), atol=1e-12)


@pytest.mark.parametrize("constraint", ["", " + increasing(z)"])
@pytest.mark.parametrize("side", [-1, 1])
def test_it_is_straight_beyond_the_data(constraint, side):
    fit = formpen.fit(f"y ~ s(z) | ridge(λ=0.01){constraint}", waves())
    beyond = fit.predict(pd.DataFrame({"z": side * np.array([2.0, 3, 4, 5])}))
    np.testing.assert_allclose(np.diff(beyond, 2), 0, atol=1e-9)


def test_a_cycle_joins_smoothly_and_repeats():
    fit = formpen.fit("y ~ s(x, cyclic=[0, 24]) | ridge(λ=0.01)", waves())
    step = 1e-3
    values = fit.predict(pd.DataFrame({"x": np.arange(-2, 3) * step})).to_numpy()
    assert np.ptp(np.diff(values, 2) / step**2) < 1e-3
    assert np.ptp(fit.predict(pd.DataFrame({"x": [-19.0, 5, 29, 53]}))) < 1e-12


@pytest.mark.parametrize("term", ["s(x, by=f)", "s(x):f", "s(x, by=factor(f))", 's(x, by="f")'])
def test_groups_keep_their_own_levels(term):
    data = waves()
    data["y"] += 10 * (data["f"] == "b")
    fit = formpen.fit(f"y ~ {term} | ridge(λ=1e-4)", data)
    assert (data["y"] - fit.predict()).groupby(data["f"]).mean().abs().max() < 1e-3


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("te(x, z)", ["s(x)", "s(z)", "te(x):te(z)"]),
        ("s(x, k=5) + s(z) + te(x, z)", ["s(x, k=5)", "s(z)", "te(x):te(z)"]),
        ("te(x, z) - te(x, z) + z", ["std(z)"]),
        ("s(. - y)", ["s(x)", "s(z)", "dummy(f, ref=none)", "raw(flag)"]),
    ],
)
def test_the_terms_that_a_smooth_brings(written, expected):
    data = waves().assign(flag=np.arange(200) % 2)
    assert list(map(str, terms_of(f"~ {written} | ridge", data))) == expected


def test_a_surface_has_three_variances_and_a_free_product_of_lines():
    term = terms_of("~ te(x, z) | ridge", waves())[-1]
    counts = {name: loadings.sum() for name, loadings in term.components()}
    assert counts == {"[line:curve]": 4, "[curve:line]": 4, "[curve:curve]": 16}
    assert term.width == 25


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("s(x, z)", r"s\(x\) \+ s\(z\).*te\(x, z\)"),
        ("s(x, 5)", "k=5"),
        ("te(.)", "by name"),
        ("te(x, z, cyclic=[0, 24])", "which variable"),
        ("s(x, cyclic=[24, 0])", "start and the end"),
        ("s(x, monotone=true)", r"increasing\(x\)"),
        ("s(x, cyclic=[0, 24]) | increasing(x)", "cyclic"),
        ("s(x) | free(x) + increasing(x)", "needs its penalty"),
        ("s(x, by=f) | ridge + increasing(x:f)", "no by="),
        ("te(x, z) | ridge + increasing(x)", "changes with it too"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(FormulaError, match=message):
        formpen.fit(f"y ~ {formula}", waves())


@pytest.mark.parametrize("penalty", ["group", "coop", "lasso"])
def test_line_and_curve_are_selected_apart(penalty):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.uniform(-1, 1, (400, 3)), columns=["a", "b", "c"])
    data["y"] = 2 * data["a"] ** 2 + data["b"] + random.normal(0, 0.3, 400)
    fit = formpen.fit(f"y ~ s(.) | {penalty}(λ=60)", data)
    for verdict in ("s(a)  curved", "s(b)  straight, 0.", "s(c)  dropped"):
        assert verdict in str(fit)
    # The optimality conditions of λ (|line| + ‖curve‖), for each variable.
    matrix = fit.design.matrix(data).to_numpy()
    pulls = (2 * matrix.T @ (data["y"] - fit.predict()).to_numpy())[1:].reshape(3, 19)
    for pull, theta in zip(pulls, fit.theta.to_numpy()[1:].reshape(3, 19), strict=True):
        for part in (slice(1), slice(1, None)):
            if size := np.linalg.norm(theta[part]):
                np.testing.assert_allclose(pull[part], 60 * theta[part] / size, atol=1e-3)
            else:
                assert np.linalg.norm(pull[part]) <= 60


@pytest.mark.parametrize(("constraint", "sign"), [("increasing", 1), ("decreasing", -1)])
@pytest.mark.parametrize("penalty", ["group", "ridge(λ=0.001)"])
def test_a_monotone_curve_is_so_between_and_beyond_the_data(constraint, sign, penalty):
    fit = formpen.fit(f"y ~ s(x) | {penalty} + {constraint}(x)", waves().eval(f"y = -{sign} * y"))
    steps = sign * np.diff(fit.predict(pd.DataFrame({"x": np.linspace(-50, 80, 5000)})))
    assert steps.min() >= -1e-12
    assert steps.sum() > 1


@pytest.mark.parametrize(
    "formula",
    [
        "s(x, by=f) | ridge(λ=1)",
        "te(x, z) | group(λ=1)",
        "s(x, cyclic=[0, 24]) + s(z) | lasso(λ=1) + increasing(z)",
    ],
)
def test_it_takes_gaps_and_survives_saving(formula, tmp_path):
    data = waves()
    data.loc[::17, ["x", "z"]] = np.nan
    fit = formpen.fit(f"y ~ {formula}", data)
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(data), fit.design.matrix(data) @ fit.theta, atol=1e-9)
    assert str(loaded) == str(fit)


def test_a_date_is_smoothed_as_its_days():
    data = waves().assign(x=np.arange(200) * 3.0)
    dated = data.assign(x=pd.Timestamp("2020-01-01") + pd.to_timedelta(data["x"], "D"))
    ours, plain = (formpen.fit("y ~ s(x) | ridge(λ=0.1)", frame) for frame in (dated, data))
    np.testing.assert_allclose(ours.predict(), plain.predict(), atol=1e-8)


def test_values_that_differ_by_rounding_share_a_knot():
    data = waves().assign(x=np.arange(200) % 8 / 10 + 0.1)
    noisy = data.assign(x=data["x"].where(data.index % 3 > 0, np.nextafter(data["x"], 1)))
    ours, plain = (formpen.fit("y ~ s(x) | ridge(λ=0.1)", frame) for frame in (noisy, data))
    np.testing.assert_allclose(ours.predict(), plain.predict(), atol=1e-8)
