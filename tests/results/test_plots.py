import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import formpen

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(figure):
    """The figure's text, once it has been rendered, which is when bad text fails."""
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text)]


@pytest.mark.parametrize("kind", ["effects", "cv", "path", "importance", "residuals"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ ns(x1, df=3) + x2 * smoker + stage | group(grid=8)",
        "grade ~ y + site | fused(λ=aic, grid=8)",
        "arm ~ poly(x1, 2) + grade | ridge(grid=8)",
    ],
)
def test_every_plot_draws_on_the_axes_it_is_given(data, kind, formula):
    figure, ax = plt.subplots()
    assert formpen.fit(formula, data).plot(kind, ax=ax) is figure
    assert any(drawn(figure))


def test_effects_are_the_coefficients_in_level_order(data):
    fit = formpen.fit("y ~ x1 + grade | coop(λ=5)", data)
    ax = fit.plot(term="grade").axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == list("ABCD")
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), fit.coef.filter(like="grade"))


def test_a_curve_is_the_fitted_function(data):
    fit = formpen.fit("y ~ bs(x1, df=5)", data)
    x, y = fit.plot().axes[0].lines[-1].get_data()
    assert np.ptp(y - fit.predict({"x1": x})) < 1e-10


def test_importance_is_the_largest_step_against_shrinkage(data):
    fit = formpen.fit("y ~ grade | coop(grid=8)", data)
    (line,) = fit.plot("importance", x="shrinkage").axes[0].collections[-1].get_segments()
    steps = fit.theta_path.drop(columns="Intercept").abs()
    np.testing.assert_allclose(line[:, 1], steps.max(axis=1), atol=1e-12)
    np.testing.assert_allclose(line[:, 0], steps.sum(axis=1) / fit.theta.iloc[1:].abs().sum())


def test_a_bootstrap_draws_its_ranges_and_says_what_they_are(data):
    boot = formpen.fit("y ~ ns(x1, df=2) + grade | group(λ=9)", data).bootstrap(n=20)
    figure = boot.plot(term="grade")
    ends = [segment[:, 1] for segment in figure.axes[0].collections[0].get_segments()]
    np.testing.assert_allclose(ends, boot.table.query("term == 'grade'")[["lower", "upper"]])
    assert "not confidence intervals" in " ".join(" ".join(drawn(boot.plot())).split())


def test_names_stay_text(data):
    odd = data.rename(columns={"site": "$\\bad{$"}).replace({"east": "_$^$"})
    fit = formpen.fit("y ~ cols('$*') | ridge(grid=5)", odd)
    assert "_\\$^\\$" in drawn(fit.plot("path", term="$\\bad{$"))
    assert "\\$\\bad{\\$" in drawn(fit.plot())
    assert "\\$^\\$" in drawn(formpen.compare({"$^$": "y ~ x1", "b": "y ~ 1"}, data).plot())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"kind": "efects"}, "effects"), ({"term": "x9"}, "x9"), ({"kind": "cv"}, "path of λ")],
)
def test_refusals(data, arguments, cause):
    with pytest.raises(formpen.FormpenError, match=cause):
        formpen.fit("y ~ x1", data).plot(**arguments)
