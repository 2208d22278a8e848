"""What real frames bring: several suspect columns at once, empty columns, dates as text."""

import numpy as np
import pandas as pd
import pytest

import formpen
from checks import real_data

ROWS = 60


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    x = generator.normal(size=ROWS)
    return pd.DataFrame({"y": x + generator.normal(size=ROWS), "x": x})


def refusal(formula, frame):
    with pytest.raises(formpen.DataError) as caught:
        formpen.fit(formula, frame)
    return str(caught.value)


def test_a_sample_of_real_frames_fits_soundly():
    found = list(real_data.outcomes(6))
    assert len(found) == 12
    assert [str(outcome) for outcome in found if outcome.faults or not outcome.summary] == []


def test_one_error_names_every_column_with_a_stray_word(frame):
    frame["a"] = [*(str(row % 9) for row in range(ROWS - 1)), "?"]
    frame["b"] = ["n/a", *(str(row % 7) for row in range(ROWS - 1))]
    outcome = real_data.check("strays", frame, "y", "lasso")
    (message,) = outcome.errors
    assert "a holds numbers, but '?' in row 59" in message
    assert "b holds numbers, but 'n/a' in row 0" in message
    assert outcome.attempt.terms == ". + dummy(a, b)"
    assert outcome.kind == "fit after advice"


def test_no_rows_left_names_the_columns_to_remove(frame):
    row = np.arange(ROWS)
    frame["early"], frame["late"] = frame.x.where(row < 10), frame.x.where(row >= 40)
    frame["nearly_full"] = (frame.x**2).where(row != 3)
    assert "with - early - late, which leaves 59 rows" in refusal("y ~ .", frame)
    assert formpen.fit("y ~ . - early - late", frame).n_obs == 59


def test_a_missing_response_is_not_blamed_on_the_predictors(frame):
    assert "Remove" not in refusal("y ~ x", frame.assign(y=np.nan, x=frame.x.shift()))


def test_a_class_lost_with_the_dropped_rows_names_the_column_at_fault(frame):
    frame["y"] = np.where(np.arange(ROWS) < 20, "ill", "well")
    frame["days_ill"] = frame.x.abs().where(frame.y == "ill")
    message = refusal("y ~ .", frame)
    assert "one class only in the 20 rows left of 60, 'ill'" in message
    assert "with - days_ill, which leaves 60 rows" in message


def test_a_rare_class_lost_with_a_few_rows_names_the_column_at_fault(frame):
    frame["y"] = np.arange(ROWS) < 6
    frame["incumbent"] = frame.x.abs().where(~frame.y)
    assert "with - incumbent, which leaves 60 rows" in refusal("y ~ .", frame)


def test_classes_left_out_of_the_summary_are_counted(frame):
    frame["y"] = np.resize(list("abcde"), ROWS)
    assert "1 more class not shown" in str(formpen.fit("y ~ 1", frame))


def test_dates_that_are_levels_get_a_note(frame):
    frame["day"] = [f"3/{1 + row % 15}/20" for row in range(ROWS)]
    frame["site"] = [f"site {row % 15}" for row in range(ROWS)]
    notes = formpen.fit("y ~ . | ridge(λ=1)", frame).notes
    assert any("Dates as text, with an effect for each: day." in note for note in notes)


def test_equally_common_classes_show_intercepts_of_zero(frame):
    frame["y"] = np.resize(["Control", "Schizoaffective", "Schizophrenia"], ROWS)
    rows = [row.split() for row in str(formpen.fit("y ~ x | group(λ=1000)", frame)).splitlines()]
    assert ["Intercept", "0", "0", "0"] in rows
    assert ["[Control]", "[Schizoaffective]", "[Schizophrenia]"] in rows


@pytest.mark.parametrize(("unit", "shown"), [(1e5, "1.00001"), (1e9, "1+1e-09")])
def test_a_small_effect_does_not_show_a_ratio_of_one(frame, unit, shown):
    frame["y"] = frame.y > 0
    frame["x"] *= unit * formpen.fit("y ~ x", frame).coef["x"] / 1.2
    assert shown in str(formpen.fit("y ~ x", frame)).split()


def test_folds_that_agree_show_no_standard_error():
    same = np.arange(2000) % 2
    summary = str(formpen.fit("y ~ x | group(λ=cv)", {"y": same, "x": 1 - same}))
    assert "held-out deviance" in summary
    assert "±" not in summary
