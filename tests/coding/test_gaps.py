"""Rows with missing values, against frames filled by hand."""

import warnings

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen import FormpenError, FormpenWarning
from formpen.sklearn import FormulaRegressor


def complete(n=240, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(50, 10, n), "z": rng.gamma(2, 2, n) + 100})
    data["flag"], data["sex"] = rng.integers(0, 2, n) * 1.0, rng.choice(["f", "m"], n)
    data["g"] = rng.choice(list("abc"), n)
    data["o"] = pd.Categorical(rng.integers(1, 5, n), ordered=True)
    data["y"] = data.x / 10 + np.sin(data.z) + (data.g == "b") + rng.normal(size=n)
    return data


def with_gaps(data, columns=("x", "z", "flag", "sex", "g", "o")):
    rng, data = np.random.default_rng(1), data.copy()
    for name in columns:
        data[name] = data[name].mask(rng.random(len(data)) < 0.2)
    return data.assign(y=data.y + 2 * data.x.isna())


def by_hand(data, training):
    """The numbers filled with the means of the training rows, and their indicators."""
    means = training[["x", "z", "flag"]].mean()
    return data.fillna(means).assign(
        **{f"m{name}": data[name].isna() * 1.0 for name in means.index}
    )


DATA = with_gaps(complete())
FILLED = by_hand(DATA, DATA)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x + z + flag | lasso(λ=9)", "x + mx + z + mz + raw(flag) + mflag | lasso(λ=9)"),
        ("0 + x + raw(z) | ridge(λ=9)", "0 + x + mx + raw(z) + mz | ridge(λ=9)"),
        ("raw(x) + center(z) | ridge(λ=9)", "raw(x) + mx + center(z) + mz | ridge(λ=9)"),
        ("x * z | ridge(λ=9)", "(x + mx) * (z + mz) | ridge(λ=9)"),
        ("x + z | fused(λ=9)", "x + mx + z + mz | lasso(λ=9)"),
        ("x + z | ridge(λ=9) + decreasing(x)", "x + mx + z + mz | ridge(λ=9) + decreasing(x)"),
        ("x * z", "(x + mx) * (z + mz)"),
        ("x + z + x:flag", "x + mx + z + mz + (x + mx):(flag + mflag)"),
    ],
)
def test_a_number_is_filled_with_its_mean_and_gains_an_indicator(ours, theirs):
    fit = formpen.fit(f"y ~ {ours}", DATA, missing="keep")
    expected = formpen.fit(f"y ~ {theirs}", FILLED)
    assert np.allclose(fit.predict(DATA), expected.predict(), atol=1e-5)
    assert np.allclose(np.sort(fit.theta), np.sort(expected.theta), rtol=1e-4, atol=1e-5)


def test_each_fold_learns_its_own_mean():
    data = DATA.assign(fold=np.arange(len(DATA)) % 3)
    fit = formpen.fit("y ~ x + z | ridge(λ=cv(folds=fold))", data)
    for k in range(3):
        training, test = data[data.fold != k], data[data.fold == k]
        lam = fit.lam * len(training) / len(data)
        alone = formpen.fit(f"y ~ x + mx + z + mz | ridge(λ={lam})", by_hand(training, training))
        assert np.allclose(fit.held_out[test.index], alone.predict(by_hand(test, training)))


def test_coefficients_times_raw_values_add_up():
    fit = formpen.fit("y ~ poly(z, 2) + x * sex | ridge(λ=3)", DATA)
    x, z, sex = DATA.x.fillna(0), DATA.z.fillna(0), DATA.sex.fillna("(missing)")
    columns = {"Intercept": 1, "x": x, "z": z, "I(z^2)": z**2}
    columns |= {"x[(missing)]": DATA.x.isna(), "z[(missing)]": DATA.z.isna()}
    columns |= {f"sex[{level}]": sex == level for level in sex.unique()}
    total = sum(
        value * np.prod([np.ones(len(x)) * columns[side] for side in name.split(":")], axis=0)
        for name, value in fit.coef.items()
    )
    assert np.allclose(total, fit.predict(DATA))


