"""`| auto` finds what was put in the data, and says so in a formula that stands alone."""

import numpy as np
import pandas as pd
import pytest
from samples import clinic

import formpen
from formpen.fitting.auto import choice, screening
from formpen.sklearn import FormulaRegressor


def planted(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 6)), columns=[*"abcuv", "noise"])
    data["site"] = rng.choice(list("pqr"), rows)
    mean = 2 * data.a + np.sin(4 * data.b) + (data.c > 0.2) + 2 * data.u * data.v
    mean += data.site == "p"
    return data.assign(y=mean + rng.normal(0, 0.3, rows)), mean


@pytest.fixture(scope="module")
def fit():
    return formpen.fit("y ~ . | auto", planted()[0])


def shapes(fit):
    return {words[0]: words[1] for line in str(fit).splitlines() if len(words := line.split()) > 1}


def test_it_finds_curves_steps_and_pairs(fit):
    found, (new, mean) = shapes(fit), planted(seed=1)
    assert [found[name] for name in ("b", "c", "u:v")] == ["curved", "curved", "interaction"]
    assert np.std(fit.predict(new) - mean) < 0.15
    # Twice a uniform on (-1, 1) has the SD 2 / √3.
    first = next(line for line in str(fit).splitlines() if "■" in line).split()
    assert (first[0], float(first[2])) == ("a", pytest.approx(2 / 3**0.5, rel=0.05))


def test_the_printed_formula_gives_the_same_model(fit):
    printed = str(fit).split("\nGaussian")[0]
    np.testing.assert_allclose(formpen.fit(printed, planted()[0]).predict(), fit.predict())


def test_a_curve_is_level_beyond_its_knots_and_straight_between():
    x = np.arange(5.0).repeat(3)
    fit = formpen.fit("y ~ curve(x) | ridge(λ=1e-9)", {"x": x, "y": x**2})
    np.testing.assert_allclose(fit.predict({"x": [-3, 1.5, 9]}), [0, 2.5, 16], atol=1e-5)


def test_pair_scores_are_those_of_the_products_where_variables_are_crossed():
    a, b = np.indices((4, 5, 6))[:2].reshape(2, -1)
    sides = [screening.level_columns(a), screening.level_columns(b)]
    r = np.random.default_rng(0).choice([-1.0, 1.0], (1, len(a)))
    residuals = screening.Residuals(r, r[0] ** 2)
    products = (sides[0][:, None] * sides[1]).reshape(-1, len(a))
    found = screening.pair_scores(sides, residuals)[0][0, 1]
    assert found == pytest.approx(screening.score(products, residuals))


def test_what_is_written_is_obeyed():
    data = planted()[0]
    fit = formpen.fit("y ~ . + poly(b, 2) | auto + free(u) + increasing(c)", data)
    terms, penalty = str(fit.formula).split(" | ")
    assert penalty == "free(u) + ridge(λ=reml(pool=2)) + increasing(c)"
    assert [terms.count(name) for name in ("poly(b, 2)", "curve(b", "curve(u")] == [1, 0, 0]
    rising = fit.predict(data.iloc[[0] * 50].assign(c=np.linspace(-2, 2, 50)))
    assert np.diff(rising).min() > -1e-9
    assert np.ptp(rising) > 0.8


def test_pairs_can_be_forbidden():
    assert ":" not in str(formpen.fit("y ~ . | auto(pairs=0)", planted()[0]).formula)


@pytest.mark.parametrize("penalty", ["auto + lasso(a)", "auto(λ=2)", "auto(weight=2)"])
def test_it_takes_no_other_penalty(penalty):
    with pytest.raises(formpen.FormulaError, match="auto"):
        formpen.parse(f"y ~ a + b | {penalty}")


@pytest.mark.parametrize(
    "left",
    [
        "sick ~",
        "poisson(visits) ~ offset(log(exposure)) +",
        "gamma(dose) ~",
        "tweedie(visits) ~",
        "arm ~",
        "grade ~",
        "y ~ 0 +",
    ],
)
def test_every_family_with_weights_and_gaps(left):
    data = clinic(300)
    data.loc[::9, "x1"] = data.loc[::7, "site"] = None
    fit = formpen.fit(f"{left} x1 + x2 + site + sex + stage | auto", data, weights="w")
    assert fit.converged
    assert fit.n_obs == 300
    assert "Importance" in str(fit)
    again = formpen.fit(str(fit.formula), data, weights="w")
    np.testing.assert_allclose(again.predict(data), fit.predict())


