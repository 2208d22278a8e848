from pathlib import Path

import matplotlib
import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import formpen

matplotlib.use("Agg")
RANDOM = np.random.default_rng(3)
ROWS = pd.DataFrame(
    {
        "x": RANDOM.uniform(1, 9, 400),
        "z": RANDOM.normal(size=400),
        "g": RANDOM.choice(list("abc"), 400),
        "code": RANDOM.integers(1, 4, 400),
        "id": [f"n{k % 40}" for k in range(400)],
        "day": pd.date_range("2020-01-01", periods=400),
        "w": RANDOM.integers(1, 9, 400),
    }
).assign(
    y=lambda d: (d.x - 5) ** 2 / 4 + d.z * (d.g == "b") + RANDOM.normal(size=400),
    n=lambda d: RANDOM.poisson(np.exp(d.z)),
    total=lambda d: RANDOM.poisson(d.w * np.exp(d.z)),
    wins=lambda d: RANDOM.binomial(d.w, stats.logistic.cdf(d.z)),
    won=lambda d: d.z > RANDOM.logistic(size=400),
    rank=lambda d: np.digitize(d.z + RANDOM.logistic(size=400), [-1, 1]),
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def curves(ax):
    return [line.get_data() for line in ax.lines if line.get_label().isdigit()]


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


@pytest.mark.parametrize(
    "terms",
    ["x + I(x^2)", "log(x)", "x + I(x > 5)", "x + cut(x, 3)", "ns(log(x), 3)", "s(x) + sqrt(x)"],
)
def test_a_column_is_one_curve_across_its_range(terms):
    fit = formpen.fit(f"y ~ {terms}", ROWS)
    figure = fit.plot()
    ((x, y),) = curves(figure.axes[0])
    assert titles(figure) == ["x"]
    assert (x[0], x[-1]) == (ROWS.x.min(), ROWS.x.max())
    assert np.ptp(y - fit.predict({"x": x})) < 1e-9


@pytest.mark.parametrize("terms", ["x * g", "g + x + I(x * (g == 'b'))", "poly(x, 2) * g"])
def test_an_interaction_has_a_line_for_each_level_where_it_has_rows(terms):
    rows = ROWS[(ROWS.g != "c") | (ROWS.x < 5)]
    fit = formpen.fit(f"y ~ {terms}", rows)
    lines = curves(fit.plot(term="x:g").axes[0])
    gaps = [
        y - fit.predict({"x": x, "g": [g] * len(x)}) for (x, y), g in zip(lines, "abc", strict=True)
    ]
    assert np.nanmax(gaps) - np.nanmin(gaps) < 1e-9
    x, y = lines[2]
    assert x[np.isfinite(y)].max() == pytest.approx(5, abs=0.2)


def test_ratios_and_their_intervals_are_those_of_statsmodels():
    ax = formpen.fit("poisson(n) ~ z + g", ROWS, se="model").plot(term="g").axes[0]
    theirs = smf.glm("n ~ z + g", ROWS, family=sm.families.Poisson()).fit()
    ends = [segment[:, 1] for segment in ax.collections[0].get_segments()]
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Rate ratio")
    np.testing.assert_allclose(ends[1:], np.exp(theirs.conf_int().iloc[1:3]), rtol=1e-5)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_classes_have_the_intervals_of_their_coefficients(family):
    fit = formpen.fit(f"{family}(rank) ~ z + g", ROWS)
    ends = [s[:, 1] for s in fit.plot(term="g").axes[0].collections[-1].get_segments()]
    row = fit.table().loc[["g[c]"]].iloc[-1]
    np.testing.assert_allclose(
        np.log(ends[-1]), stats.norm.interval(0.95, row.estimate, row.std_error)
    )


def test_beside_random_slopes_the_band_is_that_of_the_population():
    rows = ROWS.assign(y=ROWS.y + ROWS.z * (ROWS.index % 40) / 10)
    fit = formpen.fit("y ~ z + (z || id)", rows)
    x, y = fit.plot(term="z").axes[0].collections[0].get_paths()[0].vertices.T
    slope = fit.table().loc["z"]
    reach = stats.t.ppf(0.975, slope.df) * slope.std_error * (x.max() - rows.z.mean())
    assert np.ptp(y[x == x.max()]) / 2 == pytest.approx(reach, rel=0.02)


def test_a_penalized_fit_has_no_band():
    assert not formpen.fit("y ~ x | ridge(λ=3)", ROWS).plot().axes[0].collections


@pytest.mark.parametrize(("term", "lines"), [("g", 0), ("factor(code)", 0), ("bdiff(code)", 1)])
def test_only_ordered_levels_are_joined(term, lines):
    _, *drawn = formpen.fit(f"y ~ {term}", ROWS).plot().axes[0].lines
    assert sum(line.get_linestyle() == "-" for line in drawn) == lines


def test_a_large_factor_has_its_own_scale():
    rows = ROWS.assign(y=ROWS.y + 9 * (ROWS.index % 40))
    x, z, large = (ax.get_ylim() for ax in formpen.fit("y ~ x + z + id", rows).plot().axes)
    assert x == z
    assert np.ptp(large) > 50 * np.ptp(x)


@pytest.mark.parametrize("term", ["day", "s(day)"])
def test_dates_are_dates(term):
    ax = formpen.fit(f"y ~ {term}", ROWS).plot().axes[0]
    assert matplotlib.dates.num2date(curves(ax)[0][0][0]).date() == ROWS.day[0].date()
    assert isinstance(ax.xaxis.get_major_formatter(), matplotlib.dates.ConciseDateFormatter)


def test_a_saved_model_keeps_the_range_but_no_value(tmp_path):
    formpen.fit("y ~ log(x) + z", ROWS).save(tmp_path / "model.json")
    ((x, _),) = curves(formpen.load(tmp_path / "model.json").plot(term="x").axes[0])
    low, high = np.sort(ROWS.x)[[2, -3]]
    assert low < x[0] < low + 0.2
    assert high > x[-1] > high - 0.2
    assert str(ROWS.x.max())[:7] not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("saved/version-[12]/*-*.json"))
)
def test_older_files_are_drawn(path):
    fit = formpen.load(path)
    if fit.selected:
        assert all(titles(fit.plot()))
    else:
        assert not fit.coef.drop("Intercept", errors="ignore").to_numpy().any()


