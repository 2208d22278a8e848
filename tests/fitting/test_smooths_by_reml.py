"""s() and te() in a formula with no bar."""

import numpy as np
import pandas as pd
import pytest
from samples import waves

import formpen
from checks import smooths

NEW = pd.DataFrame(
    {"x": [-3, 1, 7, 13, 22, 30], "z": [0.1, 0.3, 0.5, 0.7, 0.9, 0.2], "f": list("abcabc")}
)
# From mgcv 1.9-4: gam(method="REML") with k=20 and bs="cr", or bs="cc" and the same knots.
MGCV = {
    "s(x) + s(z)": [-1.492, 0.3578, 1.4597, 0.1228, 0.1375, 2.0918],
    "s(x, by=f)": [-1.3909, 0.4027, 1.2453, -0.2094, -0.0896, 1.2857],
    "s(x, cyclic=[0, 24])": [-0.5771, 0.5737, 1.5643, -0.0279, -0.3378, 1.6485],
}


@pytest.mark.parametrize("terms", MGCV)
def test_predictions_are_those_of_mgcv(terms):
    fit = formpen.fit(f"y ~ {terms}", waves())
    np.testing.assert_allclose(fit.predict(NEW), MGCV[terms], atol=1e-3)


@pytest.mark.parametrize("terms", ["s(x) + s(z)", "te(x, z)", "s(x) + s(x, by=f)"])
def test_units_change_nothing(terms):
    data = waves()
    other = data.assign(y=data["y"] * 1e6, x=data["x"] * 1e-7, z=data["z"] + 1e4)
    fit, rescaled = (formpen.fit(f"y ~ {terms}", frame) for frame in (data, other))
    np.testing.assert_allclose(rescaled.components["edf"], fit.components["edf"], atol=1e-3)
    np.testing.assert_allclose(rescaled.predict() / 1e6, fit.predict(), atol=1e-4)


def test_a_binary_variable_is_a_line():
    data = waves().assign(x=np.arange(200) % 2)
    smooth, line = (formpen.fit(f"y ~ {term}", data) for term in ("s(x)", "x"))
    np.testing.assert_allclose(smooth.predict(), line.predict(), atol=1e-8)


def test_a_smooth_of_noise_is_straight_and_has_no_test():
    fit = formpen.fit("y ~ s(z)", waves().assign(y=np.random.default_rng(0).normal(size=200)))
    assert "s(z)  straight" in str(fit)
    assert "p_value" not in fit.table() or fit.table()["p_value"].iloc[1:].isna().all()


def test_variables_may_lack_the_same_rows():
    data = waves()
    data.loc[::10, ["x", "z"]] = np.nan
    fit = formpen.fit("y ~ te(x, z)", data, missing="keep")
    assert fit.converged
    assert fit.predict().notna().all()


def test_a_monotone_curve_follows_a_step():
    data = waves()
    truth = np.tanh(data["x"] - 12)
    fit = formpen.fit(
        "y ~ s(x) | increasing(x)", data.assign(y=truth + 0.5 * np.sin(data.index**2))
    )
    assert np.diff(fit.predict({"x": np.linspace(-20, 50, 3000)})).min() >= -1e-12
    assert np.std(fit.predict() - truth) < 0.1


def test_bands_cover_the_curve():
    assert 0.92 < smooths.coverage(smooths.SIMULATIONS[0], 40) < 0.98


def test_groups_are_compared_on_average_over_x_as_in_mgcv():
    table = formpen.fit("y ~ s(x, by=f)", waves()).table().loc[["Intercept", "f[b]", "f[c]"]]
    np.testing.assert_allclose(table["estimate"], [0.2959, 0.07638, 0.02203], atol=1e-4)
    np.testing.assert_allclose(table["std_error"], [0.05572, 0.07868, 0.07903], atol=1e-4)


def test_each_group_and_each_side_of_a_surface_has_a_named_lambda():
    names = [
        list(formpen.fit(f"y ~ {t}", waves()).components.index) for t in ("s(x, by=f)", "te(x, z)")
    ]
    assert names[0] == ["s(x):f[a]", "s(x):f[b]", "s(x):f[c]"]
    assert names[1][:3] == ["s(x)", "s(z)", "te(x, z)[line:curve]"]