def test_a_new_level_has_no_effect():
    data = planted()[0].assign(shop=[f"s{i % 200}" for i in range(1500)])
    data["y"] += np.random.default_rng(1).normal(size=200)[np.arange(1500) % 200]
    fit = formpen.fit("y ~ a + shop | auto(pairs=0)", data)
    each = fit.predict(data[:200].assign(a=0.0))
    assert fit.predict({"a": [0.0], "shop": ["new"]}).item() == pytest.approx(each.mean())


def test_wide_data_gets_the_lasso():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 500))).add_prefix("x")
    fit = formpen.fit("x0 ~ . | auto", data)
    assert str(fit.formula) == "x0 ~ . | lasso"
    assert "auto chose the lasso" in str(fit)


def test_tall_data_is_searched_in_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(choice, "_SEARCHED_ROWS", 500)
    fit = formpen.fit("y ~ . | auto", planted()[0])
    assert (fit.n_obs, shapes(fit)["u:v"]) == (1500, "interaction")


def test_a_comparison_chooses_without_the_test_rows(monkeypatch):
    seen, choose = [], choice._choose
    monkeypatch.setattr(choice, "_choose", lambda f, n: seen.append(f.count) or choose(f, n))
    formpen.compare("y ~ . | auto", planted(300)[0], splits=3)
    assert seen == [200] * 3


def test_update_chooses_anew(fit):
    assert "u" not in shapes(fit.update(". ~ . - u"))
    assert str(fit.update("| lasso").formula) == "y ~ . | lasso"


def test_it_is_saved_resampled_and_an_estimator(fit, tmp_path):
    data = planted()[0]
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    assert (str(loaded), loaded.summary().to_html()) == (str(fit), fit.summary().to_html())
    np.testing.assert_allclose(loaded.predict(data), fit.predict())
    assert "Percentiles over 5" in str(fit.bootstrap(5))
    estimator = FormulaRegressor("~ . | auto").fit(data.drop(columns="y"), data["y"])
    np.testing.assert_allclose(estimator.predict(data.drop(columns="y")), fit.predict())


def test_a_plotted_curve_is_the_whole_effect_with_its_gap():
    data = planted()[0].assign(y=lambda d: d.y + 3 * d.b, b=lambda d: d.b.mask(d.index < 99))
    fit = formpen.fit("y ~ a + b | auto(pairs=0)", data)
    _, curve, gap = fit.plot(term="b").axes[0].lines
    effects = fit.predict({"a": np.zeros(102), "b": [*curve.get_xdata(), np.nan]})
    drawn = np.append(curve.get_ydata(), gap.get_ydata()[0])
    assert np.ptp(drawn - effects) < 1e-9
    assert len(fit.plot().axes) == 2


def test_an_exact_line_gets_no_curve():
    data = planted()[0].assign(y=lambda d: 2 * d.a)
    fit = formpen.fit("y ~ a + b | auto", data)
    assert str(fit.formula) == "y ~ a + b | ridge(λ=reml(pool=2))"
    assert fit.coef["a"] == pytest.approx(2)


def test_many_idle_variables_seldom_give_a_pair():
    paired = 0
    for seed in range(6):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 26))).add_prefix("x")
        paired += ":" in str(
            formpen.fit("x0 ~ . | auto", data.assign(x0=data.x0 + data.x1)).formula
        )
    assert paired <= 1


def test_a_clear_fit_with_no_interaction_seldom_gets_a_pair():
    paired = 0
    for seed in range(6):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 9))).add_prefix("x")
        data["x0"] = data.x0 / 2 + 2 * data.x1 + np.sin(2 * data.x2)
        paired += ":" in str(formpen.fit("x0 ~ . | auto", data).formula)
    assert paired <= 1


def test_little_that_was_not_planted_is_in_the_formula(fit):
    found = shapes(fit)
    assert sum(found[name] == "curved" for name in ("a", "u", "v", "noise")) <= 1
    assert [name for name in found if found[name] == "interaction"] == ["u:v"]
