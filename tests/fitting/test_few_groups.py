"""Tests and intervals beside random effects, which rest on the groups rather than the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formpen


def trial(random, sizes):
    """The treatment goes to whole groups, and has no effect."""
    g = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame({"g": g, "treated": g % 2, "x": random.normal(size=len(g))})
    return data.assign(y=random.normal(size=len(sizes))[g] + random.normal(size=len(g)))


def test_in_a_balanced_trial_it_is_the_t_test_of_the_groups_means(tmp_path):
    data = trial(np.random.default_rng(0), [10] * 6)
    means = data.groupby("g")["y"].mean()
    exact = stats.ttest_ind(means[1::2], means[::2])
    formpen.fit("y ~ treated + (1|g)", data).save(tmp_path / "model.json")
    fit = formpen.load(tmp_path / "model.json")
    found = fit.table().loc["treated", ["statistic", "df", "p_value"]].astype(float)
    assert_allclose(found, [exact.statistic, 4, exact.pvalue], rtol=1e-3)
    band = fit.predict(data.head(1), interval="confidence", population=True)
    error = (means[1::2].mean() - means[::2].mean()) / exact.statistic / np.sqrt(2)
    assert_allclose(band.upper - band.fit, stats.t.ppf(0.975, 4) * error, rtol=1e-3)


def test_a_variable_within_balanced_groups_has_the_df_of_the_analysis_of_variance():
    data = trial(np.random.default_rng(0), [10] * 6).assign(day=np.arange(60) % 10)
    table = formpen.fit("y ~ day + (1|g)", data).table()
    assert table.df["day"] == pytest.approx(60 - 6 - 1, rel=1e-3)
    assert table.df[2:].isna().all()


def test_a_treatment_of_few_uneven_groups_is_rejected_at_the_stated_rate():
    random = np.random.default_rng(0)
    fits = (
        formpen.fit("y ~ treated + x + (1|g)", trial(random, random.integers(5, 20, 6)))
        for _ in range(300)
    )
    tests = pd.DataFrame([fit.table().loc["treated"] for fit in fits])
    # Two standard errors of the simulation; the residual df would reject over 10%.
    assert (tests.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.025)
    assert (tests.statistic.abs() > 2).mean() > 0.09


def test_a_logistic_model_allows_for_few_groups_too():
    data = trial(np.random.default_rng(1), [200] * 8)
    table = formpen.fit("I(y > 0) ~ treated + x + (1|g)", data).table()
    assert table.df["treated"] == pytest.approx(6, rel=0.2)
    assert table.df["x"] > 1000


def test_the_populations_interval_does_not_depend_on_the_order_of_the_rows():
    data = trial(np.random.default_rng(0), [40] * 6).assign(x=lambda d: np.exp(d["x"]))
    bands = [
        formpen.fit("y ~ x + (1|g)", rows).predict(data, interval="confidence", population=True)
        for rows in (data, data.iloc[::-1], data.sort_values("y"))
    ]
    assert_allclose(bands[1:], [bands[0]] * 2, rtol=1e-7)
