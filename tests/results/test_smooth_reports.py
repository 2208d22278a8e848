import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import waves

import formpen

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ s(x)",
        "y ~ s(x, by=f)",
        "y ~ s(x, by=z)",
        "y ~ te(x, z)",
        "y ~ te(x, z, by=f)",
        "f ~ s(y, by=x)",
    ],
)
def test_no_basis_coefficient_is_printed(formula):
    fit = formpen.fit(f"{formula} | ridge(λ=1)", waves())
    for text in (fit.summary(full=True), fit.summary().to_html(), fit.equation()):
        assert "[1]" not in str(text)
    assert "curve at" in str(fit)
    assert fit.plot("effects").axes


def test_the_curves_of_groups_are_their_predictions():
    fit = formpen.fit("y ~ s(x) + s(x, by=f) | ridge(λ=0.1)", waves())
    lines = fit.plot("effects", term="s(x):f").axes[0].lines[1:]
    rows = [
        pd.DataFrame({"x": line.get_xdata(), "f": f}) for line, f in zip(lines, "abc", strict=True)
    ]
    expected = fit.predict(pd.concat(rows))
    drawn = np.concatenate([line.get_ydata() for line in lines])
    assert np.ptp((drawn - expected).dropna()) < 1e-9


def test_a_heat_map_is_the_whole_surface():
    data = waves()
    fit = formpen.fit("y ~ z + te(x, z) | ridge(λ=0.1)", data)
    ax = fit.plot("effects", term="te(x, z)").axes[0]
    x, z = np.meshgrid(*(np.linspace(data[name].min(), data[name].max(), 101) for name in "xz"))
    expected = fit.predict({"x": x.ravel(), "z": z.ravel()})
    drawn = ax.collections[0].get_array().ravel()
    assert np.ptp(drawn - expected.to_numpy()) < 1e-9
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "z")


def test_the_printed_curve_adds_to_the_intercept():
    data = waves()
    fit = formpen.fit("y ~ s(x)", data)
    assert fit.coef["Intercept"] == pytest.approx(data["y"].mean())
    printed = next(line for line in str(fit).splitlines() if line.startswith("    effect"))
    expected = fit.predict({"x": np.linspace(0, data["x"].max(), 5)}) - data["y"].mean()
    np.testing.assert_allclose(np.array(printed.split()[1:], float), expected, rtol=0.01)


@pytest.mark.parametrize("kind", ["path", "importance"])
def test_the_sides_of_a_surface_are_not_drawn_as_terms(kind):
    figure = formpen.fit("y ~ te(x, z) | group(grid=8)", waves()).plot(kind)
    names = {text.get_text() for text in figure.axes[0].get_legend().get_texts()}
    assert {"s(x)", "s(z)"} <= names <= {"s(x)", "s(z)", "te(x):te(z)"}
