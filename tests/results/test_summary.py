"""What the summary and the table must say, and how much room they may take."""

import re

import numpy as np
import pandas as pd
import pytest
from samples import GRADES, SITES, labelled

import formpen

ONE_SCREEN = 60
LONG_NAME = "systolic_blood_pressure_at_the_first_visit_after_discharge_from_the_hospital_ward_mmHg"


def text(fit, **options):
    return str(fit.summary(**options))


def shows(summary, value):
    """Whether some printed number is `value` to about three significant digits."""
    numbers = re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", summary.replace("−", "-"))
    return any(float(number) == pytest.approx(value, rel=6e-3) for number in numbers)


def test_repr_is_the_summary(data):
    fit = formpen.fit("y ~ x1 + site | lasso(λ=5)", data)
    assert repr(fit) == text(fit)


def test_bare_columns_are_written_out(data):
    summary = text(formpen.fit("y ~ x1 + grade + site | coop(λ=5)", data))
    for term in ["std(x1)", "bdiff(grade)", "dummy(site, ref=none)", "coop("]:
        assert term in summary


def test_family_event_rows_and_lambda(data):
    data["outcome"] = np.where(data["sick"], "relapse", "cured")
    fit = formpen.fit("outcome ~ x1 + grade | coop(λ=cv, grid=20)", data)
    summary = text(fit)
    assert "binomial" in summary.lower()
    assert "relapse" in summary
    for value in [120, fit.lam, fit.cv["mean"].min()]:
        assert shows(summary, value)


def test_estimates_are_in_original_units_and_the_scaling_is_stated(data):
    fit = formpen.fit("y ~ x1 + site | ridge(λ=5)", data)
    summary = text(fit)
    for value in [fit.coef["Intercept"], fit.coef["x1"], data["x1"].mean(), data["x1"].std()]:
        assert shows(summary, value)
    assert "standardized" in summary


def test_objective_is_printed(data):
    summed, averaged = (
        text(formpen.fit(f"y ~ x1 | lasso(λ=0.1{option})", data)).split("Intercept", 1)[1]
        for option in ["", ", objective=mean"]
    )
    without_numbers = [re.sub(r"[\d.\s-]", "", footer) for footer in (summed, averaged)]
    assert without_numbers[0] != without_numbers[1]


def test_a_term_is_shown_whole_or_marked_dropped(data):
    summary = text(formpen.fit("y ~ site + arm | lasso(site, λ=20) + group(weight=1e4)", data))
    assert all(site in summary for site in SITES)
    assert re.search(r"arm.*dropped|dropped.*arm", summary, re.IGNORECASE)
    assert "placebo" not in summary


def test_inferred_order_is_shown():
    summary = text(formpen.fit("y ~ bdiff(f) | ridge(λ=1)", labelled(["G10", "G2", "G9"])))
    assert re.search(r"G2.*G9.*G10", summary, re.DOTALL)


def test_small_integers_may_be_category_codes(data):
    assert re.search(r"categor|code", text(formpen.fit("y ~ copies | ridge(λ=1)", data)))
    assert not re.search(r"categor", text(formpen.fit("y ~ x1 | ridge(λ=1)", data)))


def test_only_an_unpenalized_fit_has_p_values(data):
    plain = formpen.fit("y ~ x1 + grade", data)
    penalized = formpen.fit("y ~ x1 + grade | free(x1) + ridge(λ=1)", data)
    assert re.search(r"\*\*\*|★", text(plain))
    assert all(shows(text(plain), error) for error in plain.table()["std_error"].nlargest(2))
    assert not re.search(r"\*\*\*|★", text(penalized))
    assert penalized.table().reindex(columns=["std_error", "p_value"]).isna().all(axis=None)


