"""`fit.sql`, run in DuckDB and SQLite and compared with `predict`."""

import sys

import numpy as np
import pandas as pd
import pytest
import sqlglot
from scipy.special import ndtr

import formpen
from checks.generation import add_gaps, random_case
from checks.sql import DIALECTS, check_sql, disturbed, run
from formpen.syntax.functions import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::formpen.FormpenWarning")
ODD_LABELS = ["it's", 'a "b"', "x'); DROP TABLE t; --", "back\\slash", "=1+1", "é:?", "007"]


@pytest.fixture(scope="module")
def data():
    random, rows = np.random.default_rng(0), 400
    x, z = random.normal(size=(2, rows))
    frame = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "p": random.uniform(0.5, 9, rows),
            "n": random.integers(1, 6, rows),
            "m": random.integers(2, 5, rows),
            "f": random.choice(list("abc"), rows),
            "g": random.choice(list("ABCD"), rows),
            "odd": random.choice(ODD_LABELS, rows),
            "flag": pd.array(random.random(rows) < 0.4, "boolean"),
            "day": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 20000, rows), "h"),
            "holed": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
        }
    )
    frame["end"] = frame["day"] + pd.to_timedelta(random.integers(1, 99, rows), "D")
    frame["some"] = frame["g"].mask(random.random(rows) < 0.2)
    effects = frame["n"] * 0.4 * (frame["f"] == "a") + frame["odd"].str.len() / 9
    frame["y"] = np.sin(2 * x) + x * z + np.log(frame["p"]) + effects + random.normal(0, 0.5, rows)
    frame["count"] = random.poisson(np.exp(frame["y"].clip(-2, 2)))
    frame["grade"] = pd.qcut(frame["y"], 3, ["I", "II", "III"]).astype(str)
    return frame


ARITHMETIC = [
    "I(n / m) + I(n^2) + I(p^-0.5) + I(-x^2) + I(x - (z - p) - -1) + I(2^n) + I(x * pi)",
    "log(p) + log2(n) + log10(m) + log1p(p) + log1p(x / 1e7) + exp(x) + sqrt(p) + abs(x)",
    "sin(x) + cos(z) + floor(z) + round(n / 2) + round(x, 1) + round(p * 50, digits=-2)",
    "pmin(x, z) + pmax(x, holed, 0) + pmin(holed, z, na.rm=TRUE) + clip(z, -1, 0.5)",
    "ifelse(x > 0, log(x), 0) + is.na(holed) + is.na(some) + I(x > 0 & holed < 0) + I(!flag)",
    'I(f == "a") + I(some != "B") + I(n %in% [1, 3]) + I(some %in% [A, NA]) + I(n == m | z > 1)',
    'ifelse(x > 0, f, "other") + dummy(ifelse(z > 0, "high", n)) + dummy(round(p)) + dummy(x > 1)',
    "day + month(day) + weekday(day) + year(day) + hour(end)",
    'I(end - day) + I(day > "2022-01-01")',
]
TERMS = [
    "flag + dummy(n) + odd + some + holed",
    "dummy(flag) * x + f * g + x:z:f + bdiff(m) + helmert(n)",
    "cut(x, [-1, 0, 1]) + cut(z, 4, right=FALSE) + bin(holed, 5) * f",
    "poly(x, 5) * f + bs(z, df=6) + ns(p, df=4):x + bs(holed, df=4, degree=1)",
    "s(x) + s(z, by=f) + s(holed) + s(day)",
    "te(x, z) + s(p, cyclic=[0, 9])",
    "s(p) + s(x, k=8) | increasing(p, x)",
    "curve(x) + curve(holed):f + g",
    "x + (1 + x || odd) + (1 | f/n) + (1 | some)",
    "x + z + f + I(2 * x) + I(x + z)",
    "0 + f + x + offset(z) + offset(log(p))",
    "1",
    "x + z + p + f + g + holed | lasso(λ=40)",
    "x + z + p + f + odd + n + holed + day | auto",
]


@pytest.mark.parametrize("missing", ["keep", "drop"])
@pytest.mark.parametrize("terms", ARITHMETIC + TERMS)
def test_equals_predict(data, terms, missing):
    fit = formpen.fit(f"y ~ {terms}", data, missing=missing)
    new = disturbed(data, 0, 100)
    # Beyond the outer knots too.
    check_sql(fit, new.assign(x=new["x"] * 1.5, p=new["p"] * 1.5))


def test_every_function_is_tried():
    assert all(f"{name}(" in " ".join(ARITHMETIC) for name in FUNCTIONS)


@pytest.mark.parametrize(
    "response",
    [
        "poisson(count)",
        "gamma(p)",
        "tweedie(count)",
        "binomial(flag)",
        "binomial(y > 1, link=probit)",
        "binomial(y > 1, link=cloglog)",
        "binomial(n, trials=5)",
        "multinomial(grade)",
        "multinomial(m)",
        "ordinal(grade)",
    ],
)
def test_families(data, response):
    offset = " + offset(z / 3)" * ("multinomial" not in response)
    fit = formpen.fit(f"{response} ~ x + f + holed{offset}", data, missing="keep")
    for kind in ["response", "link", *["class"] * bool(fit._model.family.classes)]:
        check_sql(fit, disturbed(data, 1, 100), kind)


