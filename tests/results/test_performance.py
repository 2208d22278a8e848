"""The measures agree with scikit-learn and statsmodels, and held-out rows really are held out."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics

import formpen
from formpen.cli import main
from formpen.errors import DataError, FormpenError, FormpenWarning
from formpen.results import out_of_sample


def sample(seed, n=300):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n)).round(1)
    exposure, latent = rng.uniform(0.2, 2, n), x + np.sin(2 * z) + rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(["a", "b", "$c$"], n),
            "exposure": exposure,
            "k": rng.integers(1, 4, n),
            "y": latent,
            "sick": (latent > 0) * 1,
            "grade": pd.cut(latent, [-99, -1, 1, 99], labels=["low", "mid", "high"]),
            "claims": rng.poisson(exposure * np.exp(x / 2)),
            "wins": rng.binomial(4, 1 / (1 + np.exp(-x))),
        }
    )


TRAIN, TEST = sample(0), sample(1)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def slope(y, link, family, **settings):
    return sm.GLM(y, sm.add_constant(link), family, **settings).fit(tol=1e-12).params.iloc[1]


def gini(y, score, weights):
    """By its definition, over all pairs."""
    y, score, weights = map(np.asarray, (y, score, weights))
    gaps = np.outer(weights, weights) * np.subtract.outer(y, y)
    return (gaps * np.sign(np.subtract.outer(score, score))).sum() / np.abs(gaps).sum()


@pytest.mark.parametrize("weights", [None, "exposure"])
def test_gaussian(weights):
    fit = formpen.fit("y ~ x", TRAIN, weights=weights)
    y, mean, w = TEST.y, fit.predict(TEST), TEST[weights] if weights else np.ones(len(TEST))
    assert dict(fit.performance(TEST)) == pytest.approx(
        {
            "deviance": metrics.mean_squared_error(y, mean, sample_weight=w),
            "deviance_explained": metrics.r2_score(y, mean, sample_weight=w),
            "rmse": metrics.root_mean_squared_error(y, mean, sample_weight=w),
            "mae": metrics.mean_absolute_error(y, mean, sample_weight=w),
            "gini": gini(y, mean, w),
            "calibration_slope": slope(y, mean, sm.families.Gaussian(), var_weights=w),
        }
    )


def test_binomial():
    fit = formpen.fit("sick ~ x + g", TRAIN, counts="k")
    y, p, by = TEST.sick, fit.predict(TEST), {"sample_weight": TEST.k}
    link, auc = fit.predict(TEST, "link"), metrics.roc_auc_score(y, p, **by)
    assert dict(fit.performance(TEST)) == pytest.approx(
        {
            "deviance": 2 * metrics.log_loss(y, p, **by),
            "deviance_explained": metrics.d2_log_loss_score(y, p, **by),
            "error": metrics.zero_one_loss(y, p > 0.5, **by),
            "auc": auc,
            "brier": metrics.brier_score_loss(y, p, **by),
            "gini": 2 * auc - 1,
            "calibration_slope": slope(y, link, sm.families.Binomial(), freq_weights=TEST.k),
        }
    )


def test_exposure_is_no_part_of_the_order_or_of_what_is_explained():
    fit = formpen.fit("poisson(claims) ~ x + offset(log(exposure))", TRAIN)
    found, e, rate = fit.performance(TEST), TEST.exposure, fit.predict(TEST.assign(exposure=1))
    explained = metrics.d2_tweedie_score(TEST.claims / e, rate, sample_weight=e, power=1)
    assert found["deviance_explained"] == pytest.approx(explained)
    assert found["gini"] == pytest.approx(gini(TEST.claims / e, rate, e))
    expected = slope(TEST.claims, np.log(rate), sm.families.Poisson(), exposure=e)
    assert found["calibration_slope"] == pytest.approx(expected)
    idle = pd.concat([TEST.head(2).assign(exposure=0, claims=0), TEST])
    with pytest.warns(FormpenWarning, match="2 rows of 302: no exposure in 2"):
        assert dict(fit.performance(idle)) == pytest.approx(dict(found))


def test_trials_count_one_by_one():
    single = TRAIN.loc[TRAIN.index.repeat(4)]
    single = single.assign(won=(single.groupby(level=0).cumcount() < single.wins) * 1)
    grouped = formpen.fit("binomial(wins, trials=4) ~ x", TRAIN).performance(TRAIN)
    apart = formpen.fit("won ~ x", single).performance(single)
    for name in ("auc", "brier", "gini"):
        assert grouped[name] == pytest.approx(apart[name])


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_classes(family):
    fit = formpen.fit(f"{family}(grade) ~ x + z", TRAIN)
    found, y, p = fit.performance(TEST), TEST.grade.cat.codes, fit.predict(TEST).to_numpy()
    assert found["deviance_explained"] == pytest.approx(metrics.d2_log_loss_score(y, p))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p))
    # The likelihood's maximum cannot be bettered by stretching it.
    assert fit.performance(TRAIN)["calibration_slope"] == pytest.approx(1)


def test_what_the_rows_cannot_say_is_undefined():
    fit = formpen.fit("sick ~ x", TRAIN)
    found = fit.performance(TEST[TEST.sick == 1])
    assert np.isnan([found[k] for k in ("auc", "deviance_explained", "calibration_slope")]).all()
    assert "undefined" in str(found)
    apart = fit.performance(TEST.assign(sick=(TEST.x > 0) * 1))
    assert apart["auc"] == pytest.approx(1)
    assert np.isnan(apart["calibration_slope"])
    assert np.isnan(formpen.fit("y ~ 1", TRAIN).performance()["calibration_slope"])


def test_a_validated_fit_uses_its_own_folds():
    fit = formpen.fit("sick ~ x + z + g | lasso", TRAIN)
    found = fit.performance()
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(TRAIN.sick, fit.held_out))
    assert "10-fold CV" in found.source


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + g + offset(z)", {"weights": "k"}),
        ("poisson(claims) ~ x + offset(log(exposure))", {}),
        ("multinomial(grade) ~ x", {}),
        ("y ~ x + s(z)", {}),
    ],
)
def test_new_folds_give_what_separate_fits_do(formula, settings):
    data = TRAIN.head(150)
    ours = formpen.fit(formula, data, **settings).performance()
    theirs = formpen.compare(formula, data, **settings).scores
    assert "5-fold CV" in ours.source
    # Their mean weighs the folds alike, whatever their weights.
    tolerance = 0.02 if settings else 1e-4
    assert ours["deviance"] == pytest.approx(theirs.deviance.mean(), rel=tolerance)


@pytest.mark.parametrize("formula", ["y ~ x + s(z) + (1|g)", "y ~ s(x) | increasing(x)"])
def test_held_variances_predict_as_estimated_ones_do(formula):
    data = sample(2, 1000)
    found = formpen.fit(formula, data).performance()
    assert "this fit's λs" in found.source
    expected = formpen.compare(formula, data).table.deviance.iloc[0]
    assert found["deviance"] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("formula", "columns"), [("y ~ .", 30), ("y ~ . | ridge(λ=reml)", 30), ("y ~ . | auto", 12)]
)
def test_noise_is_not_explained(formula, columns):
    data = pd.DataFrame(np.random.default_rng(3).normal(size=(60, columns + 1))).add_prefix("x")
    fit = formpen.fit(formula, data.rename(columns={"x0": "y"}))
    assert fit.performance()["deviance_explained"] < 0


def test_a_refit_selects_again_in_each_fold():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 200))).add_prefix("x")
    fit = formpen.fit("x0 ~ . | lasso(λ=25)", data)
    leaked = formpen.fit("x0 ~ $kept", data, params={"kept": fit.selected})
    assert fit.refit().performance()["deviance_explained"] < 0
    assert leaked.performance()["deviance_explained"] > 0.1


def test_tall_data_hold_out_one_fold(monkeypatch):
    monkeypatch.setattr(out_of_sample, "_ONE_FOLD_FROM", 300)
    found = formpen.fit("y ~ x + g", TRAIN).performance()
    assert (found.rows, found.source) == (60, "Held out by holdout (20%, seed 0).")
    first = formpen.compare("y ~ x + g", TRAIN).scores.deviance[0]
    assert found["deviance"] == pytest.approx(first)


def test_a_lone_event_cannot_be_held_out():
    fit = formpen.fit("sick ~ x | ridge(λ=1)", TRAIN.assign(sick=(TRAIN.index == 0) * 1))
    with pytest.raises(DataError, match="too few rows have sick = 1"):
        fit.performance()


def test_plots_show_the_rows():
    fit = formpen.fit("poisson(claims) ~ x + offset(log(exposure))", TRAIN)
    ax, bars = fit.plot("actual", term="g", data=TEST).axes
    sums = TEST.assign(mean=fit.predict(TEST)).groupby("g")[["claims", "mean", "exposure"]].sum()
    assert ax.lines[0].get_ydata() == pytest.approx(sums["mean"] / sums.exposure)
    assert ax.lines[1].get_ydata() == pytest.approx(sums.claims / sums.exposure)
    assert [bar.get_height() for bar in bars.patches] == pytest.approx(sums.exposure)
    assert ax.get_xticklabels()[0].get_text() == r"\$c\$"
    predicted, observed = fit.plot("calibration").axes[0].lines[0].get_data()
    lift = fit.plot("lift").axes[0].lines
    assert (lift[0].get_ydata() == predicted).all()
    assert (lift[1].get_ydata() == observed).all()
    assert (np.diff(predicted) > 0).all()


@pytest.mark.parametrize("response", ["sick", "binomial(wins, trials=4)"])
def test_the_roc_curve_has_the_area_reported(response):
    fit = formpen.fit(f"{response} ~ x", TRAIN)
    false, true = fit.plot("roc").axes[0].lines[0].get_data()
    assert np.trapezoid(true, false) == pytest.approx(fit.performance()["auc"])


def test_counts_narrow_the_whiskers_as_repeated_rows_do():
    repeated = TRAIN.loc[TRAIN.index.repeat(TRAIN.k)]
    figures = (
        formpen.fit("sick ~ x", data, counts=counts).plot("actual", term="g", data=data)
        for data, counts in ((TRAIN, "k"), (repeated, None))
    )
    np.testing.assert_allclose(*(f.axes[0].collections[0].get_segments() for f in figures))


@pytest.mark.parametrize(
    ("formula", "kind", "settings", "message"),
    [
        ("y ~ x", "roc", {}, "needs classes"),
        ("grade ~ x", "lift", {}, "one for each class"),
        ("y ~ x", "actual", {"term": "expsure"}, "no column 'expsure'"),
        ("y ~ x", "effects", {"data": TEST}, "data= is for"),
    ],
)
def test_plots_that_make_no_sense(formula, kind, settings, message):
    with pytest.raises(FormpenError, match=message):
        formpen.fit(formula, TRAIN).plot(kind, **settings)


def test_compare_ranks_by_the_metric():
    # Heavy shrinkage ruins the deviance, and leaves the order.
    formulas = {"shrunk": "sick ~ x + sin(2 * z) | ridge(λ=1e4)", "plain": "sick ~ x"}
    assert formpen.compare(formulas, TRAIN).table.index[0] == "plain"
    table = formpen.compare(formulas, TRAIN, metric="auc").table
    assert table.index[0] == "shrunk"
    assert table.difference["plain"] == pytest.approx(table.auc["plain"] - table.auc["shrunk"])
    with pytest.raises(FormpenError, match="no metric 'auc' to rank gaussian"):
        formpen.compare("y ~ x", TRAIN, metric="auc")


@pytest.mark.parametrize(
    "formula", ["grade ~ x", "sick ~ g", "binomial(wins, trials=k4) ~ x", "log(exposure) ~ x"]
)
def test_the_command(formula, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit = formpen.fit(formula, TRAIN.assign(k4=4), counts="k")
    fit.save("model.json")
    TEST.assign(k4=4).to_csv("test.csv", index=False)
    assert main(["score", "model.json", "test.csv", "--json", "--plot", "a.png", "--term=z"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = fit.performance(TEST.assign(k4=4))
    assert {name: printed[name] for name in expected} == pytest.approx(dict(expected))
    assert (tmp_path / "a.png").stat().st_size
    TEST.assign(k4=4).drop(columns="k").to_csv("test.csv", index=False)
    assert main(["score", "model.json", "test.csv"]) == 0
    assert "no column k to weight by" in capsys.readouterr().out
    with pytest.raises(FormpenError, match="without data= needs the training data"):
        formpen.load("model.json").performance()