def test_table_holds_every_coefficient(data):
    fit = formpen.fit("y ~ x1 * grade + site | lasso(λ=20)", data)
    assert sorted(fit.table()["estimate"]) == pytest.approx(sorted(fit.coef))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x1 * grade + site * arm + smoker + sex + log(dose) + stage + I(x2^2) + x3 + copies",
        "sick ~ x1 + grade + site + smoker",
        "sick ~ x1 + grade + site | coop(λ=cv(folds=4, repeats=2, rule=1se), grid=5)",
        "poisson(visits) ~ x1 + grade + site + offset(log(exposure))"
        " | free(x1) + coop(grade) + group(site, weight=2, λ=holdout(0.25), grid=5)",
        f"y ~ {LONG_NAME} * wordy",
        f"sick ~ {LONG_NAME} * wordy | ridge(λ=1)",
        "I(y * 1e15) ~ I(x1 / 1e15) + grade",
    ],
)
@pytest.mark.parametrize("full", [False, True])
def test_summary_fits_88_columns(data, formula, full):
    data[LONG_NAME] = data["x1"]
    data["wordy"] = data["arm"] + " as described at length in the protocol," * 3
    summary = text(formpen.fit(formula, data), full=full)
    assert [line for line in summary.splitlines() if len(line) > 88] == []


def test_twenty_thousand_columns_stay_on_one_screen():
    genes = np.random.default_rng(0).normal(size=(30, 20_000))
    data = pd.DataFrame(genes).add_prefix("gene_").assign(y=genes[:, :5].sum(axis=1))
    lines = text(formpen.fit("y ~ . | enet(λ=5, α=0.2)", data)).splitlines()
    assert len(lines) <= ONE_SCREEN
    assert max(map(len, lines)) <= 88


def test_three_thousand_levels_stay_on_one_screen_unless_all_are_asked_for():
    levels = [f"shop{number:04}" for number in range(3000)]
    fit = formpen.fit("y ~ dummy(f) | ridge(λ=1)", labelled(levels, repeats=2))
    assert len(text(fit).splitlines()) <= ONE_SCREEN
    assert set(re.findall(r"shop\d{4}", text(fit, full=True))) == set(levels)


@pytest.mark.parametrize("penalty", ["", "| ridge(λ=1)"])
def test_html_escapes_names_and_levels(data, penalty):
    data["<blink>"] = data["x1"]
    data["<marquee>"] = 1.5
    data["label"] = data["grade"].cat.rename_categories([f"<tt>{g} & co" for g in GRADES])
    data["outcome"] = np.where(data["sick"], "<strike>", "<big>")
    fit = formpen.fit(f"outcome ~ `<blink>` + `<marquee>` + label {penalty}", data)
    for page in [fit._repr_html_(), fit.summary()._repr_html_()]:
        assert "<table" in page
        assert "&lt;tt&gt;B &amp; co" in page
        assert not re.search(r"<(blink|marquee|tt|strike|big)>", page)


def test_nothing_is_printed_away_from_a_terminal(data, capfd):
    formpen.fit("sick ~ x1 + site | group(λ=cv)", data)
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize("bar", ["", "| ridge(λ=1)", "| free(x3) + ridge(λ=1)"])
def test_first_and_free_terms_always_show(bar):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 10))).add_prefix("v")
    data = data.assign(treat=rng.normal(size=600), x3=rng.normal(size=600))
    data["y"] = data.iloc[:, :10].sum(axis=1) ** 3
    lines = str(formpen.fit(f'y ~ treat + cols("v*")^3 + x3 {bar}', data)).splitlines()
    shown = {line.split()[0] for line in lines if line}
    assert "treat" in shown
    assert "x3" in shown or "free" not in bar


@pytest.mark.parametrize("bar", ["", "| ridge(λ=1)"])
def test_an_effect_of_rounding_size_is_not_kept(bar):
    data = pd.DataFrame({"a": [0.1, 0.7] * 6, "b": [0.3, 0.3, 1.1, 1.1] * 3})
    assert formpen.fit(f"y ~ a + b {bar}", data.assign(y=data["a"] / 3)).selected == ["a"]


def test_a_variable_in_two_terms_is_selected_once(data):
    assert formpen.fit("y ~ grade + dummy(grade) | ridge(λ=1)", data).selected == ["grade"]


@pytest.mark.parametrize("left", ["y", "sick"])
def test_a_term_that_has_entered_by_rounding_is_not_kept(left, data):
    top = formpen.fit(f"{left} ~ x1 | lasso", data).cv["lam"][0]
    assert formpen.fit(f"{left} ~ x1 | lasso(λ={top * (1 - 1e-9)})", data).selected == []
    assert formpen.fit(f"{left} ~ x1 | lasso(λ={top * (1 - 1e-5)})", data).selected == ["x1"]
