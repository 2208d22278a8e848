"""A bare date is a trend, and its parts are variables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.cli import main

DAYS = pd.date_range("2021-01-01", periods=60, freq="9D")
DATA = pd.DataFrame({"day": DAYS, "y": 3 + 0.5 * 9 * np.arange(60)})
FORMS = {
    "text": lambda d: d.assign(day=d["day"].dt.strftime("%Y-%m-%d")),
    "objects": lambda d: d.assign(day=d["day"].dt.date),
    "seconds": lambda d: d.assign(day=d["day"].dt.as_unit("s")),
    "zoned": lambda d: d.assign(day=d["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "polars": lambda d: pl.from_pandas(d).with_columns(pl.col("day").dt.date()),
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_date_is_a_trend_per_day_in_any_form(form, tmp_path):
    formpen.fit("y ~ .", form(DATA)).save(tmp_path / "model.json")
    fit = formpen.load(tmp_path / "model.json")
    assert fit.coef["day"] == pytest.approx(0.5)
    assert "Per year: day 182.6." in " ".join(fit.notes)
    for other in FORMS.values():
        assert_allclose(fit.predict(other(DATA)), DATA["y"])


def test_the_parts_of_a_date():
    times = pd.to_datetime(["2023-12-31 23:00", "2024-01-01 05:00"]).tz_localize("Asia/Tokyo")
    formula = "~ 0 + year(t) + raw(month(t), weekday(t), hour(t)) + I(weekday(t) > 5)"
    found = formpen.design(formula, {"t": times}).matrix({"t": times})
    assert found.to_numpy().tolist() == [[2023, 12, 7, 23, 1], [2024, 1, 1, 5, 0]]
    names = formpen.fit("y ~ month(day) | ridge(λ=1)", DATA).coef.index
    assert list(names[1:]) == [f"month(day)[{k}]" for k in range(1, 13)]


def test_what_is_no_date_is_named():
    fit, text = formpen.fit("y ~ day", DATA), FORMS["text"](DATA)
    with pytest.raises(formpen.DataError, match="held dates in training"):
        fit.predict({"day": [2022]})
    with pytest.raises(formpen.DataError, match="column of dates"):
        formpen.fit("day ~ month(y)", DATA)
    text.loc[30, "day"] = "2021-13-45"
    for use in (fit.predict, lambda rows: formpen.fit("y ~ day", rows)):
        with pytest.raises(formpen.DataError, match="row 30 holds '2021-13-45'"):
            use(text)


def test_dates_go_from_a_file_to_a_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    assert main(["fit", "y ~ day + weekday(day)", "data.csv", "--save", "m.json"]) == 0
    assert main(["predict", "m.json", "data.csv", "-o", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], DATA["y"])
