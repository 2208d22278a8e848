import numpy as np
import pandas as pd
import pytest

import formpen


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(2)
    data = pd.DataFrame(random.normal(size=(90, 3)), columns=["a", "b", "c"])
    data["t"], data["fold"] = random.uniform(1, 2, 90), np.arange(90) % 3
    return data.assign(y=np.exp(random.normal(data["a"]) / 3))


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a | lasso(λ=1)", ". ~ . + b", "y ~ a + b | lasso(λ=1)"),
        ("y ~ a + std(b)", "~ . - b", "y ~ a"),
        ("y ~ a + b", "log(.) ~ .^2", "log(y) ~ a * b"),
        ("y ~ 0 + a + b", ". ~ . * c", "y ~ 0 + (a + b) * c"),
        ("poisson(y) ~ a + offset(log(t))", ". ~ . - offset(log(t))", "poisson(y) ~ a"),
        ("y ~ a + b | lasso(λ=2)", ". ~ . | . + free(a)", "y ~ a + b | lasso(λ=2) + free(a)"),
        ("y ~ a + b | lasso", ". ~ . | free", "y ~ a + b"),
        (
            "y ~ a + b | lasso(λ=cv(4, seed=3))",
            ". ~ . | ridge",
            "y ~ a + b | ridge(λ=cv(4, seed=3))",
        ),
        ("y ~ . | lasso(λ=cv(folds=fold))", ". ~ . | ridge(λ=1)", "y ~ . - fold | ridge(λ=1)"),
        ("y ~ a + b | lasso(λ=1)", "| ridge(λ=2)", "y ~ a + b | ridge(λ=2)"),
        ("y ~ a + b | free(a) + lasso(λ=1)", ". ~ . - a", "y ~ b | lasso(λ=1)"),
        ("y ~ a + b | lasso(a, λ=9) + ridge", ". ~ . - a", "y ~ b | ridge(λ=9)"),
        ("y ~ . | free(a) + lasso(λ=1)", ". ~ . - a", "y ~ . - a | lasso(λ=1)"),
        ("y ~ a * b | ridge(a * b, λ=9)", ". ~ . - a:b", "y ~ a + b | ridge(λ=9)"),
        ("y ~ a + b | increasing(a)", ". ~ b + c", "y ~ b + c"),
        (
            "y ~ std(. - a) + . | free(a) + lasso(λ=9)",
            "~ . - b",
            "y ~ c + t + fold + a | free(a) + lasso(λ=9)",
        ),
        ('y ~ a + cols("f*") | free(a) + ridge(λ=9)', "~ . - a", "y ~ fold | ridge(λ=9)"),
        ("y ~ . - fold", "t ~ .", "t ~ a + b + c"),
        ("y ~ a + b | ridge(λ=9)", ". ~ raw(.)", "y ~ raw(a, b) | ridge(λ=9)"),
        ("y ~ raw(a) * b | ridge(λ=9)", ". ~ std(.)", "y ~ std(a) * std(b) | ridge(λ=9)"),
        ("y ~ . - c - fold | ridge(λ=9)", ". ~ raw(.)", "y ~ raw(a, b, t) | ridge(λ=9)"),
        ("y ~ 0 + a + offset(c)", ". ~ poly(., 2)", "y ~ 0 + poly(a, 2) + offset(c)"),
        ("y ~ std(a, b) | ridge(λ=9)", "~ raw(. - a, c)", "y ~ raw(b, c) | ridge(λ=9)"),
        ("y ~ a + log(t) | ridge(λ=9)", "~ raw(.) + c", "y ~ raw(a, log(t)) + c | ridge(λ=9)"),
        ("y ~ std(. - a) | ridge(λ=9)", "t ~ raw(.)", "t ~ raw(b, c, fold) | ridge(λ=9)"),
    ],
)
def test_update_is_the_formula_written_out(frame, old, change, new):
    weights = 1 / frame["t"].to_numpy()
    updated = formpen.fit(old, frame, weights=weights).update(change)
    pd.testing.assert_series_equal(updated.coef, formpen.fit(new, frame, weights=weights).coef)


def test_rows_keep_their_folds_when_others_drop_out(frame):
    data = frame.assign(b=frame["b"].mask(frame.index % 7 == 0))
    first = formpen.fit("y ~ a | lasso(λ=cv(3))", data, missing="drop")
    second = first.update(". ~ . + b")
    # With nothing selected, a held-out prediction is its training mean, which names its fold.
    folds = pd.DataFrame({"old": first.at(1e9).held_out, "new": second.at(1e9).held_out}).dropna()
    assert len(folds) == second.n_obs < first.n_obs
    assert len(folds.round(9).drop_duplicates()) == 3


def test_a_bare_column_and_its_written_default_are_one_term(frame):
    twice, once = (formpen.fit(f"y ~ {terms} | ridge(λ=9)", frame) for terms in ("a + std(a)", "a"))
    pd.testing.assert_series_equal(twice.theta, once.theta)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_the_equation_as_printed_gives_the_predictions(frame, origin):
    data = frame.assign(a=frame["a"] + origin, g=np.where(frame["b"] > 0, "hi", "lo"))
    fit = formpen.fit("y ~ a * g + offset(c) | ridge(λ=1)", data)
    left, right = " ".join(fit.equation().split()).split(" = ", 1)
    row, total = data.iloc[0], 0.0
    values = {
        "a": row["a"],
        "c": row["c"],
        "[g = hi]": row["g"] == "hi",
        "[g = lo]": row["g"] == "lo",
    }
    for summand in right.replace(" - ", " + -").split(" + "):
        total += np.prod([float(values.get(factor, factor)) for factor in summand.split(" * ")])
    assert left == "y"
    assert total == pytest.approx(fit.predict().iloc[0], abs=1e-3)


def test_names_stay_text_in_latex(frame):
    fit = formpen.fit("y ~ `$\\\\href{x}_%`", frame.rename(columns={"a": "$\\href{x}_%"}))
    assert r"\mathrm{\$\backslash href\{x\}\_\%}" in fit.equation()._repr_latex_()


@pytest.mark.parametrize(
    ("old", "change", "penalty"),
    [
        ("bin(a, 4) | lasso(λ=1) + increasing(a)", ". + b", "lasso(λ=1) + increasing(a)"),
        ("cut(a, 3) * b | free(a:b) + lasso(λ=1)", ". + c", "free(a:b) + lasso(λ=1)"),
        ("a | lasso(λ=1) + increasing(a)", ". - a + bin(a, 4)", "lasso(λ=1) + increasing(a)"),
        ("te(a, b, k=3) | free(a) + lasso(λ=1)", ". + c", "free(a) + lasso(λ=1)"),
        ("s(a, by=b, k=4) | free(b) + lasso(λ=1)", ". + c", "free(b) + lasso(λ=1)"),
        ("bin(a, 4) + b | lasso(λ=1) + increasing(a)", ". - bin(a, 4)", "lasso(λ=1)"),
        ("a + bin(a, 4) | free(a) + lasso(λ=1)", ". - a", "lasso(λ=1)"),
        ("te(a, b, k=3) + c | free(a) + lasso(λ=1)", "c", "lasso(λ=1)"),
    ],
)
def test_penalties_on_bands_and_margins_last_as_long_as_they_do(frame, old, change, penalty):
    changed = formpen.fit(f"y ~ {old}", frame).update(f". ~ {change}")
    assert str(changed.formula.penalty) == penalty
