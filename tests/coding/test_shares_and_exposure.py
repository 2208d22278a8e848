import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import formpen


@pytest.fixture
def groups():
    rng = np.random.default_rng(1)
    x, n = rng.normal(size=60), rng.integers(3, 12, 60)
    k = rng.binomial(n, 1 / (1 + np.exp(-x)))
    return pd.DataFrame({"x": x, "n": n, "k": k, "share": k / n})


def test_weights_are_the_trials_of_a_share(groups, tmp_path):
    fit = formpen.fit("binomial(share) ~ x", groups, weights="n")
    counted = formpen.fit("binomial(k, trials=n) ~ x", groups)
    pd.testing.assert_frame_equal(fit.table(), counted.table())
    fit.save(tmp_path / "model.json")
    assert_allclose(formpen.load(tmp_path / "model.json").score(groups), counted.score(groups))
    assert_allclose(fit.update("| lasso").coef, counted.update("| lasso").coef)


def test_shares_may_be_rounded_and_rows_may_have_no_trials(groups):
    groups["share"] = groups["share"].round(2)
    x, binomial = sm.add_constant(groups["x"]), sm.families.Binomial()
    expected = sm.GLM(groups["share"], x, binomial, var_weights=groups["n"]).fit()
    groups.loc[60] = [0, 0, 0, 0]
    fit = formpen.fit("share ~ x", groups, family="binomial", weights=groups["n"].to_numpy())
    assert_allclose(fit.coef, expected.params, rtol=1e-6)
    assert fit.n_obs == 60


def test_a_share_needs_its_trials(groups):
    with pytest.raises(formpen.DataError, match="weights="):
        formpen.fit("binomial(share) ~ x", groups)


@pytest.mark.parametrize("offset", ["log(n)", "log(n / 2) + log(2)", "log_n"])
def test_rows_with_no_exposure_and_no_events_are_dropped(groups, offset):
    expected = formpen.fit("poisson(k) ~ x + offset(log(n))", groups)
    groups["log_n"] = np.log(groups["n"])
    groups.loc[60] = [1, 0, 0, 0, -np.inf]
    fit = formpen.fit(f"poisson(k) ~ x + offset({offset})", groups)
    assert_allclose(fit.coef, expected.coef)
    assert "1 dropped: no exposure" in str(fit)
    groups.loc[60, "k"] = 1
    with pytest.raises(formpen.DataError, match="row 60"):
        formpen.fit(f"poisson(k) ~ x + offset({offset})", groups)
