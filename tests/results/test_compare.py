import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.formula.formula import alternatives


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(5)
    data = pd.DataFrame(random.normal(size=(120, 3)), columns=["x", "z", "noise"])
    data["g"], data["patient"] = random.choice(list("ABCD"), 120), np.arange(120) // 4
    data["y"] = random.normal(data["x"] + (data["g"] > "B"))
    data["sick"] = random.logistic(2 * data["x"]) > 0
    return data


def test_leaving_each_row_out_gives_the_press_statistic(frame):
    matrix = np.column_stack([np.ones(len(frame)), frame["x"]])
    hat = matrix @ np.linalg.pinv(matrix)
    press = np.mean(((frame["y"] - hat @ frame["y"]) / (1 - hat.diagonal())) ** 2)
    result = formpen.compare({"line": "y ~ x", "flat": "y ~ 1"}, frame, splits=len(frame))
    assert list(result.table.index) == ["line", "flat"]
    assert result.table.loc["line", "deviance"] == pytest.approx(press)
    paired = result.scores.pivot(index="split", columns="name", values="deviance")
    assert result.table.loc["flat", "difference_sd"] == pytest.approx(
        (paired["flat"] - paired["line"]).std()
    )


def test_lambda_is_chosen_inside_each_training_part(frame):
    data = frame.assign(half=frame["patient"] % 2, fold=np.arange(len(frame)) % 3)
    formula = "y ~ x + z + noise + g | lasso(λ=cv(folds=fold))"
    scores = formpen.compare([formula], data, splits=2, by="half").scores
    fits = [(formpen.fit(formula, data[data["half"] != k]), data["half"] == k) for k in (0, 1)]
    assert sorted(scores["lam"]) == pytest.approx(sorted(fit.lam for fit, _ in fits))
    expected = sorted(fit.score(data[test]) for fit, test in fits)
    assert sorted(scores["deviance"]) == pytest.approx(expected)


def test_all_formulas_get_the_same_rows(frame):
    holed = frame.assign(z=frame["z"].mask(frame.index < 30))
    formulas = {"small": "sick ~ x", "large": "sick ~ x + z"}
    result, complete = (formpen.compare(formulas, data) for data in (holed, holed.dropna()))
    pd.testing.assert_frame_equal(result.table, complete.table)
    assert "error" in result.table
    assert "30 dropped" in str(result)


def test_clusters_stay_together_in_both_loops(frame):
    data = frame.assign(y=np.random.default_rng(0).normal(size=30)[frame["patient"]])
    formula = ["y ~ dummy(patient) | ridge"]
    leaky, honest = (formpen.compare(formula, data, by=by).table for by in (None, "patient"))
    assert leaky["deviance"].item() < 0.3 * data["y"].var()
    assert honest["deviance"].item() > 0.9 * data["y"].var()


def test_counts_compare_as_repeated_rows(frame):
    data = frame.assign(n=np.arange(len(frame)) % 3 + 1)
    repeated = data.loc[data.index.repeat(data["n"])]
    counted = formpen.compare(["y ~ x + g | ridge(λ=3)"], data, counts="n").scores
    pd.testing.assert_frame_equal(
        counted, formpen.compare(["y ~ x + g | ridge(λ=3)"], repeated).scores
    )


def test_resampling_repeats_with_its_seed(frame):
    def run(seed):
        splits = formpen.Resample(times=7, test=0.3)
        return formpen.compare("y ~ {x, z}", frame, splits=splits, seed=seed).scores

    assert len(run(1)) == 14
    assert run(1).equals(run(1))
    assert not run(1).equals(run(2))


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        (["y ~ x", "exp(y) ~ x"], "responses differ"),
        (["patient ~ x", "poisson(patient) ~ x"], "families differ"),
        ([], "no formulas"),
        (["y ~ x", "y ~ x"], "twice"),
        ("y ~ {x, z", "closing"),
        ("y ~ {x, {z, g}}", "nested"),
        ("y ~ x" + " + {x, z}" * 40, "limit"),
    ],
)
def test_refusals(frame, formulas, cause):
    with pytest.raises(formpen.FormpenError, match=cause):
        formpen.compare(formulas, frame)


def test_braces_give_every_combination_and_skip_quotations():
    assert alternatives('y ~ {dummy(f, ref="{a,b}"), `}`} | {lasso, group}') == {
        'dummy(f, ref="{a,b}"), lasso': 'y ~ dummy(f, ref="{a,b}") | lasso',
        'dummy(f, ref="{a,b}"), group': 'y ~ dummy(f, ref="{a,b}") | group',
        "`}`, lasso": "y ~ `}` | lasso",
        "`}`, group": "y ~ `}` | group",
    }


def test_names_stay_text_and_the_table_fits(frame):
    result = formpen.compare({"<b>\x1b[2J": "y ~ x", "long " * 40: "y ~ z"}, frame)
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in str(result)
    assert max(map(len, str(result).splitlines())) <= 88


def with_a_rare_level():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=60), "fold": np.arange(60) % 3})
    data["f"] = ["rare", *random.choice(["high", "low", "usual"], 59)]
    return data.assign(y=data["x"] + data["f"].map({"high": 9, "low": -4}).fillna(0))


@pytest.mark.parametrize("terms", ["x + {}", "x * {}"])
def test_a_level_absent_from_training_does_not_favour_a_reference(terms):
    codings = ["dummy(f, ref=high)", "dummy(f, ref=low)", "dummy(f, ref=rare)", "sum(f)"]
    formulas = ["y ~ " + terms.format(coding) for coding in codings]
    deviances = formpen.compare(formulas, with_a_rare_level()).table["deviance"]
    assert deviances.max() == pytest.approx(deviances.min(), rel=1e-6)


@pytest.mark.parametrize("ref", ["high", "rare"])
def test_a_free_level_absent_from_a_fold_gets_the_mean_effect(ref):
    data = with_a_rare_level()
    model = "y ~ x + dummy(f, ref={}) | free(f) + lasso(objective=mean, λ={})"
    fit = formpen.fit(model.format(ref, "cv(folds=fold)"), data).at(0.3)
    alone = formpen.fit(model.format("low", 0.3), data[data["fold"] != 0])
    expected = alone.predict(data[:1], unseen="average").iloc[0]
    assert fit.held_out.iloc[0] == pytest.approx(expected, rel=1e-6)
    best = fit.at("min")
    assert ((data["y"] - best.held_out) ** 2).mean() == pytest.approx(fit.cv["mean"].min(), 1e-4)
