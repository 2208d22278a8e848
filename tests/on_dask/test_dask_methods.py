"""Each method of a fit to a Dask frame gives the answer of a fit in memory, or a clear refusal."""

import dask
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import formpen
from checks.on_dask import SAME, difference, partitioned, words
from formpen.errors import FormpenError
from formpen.fitting.auto import choice, contributions
from formpen.results.report.plots import PLOT_KINDS

CUTS = [0, 130, 411]
LASSO = "y ~ x + log(u) + day + site | lasso(λ=cv(folds=fold))"


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    random, rows = np.random.default_rng(0), 600
    x, u, site = random.normal(size=rows), random.uniform(1, 9, rows), random.integers(3, size=rows)
    eta = x + np.log(u) + site - 2.5
    columns = {
        "x": x,
        "u": u,
        "gappy": np.where(random.random(rows) < 0.1, np.nan, x**2),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=rows), "D"),
        "site": np.array(list("abc"))[site],
        "fold": random.integers(3, size=rows),
        "id": random.integers(40, size=rows),
        "n": random.integers(1, 4, rows),
        "y": eta + np.sin(3 * x) + random.normal(size=rows),
        "event": np.where(random.logistic(size=rows) < eta, "yes", "no"),
        "claims": random.negative_binomial(2, 2 / (2 + np.exp(eta / 2))),
    }
    return pd.DataFrame(columns)


def both(formula, data, **settings):
    with dask.config.set(scheduler="synchronous"):
        return [formpen.fit(formula, d, **settings) for d in (partitioned(data, CUTS), data)]


@pytest.fixture(scope="module")
def fits(data):
    return both(LASSO, data)


def assert_same(found, expected):
    match expected:
        case formpen.Fit():
            assert_same(found.coef, expected.coef)
            assert words(found) == words(expected)
        case pd.DataFrame():
            pd.testing.assert_frame_equal(found, expected, rtol=SAME, atol=SAME)
        case pd.Series():
            pd.testing.assert_series_equal(found, expected, rtol=SAME, atol=SAME)
        case float() | dict():
            assert found == pytest.approx(expected, rel=SAME)
        case _:
            assert found == expected


PLAIN = "formula family coef theta thresholds alpha relax lam components lam_min lam_1se cv path"
ANSWERED = {
    **{
        name: lambda fit, _, name=name: getattr(fit, name)
        for name in f"{PLAIN} theta_path selected notes n_obs deviance stats converged".split()
    },
    "design": lambda fit, _: fit.design.columns,
    "at": lambda fit, _: fit.at(fit.lam * 3),
    "update": lambda fit, _: fit.update(". ~ . + gappy | . + free(gappy)"),
    "refit": lambda fit, _: fit.refit(),
    "vcov": lambda fit, _: fit.at(0).vcov,
    "anova": lambda fit, _: fit.refit().anova(),
    "test": lambda fit, _: fit.refit().test("x = 1"),
    "table": lambda fit, _: fit.table(),
    "summary": lambda fit, _: str(fit.summary()),
    "equation": lambda fit, _: str(fit.equation(4)),
    "sql": lambda fit, _: fit.sql("postgres").count("CASE"),
    "predict": lambda fit, data: fit.predict(data),
    "score": lambda fit, data: fit.score(data),
    "performance": lambda fit, _: dict(fit.performance()),
}
REFUSED = {
    "residuals": lambda fit: fit.residuals,
    "held_out": lambda fit: fit.held_out,
    "bootstrap": lambda fit: fit.bootstrap(5),
    "effect": lambda fit: fit.effect("x"),
    "predict": lambda fit: fit.predict(),
}


def test_every_public_method_is_tried():
    public = {name for name in vars(formpen.Fit) if not name.startswith("_")}
    # The first is for Cox models alone, and the second makes a fit.
    assert public - {"proportional_hazards", "of"} == {*ANSWERED, *REFUSED, "plot", "save"}


@pytest.mark.parametrize("name", ANSWERED)
def test_the_answer_is_that_in_memory(fits, data, name):
    assert_same(*(ANSWERED[name](fit, data) for fit in fits))


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_all_rows_is_refused_by_name(fits, name):
    with pytest.raises(FormpenError, match=rf"^{name}\b.* Dask frame"):
        REFUSED[name](fits[0])


@pytest.mark.parametrize("kind", [kind for kind in PLOT_KINDS if kind != "survival"])
def test_a_plot_is_the_same_or_refused(fits, kind):
    if kind not in ("effects", "cv", "path", "importance"):
        with pytest.raises(FormpenError, match=r"plot of .* cannot run on a Dask frame"):
            fits[0].plot(kind)
        return
    found, expected = ([line for ax in fit.plot(kind).axes for line in ax.lines] for fit in fits)
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own.get_xydata(), other.get_xydata(), SAME, SAME)


def test_a_saved_fit_has_the_same_histograms(data, tmp_path):
    found, expected = [], []
    for fit, own in zip(
        both("y ~ x + log(u) + day", data, counts="n"), (found, expected), strict=True
    ):
        fit.save(tmp_path / "fit.json")
        for name, histogram in formpen.load(tmp_path / "fit.json")._model.histograms.items():
            own.append((name, *histogram._replace(counts=list(histogram.counts))))
    assert found == expected
    assert {name for name, *_ in found} == {"`x`", "`u`", "`day`"}


@pytest.mark.parametrize(
    "response", ["y", "event", "gamma(u)", "poisson(claims)", "negbin(claims)", "site"]
)
def test_the_likelihood_is_that_in_memory(data, response):
    assert_same(*(fit.stats for fit in both(f"{response} ~ x", data, weights="u", counts="n")))


@pytest.mark.parametrize(
    ("formulas", "settings"),
    [
        (["y ~ x + gappy", "y ~ ns(x, df=3) + site | lasso"], {"by": "id", "splits": 2}),
        (["y ~ s(x)", "y ~ x + u | auto"], {"by": "fold", "counts": "n", "splits": 2}),
        (["event ~ x + u | ridge"], {"time": "day", "splits": 2, "metric": "auc"}),
        (["negbin(claims) ~ x"], {"by": "id", "splits": formpen.Resample(2, 0.3)}),
    ],
)
def test_a_comparison_is_that_in_memory(data, formulas, settings):
    found, expected = (
        formpen.compare(formulas, given, **settings) for given in (partitioned(data, CUTS), data)
    )
    assert_same(found.scores, expected.scores)
    assert str(found) == str(expected)


def test_formulas_share_random_splits_whichever_class_is_the_event(data):
    formulas = ["event ~ x", "binomial(event, event=no) ~ x"]
    found, other = (
        formpen.compare(formulas, partitioned(data, cuts), splits=2).scores for cuts in (CUTS, [])
    )
    assert_same(found, other)
    assert found.groupby("split").deviance.std().max() < SAME


@pytest.mark.parametrize(("response", "counts"), [("y", None), ("event", "n")])
def test_auto_searches_the_same_sample(data, monkeypatch, response, counts):
    monkeypatch.setattr(choice, "_SEARCHED_ROWS", 400)
    monkeypatch.setattr(contributions, "_ROWS", 300)
    found, expected = both(f"{response} ~ x + u + gappy + day + site | auto", data, counts=counts)
    assert found.formula == expected.formula
    assert difference(found, expected, data) < 100 * SAME
    assert str(found) == str(expected)
