"""What follows a fit must agree with itself, and with the options that the fit was given."""

import json

import matplotlib.pyplot as plt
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


@pytest.mark.parametrize("counts", [None, "cases"])
def test_a_saved_model_does_not_hold_the_oldest_age(data, counts, tmp_path):
    ages = data.assign(age=np.append(20 + np.arange(398) % 50, [3, 104]), cases=2)
    formpen.fit("y ~ age", ages, counts=counts).save(tmp_path / "model.json")
    ((low, high, *_),) = json.loads((tmp_path / "model.json").read_text())["histograms"].values()
    assert (low, high) == (20, 69)


@pytest.mark.parametrize("terms", ["x", "s(x)", "x | ridge(λ=1)", "x + (1|site)"])
def test_performance_keeps_a_cluster_in_one_fold(data, terms):
    found = formpen.fit(f"y ~ {terms}", data, cluster="site").performance()
    assert "5-fold CV by site" in found.source


def test_copies_of_a_row_do_not_flatter_a_clustered_fit():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 21))).add_prefix("v")
    copies = noise.assign(person=range(40)).loc[noise.index.repeat(10)]
    assert formpen.fit("v0 ~ . - person", copies).performance()["deviance_explained"] > 0.2
    assert formpen.fit("v0 ~ .", copies, cluster="person").performance()["deviance_explained"] < 0


def test_a_model_with_an_effect_for_each_cluster_is_rated_within_them(data):
    plain, clustered = (formpen.fit("y ~ x + C(site)", data, cluster=by) for by in (None, "site"))
    assert dict(clustered.performance()) == pytest.approx(dict(plain.performance()))


def test_a_model_without_terms_orders_no_rows(data):
    assert formpen.fit("y ~ 1", data).performance()["gini"] == 0
    assert formpen.fit("event ~ x | lasso(λ=1e6)", data).performance()["auc"] == 0.5
    assert formpen.fit("event ~ offset(y)", data).performance()["auc"] > 0.99


def test_the_legend_of_observed_against_predicted_hides_no_data(data):
    figure = formpen.fit("y ~ x + arm", data).plot("actual")
    figure.draw_without_rendering()
    (legend,) = (ax.get_legend() for ax in figure.axes if ax.get_legend())
    assert not any(legend.get_window_extent().overlaps(ax.bbox) for ax in figure.axes)
    plt.close(figure)


@pytest.mark.parametrize("response", ["y", "x", "size"])
def test_an_intercept_explains_exactly_nothing(data, response):
    assert formpen.fit(f"{response} ~ 1", data).stats["r_squared"] == 0