def test_of_many_terms_the_largest_are_drawn():
    wide = pd.DataFrame(RANDOM.normal(size=(300, 100))).add_prefix("v")
    shown = titles(formpen.fit("y ~ . | ridge(λ=1)", wide.assign(y=wide.v70 + 2 * wide.v90)).plot())
    assert (shown[:2], len(shown)) == (["v90", "v70"], 12)


@pytest.mark.parametrize(
    ("response", "weights"),
    [
        ("poisson(n)", None),
        ("poisson(total / w)", "w"),
        ("won", None),
        ("binomial(wins, trials=w)", None),
        ("ordinal(rank)", None),
    ],
)
def test_quantile_residuals_of_a_true_model_are_normal(response, weights):
    fit = formpen.fit(f"{response} ~ z", ROWS, weights=weights)
    first, again = (fit.plot("residuals").axes[0] for _ in range(2))
    points = first.collections[0].get_offsets()
    assert first.get_ylabel() == "Quantile residual"
    assert stats.kstest(points[:, 1], "norm").pvalue > 0.01
    np.testing.assert_array_equal(points, again.collections[0].get_offsets())


def test_a_spline_has_the_f_test_of_nested_models():
    rows = ROWS.assign(y=ROWS.z + 0.3 * ROWS.y)
    text = str(formpen.fit("y ~ z + bs(x, df=4)", rows))
    whole, part = (smf.ols(f, rows).fit() for f in ("y ~ z + bs(x, df=4)", "y ~ z"))
    assert "[1]" not in text
    assert float(text.split("F(4, 394) = ")[1].split(",")[0]) == pytest.approx(
        whole.compare_f_test(part)[0], rel=0.005
    )
