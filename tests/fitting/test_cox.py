"""Reading a survival response, and fitting Cox's model to it."""

import numpy as np
import pandas as pd
import pytest
from survival_data import patients

import formpen

TERMS = ["x", "z", "grade[b]", "grade[c]"]
# coef(coxph(<the formula>, patients, weights = <the weights>, ties = <the ties>)) in R.
COXPH = [
    ("time", "", None, "efron", [1.317729710, 0.084744911, 0.802538185, 1.150025271]),
    ("time", "", None, "breslow", [1.169324397, 0.074866354, 0.689278983, 1.011847051]),
    ("time", "+ offset(o)", "w", "efron", [1.280879240, 0.075302834, 0.909450960, 1.211415711]),
    ("time", "+ offset(o)", "w", "breslow", [1.135593218, 0.066451611, 0.791897114, 1.073094070]),
    ("time", "+ strata(site)", None, "efron", [1.335144722, 0.112316062, 0.7712712, 1.207148882]),
    (
        "start, time",
        "+ strata(site) + offset(o)",
        "w",
        "efron",
        [1.159216266, 0.061244276, 0.676757354, 1.152610727],
    ),
    (
        "start, time",
        "+ strata(site) + offset(o)",
        "w",
        "breslow",
        [1.034645336, 0.040234485, 0.593535347, 1.011562197],
    ),
]


@pytest.mark.parametrize(("times", "more", "weights", "ties", "expected"), COXPH)
def test_it_equals_coxph_in_any_row_order(times, more, weights, ties, expected):
    formula = f"Surv({times}, status, ties={ties}) ~ x + z + grade {more}"
    for data in (patients(), patients().sample(frac=1, random_state=0)):
        fit = formpen.fit(formula, data, weights=weights, se="model")
        assert fit.converged
        np.testing.assert_allclose(fit.coef[TERMS], expected, atol=1e-7)


def coefficients(formula, data, **arguments):
    fit = formpen.fit(formula, data, **arguments)
    assert fit.converged
    return fit.coef


def assert_same(first, second):
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(
    ("status", "left"),
    [
        (lambda s: s + 1, "Surv(time, status)"),
        (lambda s: s > 0, "Surv(time, status)"),
        (lambda s: s.map({0: "alive", 1: "dead"}), "Surv(time, status, event=dead)"),
        (lambda s: np.where(s, 1, 2 * (s.index % 2)), "Surv(time, status, event=1)"),
        (lambda s: s, "Surv(time=time, event=status)"),
        (lambda s: s * 7, "Surv(time, I(status == 7))"),
    ],
)
def test_a_status_is_read_as_in_r(status, left):
    data = patients()
    data["status"] = status(data["status"])
    assert_same(coefficients(f"{left} ~ x + z + grade", data)[TERMS], COXPH[0][-1])


def test_a_status_of_ones_is_all_events():
    data = patients().assign(status=1, dead=True)
    assert_same(*(coefficients(f"Surv(time, {s}) ~ x", data) for s in ("status", "dead")))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, 1, 2], r"(?s)0, 1.*2.*event=2"),
        (["alive", "dead"], r"(?s)alive.*event="),
        ([0], "no events"),
    ],
)
def test_an_unclear_status_is_refused(values, message):
    with pytest.raises(formpen.DataError, match=message):
        formpen.fit("Surv(time, status) ~ x", patients().assign(status=np.resize(values, 200)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time) ~ x", "one or two times"),
        ("cox(status) ~ x", "Surv"),
        ("time ~ x + strata(site)", "for survival models"),
        ("Surv(time, status) ~ x * strata(site)", "only be added"),
        ("Surv(time, status, ties=exact) ~ x", "efron"),
        ("Surv(time, status) ~ x | lasso(λ=cv(metric=mse))", "censored"),
        ("time ~ x | lasso(λ=cv(metric=concordance))", "Surv"),
    ],
)
def test_a_mistake_in_the_formula_is_named(formula, message):
    with pytest.raises(formpen.FormulaError, match=message):
        formpen.fit(formula, patients())


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t * (1 + 1e-15 * (t.index % 5)),
        lambda t: t - 1,
        lambda t: t * 1e-12,
        lambda t: t + 1.7e9,
    ],
    ids=["rounding", "an event at 0", "small units", "timestamps"],
)
def test_only_the_order_of_the_times_counts(change):
    data = patients()
    data["time"] = change(data["time"])
    assert_same(coefficients("Surv(time, status) ~ x + z + grade", data)[TERMS], COXPH[0][-1])