@pytest.mark.parametrize("seed", range(12))
def test_random_models(seed):
    case = random_case(seed)
    if seed % 2:
        add_gaps(case, seed)
    fit = formpen.fit(case.formula("cv(3), grid=8"), case.data, missing="keep", **case.arguments)
    check_sql(fit, disturbed(case.data, seed))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_probit_keeps_its_digits_in_the_tail(data, dialect):
    fit = formpen.fit("binomial(flag, link=probit) ~ offset(z)", data)
    new = pd.DataFrame({"z": np.linspace(-30, 9, 200)})
    found = run(dialect, [fit.sql(dialect)], new)[0]
    np.testing.assert_allclose(found, ndtr(new["z"] + fit.coef.iloc[0]), rtol=1e-11)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_undefined_value_is_null_and_is_not_filled(data, dialect):
    fit = formpen.fit("y ~ log(p) + I(1 / n) + sqrt(m)", data, missing="keep")
    new = pd.DataFrame({"p": [0, 1, 1, None], "n": [1, 0, 1, 1], "m": [1, 1, -1, 1]})
    assert run(dialect, [fit.sql(dialect)], new)[0].isna().tolist() == [True, True, True, False]


def test_empty_cells_and_aliased_columns(data):
    rows = data[(data["f"] != "a") | (data["g"] != "B")].assign(twin=lambda d: 2 * d["x"])
    new = disturbed(rows, 2)
    for terms in ("f * g", "x + twin + f"):
        fit = formpen.fit(f"y ~ {terms}", rows, missing="keep")
        check_sql(fit, new)


def test_a_gap_gets_the_same_effect_whatever_other_rows_come_with_it(data):
    fit = formpen.fit("y ~ f * g", data[(data["f"] != "a") | (data["g"] != "B")], missing="keep")
    new = pd.DataFrame({"f": [None, "a"], "g": ["B", "B"]})
    assert fit.predict(new[:1])[0] == pytest.approx(fit.predict(new, unseen="nan")[0])


def test_names_and_labels_stay_text(data):
    name = 'it\'s "a" ? `b`; --'
    rows = data.assign(**{name: data["x"], "id": data["n"] + 2**60, "padded": data["f"] + " "})
    check_sql(formpen.fit('y ~ `it\'s "a" ? \\`b\\`; --` + dummy(id) + padded + odd', rows), rows)


def test_sqlite_reports_a_column_that_is_absent(data):
    with pytest.raises(Exception, match="no such column: x"):
        run("sqlite", [formpen.fit("y ~ x", data).sql("sqlite")], data[["z"]])


def test_dates_of_every_type(data):
    rows = data.assign(text=data["day"].astype(str), zoned=data["day"].dt.tz_localize("Etc/GMT-5"))
    rows["plain"] = rows["day"].dt.floor("200D")
    check_sql(formpen.fit("y ~ text + month(text) + I(zoned^2) + dummy(plain)", rows), rows)
    check_sql(formpen.fit("y ~ hour(zoned)", rows), rows, dialects=("sqlite",))
    rows["wait"] = rows["end"] - rows["day"]
    fit = formpen.fit("y ~ wait", rows)
    check_sql(fit, rows, dialects=("duckdb",))
    with pytest.raises(formpen.FormpenError, match="wait holds durations"):
        fit.sql("sqlite")


def test_thousands_of_terms_and_levels():
    random = np.random.default_rng(0)
    wide = pd.DataFrame(random.normal(size=(20, 1500))).add_prefix("x")
    check_sql(formpen.fit("x0 ~ . | ridge(λ=1)", wide), wide)
    tall = pd.DataFrame({"g": [f"g{k % 2000}" for k in range(4000)], "y": random.normal(size=4000)})
    check_sql(formpen.fit("y ~ g | ridge(λ=1)", tall), disturbed(tall, 0))


def test_a_saved_model_writes_the_same(data, tmp_path):
    fit = formpen.fit("y ~ s(x) + I(end - day) + flag + dummy(n) + cut(z, 3) + (1 | f/m)", data)
    fit.save(tmp_path / "model.json")
    assert formpen.load(tmp_path / "model.json").sql("duckdb") == fit.sql("duckdb")


@pytest.mark.parametrize(
    "dialect", ["postgres", "mysql", "bigquery", "snowflake", "spark", "trino"]
)
def test_other_dialects_mean_the_same(data, dialect):
    """No such database is at hand, so sqlglot reads the text back, for DuckDB to run."""
    fit = formpen.fit("poisson(count) ~ log(p) + I(n / m) + odd + ns(x, df=3) + flag", data)
    (query,) = sqlglot.transpile(f"SELECT {fit.sql(dialect)}", dialect, "duckdb")
    found = run("duckdb", [query.removeprefix("SELECT ")], data)[0]
    np.testing.assert_allclose(found, fit.predict(data), rtol=1e-9)


def test_errors(data, monkeypatch):
    fit, classes = formpen.fit("y ~ x", data), formpen.fit("multinomial(grade) ~ x", data)
    for call, message in [
        (lambda: fit.sql("postgre"), "no SQL dialect 'postgre'"),
        (lambda: fit.sql("duckdb", "terms"), "type must be"),
        (lambda: fit.sql("duckdb", "class"), "needs classes"),
        (lambda: fit.sql("duckdb", label="I"), "only one value"),
        (lambda: classes.sql("duckdb"), "classes I, II"),
        (lambda: classes.sql("duckdb", label="IV"), "'IV' is not a class"),
    ]:
        with pytest.raises(formpen.FormpenError, match=message):
            call()
    monkeypatch.delitem(sys.modules, "formpen.results.sql.writer")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(formpen.FormpenError, match="needs sqlglot"):
        fit.sql("duckdb")