def test_a_free_spline_is_that_of_the_rows_with_values():
    fit, observed = formpen.fit("y ~ ns(z, 4)", DATA, missing="keep"), DATA.z.notna()
    assert np.allclose(
        fit.predict()[observed], formpen.fit("y ~ ns(z, 4)", DATA).predict()[observed]
    )
    assert np.allclose(fit.predict()[~observed], DATA.y[~observed].mean())


def test_a_penalized_basis_is_orthonormal_and_at_its_mean_in_the_gaps():
    coded = formpen.design("~ ns(z, 4) | group", DATA).matrix(DATA).iloc[:, 1:]
    assert np.allclose(coded.iloc[:, :4].cov(), np.eye(4))
    assert np.allclose(coded[DATA.z.isna()], [0, 0, 0, 0, 1])


FORMULAS = [
    "y ~ . | lasso",
    "y ~ . | group(λ=5)",
    "y ~ . | fused(λ=5)",
    "y ~ (x + z + sex + o)^2 | enet(λ=5)",
    "y ~ x * sex | fused(λ=5)",
    "y ~ z + ns(z, 3) + bs(x, 4):sex + score(o) | group(λ=2)",
    "y ~ flag + dummy(flag) + poly(x, 2) * z | ridge(λ=2)",
    "y ~ x + sex + o | lasso(λ=1) + increasing(x, o) + bounds(sex, lower=0.3)",
    "multinomial(g) ~ x + ns(z, 2) + o | ridge(λ=2)",
    "ordinal(o) ~ x + z + g | ridge(λ=2)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_view_of_the_fit_agrees(formula, tmp_path):
    fit = formpen.fit(formula, DATA)
    assert fit.n_obs == DATA[fit._model.response.name].count()
    assert fit.coef.index.is_unique
    link = fit.predict(DATA, type="link")
    assert np.allclose(fit.predict(type="link"), link)
    if link.ndim == 1:
        assert np.allclose(fit.predict(DATA, type="terms").sum(axis=1), link)
        assert np.allclose(fit.design.matrix(DATA) @ fit.theta, link)
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    assert np.allclose(loaded.predict(DATA, type="link"), link)
    assert str(loaded) == str(fit)
    assert len(fit.design.transforms) == len(fit.theta) - 1
    assert fit.refit().n_obs == fit.at(0).n_obs == fit.n_obs


def test_which_rows_are_kept():
    def rows(right, **options):
        return formpen.fit(f"y ~ {right}", DATA, **options).n_obs

    both = len(DATA.dropna(subset=["x", "g"]))
    assert rows("x + g") == rows("x + g | lasso(λ=1)", missing="drop") == both
    assert rows("x + g", missing="keep") == rows("x + g | lasso(λ=1)") == len(DATA)
    assert rows("x * g | free(x) + lasso(λ=1)") == DATA.x.count()
    assert rows("x + dummy(g, missing=drop)", missing="keep") == DATA.g.count()
    assert (
        rows("x + offset(z) | lasso(λ=1)")
        == rows("x", weights="z", missing="keep")
        == DATA.z.count()
    )
    with pytest.raises(FormpenError, match='missing must be "keep", "drop" or None'):
        rows("x", missing="omit")


def test_the_level_of_gaps_leaves_a_factor_its_coding():
    columns = formpen.design("~ sex + o | lasso", DATA).columns
    assert columns[1:] == ["sex[m]", "sex[(missing)]", "o[2-1]", "o[3-2]", "o[4-3]", "o[(missing)]"]


def test_update_and_compare_stay_on_the_same_rows():
    kept, dropped = formpen.fit("y ~ x | lasso(λ=1)", DATA), formpen.fit("y ~ x", DATA)
    assert kept.update(". ~ . | free").n_obs == len(DATA)
    assert dropped.update(". ~ . + g | lasso(λ=1)").n_obs == DATA.x.count()
    formulas = ["y ~ x", "y ~ x + g | lasso(λ=1)"]
    assert f"{DATA.x.count()} rows" in str(formpen.compare(formulas, DATA))
    assert f"{len(DATA)} rows" in str(formpen.compare(formulas, DATA, missing="keep"))


@pytest.mark.parametrize("name", ["x", "z", "g", "o"])
def test_a_new_gap_gets_the_mean_effect(name):
    data = complete()
    fit = formpen.fit("y ~ x * flag + ns(z, 3) + g * sex + o | ridge(λ=1)", data)
    row = data.iloc[[7] * len(data)].reset_index(drop=True)
    expected = fit.predict(row.assign(**{name: data[name]})).mean()
    with pytest.warns(FormpenWarning, match=f"mean effect: {name} in 2 rows") as caught:
        assert np.allclose(fit.predict(row[:2].assign(**{name: np.nan})), expected)
    assert [warning.filename for warning in caught] == [__file__]


def test_one_warning_counts_the_new_gaps_of_rows_that_get_a_prediction():
    fit = formpen.fit("y ~ x + z + g | free(z) + ridge(λ=1)", complete())
    usable = DATA[DATA.z.notna()]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fit.predict(DATA).isna().equals(DATA.z.isna())
    (warning,) = caught
    assert f"x in {usable.x.isna().sum()} rows" in str(warning.message)
    assert f"g in {usable.g.isna().sum()} rows" in str(warning.message)


def test_columns_that_are_all_but_empty():
    one = np.where(np.arange(len(DATA)) == 5, 3.7, np.nan)
    data = DATA[["y", "x"]].assign(none=np.nan, one=one, word=None)
    fit = formpen.fit("y ~ x + none + one + word | lasso", data)
    assert fit.converged
    assert fit.coef["none"] == fit.coef["one"] == 0
    assert fit.predict(data).notna().all()


def test_counts_stand_for_repeated_rows():
    counts = np.arange(len(DATA)) % 3 + 1
    formula = "y ~ x + ns(z, 3) + g | ridge(λ=4)"
    repeated = formpen.fit(formula, DATA.loc[DATA.index.repeat(counts)])
    assert np.allclose(formpen.fit(formula, DATA, counts=counts).coef, repeated.coef)


def test_a_number_with_gaps_has_its_line_and_one_for_them():
    fit, count = formpen.fit("y ~ x + ns(z, 3) | ridge(λ=1)", DATA), DATA.x.isna().sum()
    lines = [line.split() for line in str(fit).splitlines()]
    at = [line[:1] for line in lines].index(["x"])
    slope, gap = fit.coef["x"], fit.coef["x[(missing)]"]
    assert list(map(float, lines[at][1:])) == pytest.approx([slope, slope * FILLED.x.std()], 0.01)
    assert lines[at + 1] == ["(missing)", f"{gap:.3f}", str(count)]
    row = fit.table().loc["x[(missing)]"]
    assert (row["term"], row["level"], row["rows"]) == ("x", "(missing)", count)
    assert f"{gap:.5g} * [x = (missing)]" in fit.equation(5)


def test_a_gap_has_an_error_but_no_test():
    row = formpen.fit("y ~ x", DATA, missing="keep").table().loc["x[(missing)]"]
    assert row["std_error"] > 0
    assert np.isnan(row["p_value"])


@pytest.mark.parametrize("term", ["x", "ns(x, 3)", "poly(x, 2)"])
def test_the_plot_has_a_gap_on_the_scale_of_the_curve(term):
    fit = formpen.fit(f"y ~ {term} | ridge(λ=cv(3))", DATA)
    *_, curve, gap = fit.plot(term="x").axes[0].lines
    ends = fit.predict({"x": [curve.get_xdata()[0], np.nan]})
    assert gap.get_ydata()[0] - curve.get_ydata()[0] == pytest.approx(ends[1] - ends[0])
    assert all(fit.plot(kind).axes[0].lines for kind in ("path", "importance"))


def test_estimators_keep_gaps_and_have_a_slope_for_each_column():
    table = DATA[["x", "z"]]
    kept = FormulaRegressor("~ .", missing="keep").fit(table, DATA.y)
    expected = formpen.fit("y ~ x + mx + z + mz", FILLED)
    assert np.allclose(kept.coef_, expected.coef[["x", "z"]])
    assert np.allclose(kept.predict(table), expected.predict())