def test_rows_that_do_not_start_before_they_stop_are_named():
    data = patients()
    data.loc[17, "start"] = data.loc[17, "time"]
    with pytest.raises(formpen.DataError, match=r"start must be before time.*17"):
        formpen.fit("Surv(start, time, status) ~ x", data)


def test_splitting_a_row_at_an_event_time_changes_nothing():
    data = patients().assign(start=0.0)
    long = data["time"] > 5
    early = data.assign(time=data["time"].clip(upper=5), status=data["status"] * ~long)
    split = pd.concat([early, data[long].assign(start=5.0)])
    found = coefficients("Surv(start, time, status) ~ x + z + grade", split)
    assert_same(found[TERMS], COXPH[0][-1])


def test_a_shifted_predictor_changes_nothing():
    data, formula = patients(), "Surv(time, status) ~ x + z + grade"
    fit, shifted = (formpen.fit(formula, data.assign(x=data["x"] + by)) for by in (0, 1e6))
    assert_same(shifted.coef[TERMS], fit.coef[TERMS])
    assert_same(shifted.predict(), fit.predict())


@pytest.mark.parametrize("penalty", ["", "| lasso(λ=5)", "| mcp(λ=5)"])
def test_counts_are_repeated_rows(penalty):
    data, formula = patients(), f"Surv(time, status) ~ x + z + grade {penalty}"
    repeated = data.loc[data.index.repeat(data["n"])]
    assert_same(coefficients(formula, data, counts="n"), coefficients(formula, repeated))


def test_a_level_with_no_events_is_named():
    data = patients()
    data.loc[data["grade"] == "b", "status"] = 0
    with pytest.warns(formpen.FormpenWarning, match="grade"):
        assert not formpen.fit("Surv(time, status) ~ x + grade", data).converged


def test_a_term_that_is_constant_in_each_stratum_is_left_out():
    data = patients()
    data["size"] = data["site"].map({"east": 0.1, "north": 0.7, "west": 5.3})
    fit = formpen.fit("Surv(time, status) ~ x + size + z + grade + strata(site)", data)
    assert any("dropped: size" in note for note in fit.notes)
    assert "strata(site)" in str(fit)
    assert_same(fit.coef[TERMS], COXPH[4][-1])


@pytest.mark.parametrize("metric", ["deviance", "concordance"])
def test_folds_with_no_events_do_not_stop_cross_validation(metric):
    data = patients().assign(status=lambda d: d["status"] * (d["status"].cumsum() <= 6))
    fit = formpen.fit(f"Surv(time, status) ~ x + z | ridge(λ=cv(metric={metric}))", data)
    assert fit.converged
    assert np.isfinite(fit.cv["mean"]).all()


def deviance(data, eta):
    """Efron's, by its definition, with late entry and strata."""
    total, time = 0.0, data["time"].to_numpy()
    for (site, at), events in data[data["status"] == 1].groupby(["site", "time"]):
        at_risk = (data["site"] == site) & (data["start"] < at) & (time >= at)
        own, count = eta[events.index], len(events)
        gone = np.arange(count) / count
        total += np.log(np.exp(eta[at_risk]).sum() - gone * np.exp(own).sum()).sum() - own.sum()
        total -= np.log(count - np.arange(count)).sum()
    return 2 * total


