"""What follows a fit must agree with itself, and with the options that the fit was given."""

import numpy as np
import pandas as pd
import pytest

import formpen


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    site = rng.integers(0, 40, n)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "treat": rng.integers(0, 2, n),
            "arm": rng.choice(list("abc"), n),
            "site": site,
            "size": rng.normal(size=40)[site],
        }
    )
    y = np.sin(2 * frame.x) / 3 + frame.treat + rng.normal(size=40)[site] + rng.normal(size=n)
    return frame.assign(y=y, event=y > 0.5)


@pytest.mark.parametrize("variable", ["arm", "treat"])
def test_a_clustered_effect_has_errors_where_the_coding_is_redundant(data, variable):
    plain = formpen.fit("y ~ x + arm * treat", data, cluster="site")
    penalized = formpen.fit("y ~ x + arm * treat | lasso(λ=1)", data, cluster="site")
    pd.testing.assert_frame_equal(penalized.effect(variable), plain.effect(variable))


def test_statistics_print_each_at_its_own_size(data):
    stats = formpen.fit("y ~ treat", data.assign(y=data.y * 1000)).stats
    printed = dict(map(str.split, repr(stats).splitlines()))
    assert (printed["n_obs"], printed["df"]) == ("400", "2")
    assert printed["deviance"] == f"{stats['deviance']:,.0f}"
    assert printed["r_squared"] == f"{stats['r_squared']:.6f}"
