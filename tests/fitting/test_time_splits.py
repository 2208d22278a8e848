"""Validation forward in time, against separate fits to the earlier rows."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.cli import main

# Twenty days of six rows each, in no order.
DAY = np.random.default_rng(0).permutation(np.repeat(np.arange(20), 6))


@pytest.fixture
def data():
    generator = np.random.default_rng(1)
    x, z, noise = generator.normal(size=(3, len(DAY)))
    y = x + DAY * z / 10 + noise
    date = pd.Timestamp("2024-02-20") + pd.to_timedelta(DAY, "D")
    g = generator.choice(list("abc"), len(DAY))
    return pd.DataFrame({"y": y, "sick": y > 0, "x": x + DAY / 5, "z": z, "g": g, "date": date})


@pytest.mark.parametrize("model", ["y ~ x + z + g", "sick ~ x + z + g", "y ~ gappy + z"])
def test_each_period_is_predicted_from_the_earlier_rows(data, model):
    data["gappy"] = data.x.where(np.arange(len(data)) % 5 > 0)
    fit = formpen.fit(f"{model} | lasso(λ=cv(5, time=date))", data)
    expected = np.full(len(data), np.nan)
    for start in range(10, 20, 2):
        earlier, period = start > DAY, start // 2 == DAY // 2
        alone = formpen.fit(f"{model} | lasso(λ={fit.lam * earlier.mean()})", data[earlier])
        expected[period] = alone.predict(data[period])
    assert fit.held_out.to_numpy() == pytest.approx(expected, abs=1e-5, nan_ok=True)
    assert "5-fold CV forward in date" in str(fit)
    if model.startswith("y"):
        assert fit.cv["mean"].min() == pytest.approx(np.nanmean((data.y - expected) ** 2))


def test_more_columns_than_rows():
    generator = np.random.default_rng(2)
    wide = pd.DataFrame(generator.normal(size=(40, 600))).add_prefix("x")
    wide = wide.assign(y=3 * wide.x0 + generator.normal(size=40), year=np.arange(40))
    fit = formpen.fit("y ~ . | lasso(λ=cv(2, time=year))", wide)
    alone = formpen.fit(f"y ~ . - year | lasso(λ={fit.lam / 2})", wide[:20])
    assert list(fit.held_out[20:30]) == pytest.approx(list(alone.predict(wide[20:30])), abs=1e-5)


@pytest.mark.parametrize(
    "time", [DAY * 1.5, pd.Categorical(DAY, ordered=True), [f"2024-03-{d + 1:02}" for d in DAY]]
)
def test_times_of_any_type(data, time):
    formula = "y ~ x + z | ridge(λ=cv(time=date))"
    assert formpen.fit(formula, data.assign(date=time)).lam == formpen.fit(formula, data).lam


def test_ties_stay_together_and_leave_fewer_folds(data):
    fit = formpen.fit("y ~ x | lasso(λ=cv(time=week))", data.assign(week=DAY // 7))
    assert list(fit.held_out.notna()) == list(DAY >= 7)
    assert "leaves 2 folds, not 10" in fit.notes[0]


def test_a_holdout_is_the_latest_rows(data):
    fit = formpen.fit("y ~ x | lasso(λ=holdout(0.25, time=date, refit=false))", data)
    assert list(fit.held_out.notna()) == list(DAY >= 15)
    assert fit.n_obs == 90


@pytest.mark.parametrize("change", [". ~ . + z", ". ~ . | ridge", ". ~ . | ridge(λ=cv(3))"])
def test_an_update_still_looks_only_back(data, change):
    fit = formpen.fit("y ~ x | lasso(λ=cv(time=date))", data).update(change)
    assert list(fit.held_out.notna()) == list(DAY >= 10)


def test_the_bootstrap_says_that_it_ignores_time(data):
    fit = formpen.fit("y ~ x | lasso(λ=cv(time=date))", data)
    assert "whatever their date" in " ".join(str(fit.bootstrap(3)).split())


def test_compare(data, tmp_path, capsys):
    errors = []
    for start in (10, 15):
        test = data[start // 5 == DAY // 5]
        line = np.polyfit(data.x[start > DAY], data.y[start > DAY], 1)
        errors.append(np.mean((test.y - np.polyval(line, test.x)) ** 2))
    ranking = formpen.compare(["y ~ x"], data, time="date", splits=2)
    assert ranking.table["deviance"].iloc[0] == pytest.approx(np.mean(errors))
    data.to_csv(tmp_path / "days.csv", index=False)
    main(["compare", "y ~ x + z | lasso", str(tmp_path / "days.csv"), "--time", "date"])
    assert "5 folds forward in date" in capsys.readouterr().out


def test_compare_chooses_lambda_forward_too(data):
    formulas = {"plain": "y ~ x + z | ridge", "timed": "y ~ x + z | ridge(λ=cv(time=date))"}
    ranking = formpen.compare(formulas, data, splits=2)
    assert "forward in date" in str(ranking)
    assert ranking.table["deviance"].nunique() == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("cv(time=date, by=g)", "drop by="),
        ("cv(time=date, repeats=2)", "drop repeats="),
        ("cv(folds=g, time=date)", "drop the column g"),
        ("cv(time=g)", "do not say what comes first"),
        ("cv(time=one)", "only one value"),
    ],
)
def test_refusals(data, rule, message):
    with pytest.raises(formpen.FormpenError, match=message):
        formpen.fit(f"y ~ x | lasso(λ={rule})", data.assign(one=1))


def test_refusals_of_late_classes_and_of_other_splits(data):
    with pytest.raises(formpen.DataError, match="none of the earliest rows"):
        formpen.fit("late ~ x | lasso(λ=cv(time=date))", data.assign(late=DAY > 14))
    with pytest.raises(formpen.FormpenError, match="random splits"):
        formpen.compare("y ~ x", data, time="date", splits=formpen.Resample(3))
    with pytest.raises(formpen.FormpenError, match="both forward in date and by g"):
        formpen.compare("y ~ x", data, time="date", by="g")