def test_the_held_out_deviance_is_that_of_all_rows_less_that_of_the_training_rows():
    data = patients().assign(fold=np.arange(200) % 3)
    formula = "Surv(start, time, status) ~ x + z + grade + strata(site) | lasso(objective=mean, {})"
    curve = formpen.fit(formula.format("λ=cv(folds=fold), grid=5, min_ratio=0.01"), data).cv
    for lam, found in curve[["lam", "mean"]].to_numpy()[[1, 3]]:
        expected = 0.0
        for fold in range(3):
            training = data[data["fold"] != fold]
            eta = formpen.fit(formula.format(f"λ={lam}"), training).predict(data, type="link")
            expected += deviance(data, eta) - deviance(training, eta[training.index])
        assert found == pytest.approx(expected / len(data), rel=1e-3)


@pytest.mark.parametrize(("rule", "price"), [("aic", lambda events: 2), ("bic", np.log)])
def test_a_criterion_counts_events_and_no_intercept(rule, price):
    data = patients()
    formula = f"Surv(start, time, status) ~ x + z + o + strata(site) | lasso(λ={rule})"
    fit = formpen.fit(formula, data)
    df, best = len(fit.selected), fit.cv.set_index("lam").loc[fit.lam]
    assert best["df"] == pytest.approx(df)
    expected = deviance(data, fit.predict(type="link")) + price(data["status"].sum()) * df
    assert best["mean"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "right",
    [
        "x + z + grade | lasso(relax=true)",
        "x + z + grade | scad",
        "x + z + grade | lasso(adaptive=true)",
        "x + z + grade | enet(α=cv)",
        "x + z + grade | lasso(λ=holdout(0.3, refit=false))",
        "x + z + grade | lasso(λ=cv(metric=concordance, repeats=2))",
        "x + z + grade | ridge(λ=reml)",
        "x + z + (1|grade)",
        "x + z + (1|grade) | lasso",
        "x + s(z) + grade",
        "x + z + bdiff(grade) | coop + increasing(grade)",
    ],
)
def test_each_way_to_choose_a_penalty_finds_the_effect(right):
    formula = f"Surv(start, time, status) ~ strata(site) + {right}"
    assert coefficients(formula, patients(2000).assign(start=0))["x"] == pytest.approx(1, abs=0.15)


def test_a_frailty_of_many_groups_is_that_of_r():
    """coxph(Surv(time, status) ~ x + frailty(g, "gaussian", sparse = FALSE, method = "reml"))"""
    data, random = patients(400), np.random.default_rng(1)
    g = random.integers(80, size=400)
    data = data.assign(g=g, time=np.ceil(data["time"] * np.exp(random.normal(size=80))[g]))
    fit = formpen.fit("Surv(time, status) ~ x + (1|g)", data)
    found = fit.coef["x"], fit.components["sd"].iloc[0] ** 2
    assert found == pytest.approx((0.84176928, 0.83701346), rel=1e-4)


def test_auto_finds_a_curve_and_no_false_pair():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(1500, 3)), columns=list("abc"))
    life = random.exponential(np.exp(-data["a"] - np.abs(data["b"])))
    data = data.assign(time=life.clip(max=1), status=life < 1)
    fit = formpen.fit("Surv(time, status) ~ a + b + c | auto", data)
    truth = data["a"] + np.abs(data["b"])
    straight = formpen.fit("Surv(time, status) ~ a + b + c", data)
    missed, by_lines = (np.std(own.predict(type="link") - truth) for own in (fit, straight))
    assert missed < by_lines / 3
    assert ":" not in str(fit.formula)


def test_compare_ranks_by_the_held_out_partial_likelihood():
    found = formpen.compare("Surv(time, status) ~ {o, x + grade} + strata(site)", patients())
    assert list(found.table.index) == ["x + grade", "o"]
    assert found.table["concordance"].iloc[0] > 0.75
    with pytest.raises(formpen.FormulaError, match="differ"):
        formpen.compare(["Surv(time, status) ~ x", "Surv(w, status) ~ x"], patients())
    with pytest.raises(formpen.FormulaError, match="strata"):
        formpen.compare("Surv(time, status) ~ x + {z, strata(site)}", patients())
