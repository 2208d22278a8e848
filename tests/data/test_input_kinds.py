"""The same data give the same fit, whichever library, precision or file holds them."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.cli import main

pytestmark = pytest.mark.filterwarnings("error")

ARMS = ["placebo", "low", "high"]


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=90).round(3),
            "x": rng.normal(size=90).round(3),
            "dose": rng.choice([0.1, 0.2, 0.3, 0.7], 90),
            "arm": ARMS[::-1] * 30,
            "cured": rng.choice(["yes", "no"], 90),
        }
    )


@pytest.fixture
def from_file(tmp_path):
    def from_file(formula, path, *flags):
        assert main(["fit", formula, str(path), "--save", str(tmp_path / "m.json"), *flags]) == 0
        return formpen.load(tmp_path / "m.json")

    return from_file


def assert_same(fit, other):
    pd.testing.assert_series_equal(fit.coef, other.coef, atol=1e-9)


NARROW = {
    "numpy": lambda d: d.astype({"dose": "float32"}),
    "half": lambda d: d.astype({"dose": "float16"}),
    "nullable": lambda d: d.astype({"dose": "Float32"}),
    "arrow": lambda d: pa.table(d.astype({"dose": "float32"})),
    "polars": lambda d: pl.from_pandas(d.astype({"dose": "float32"})),
}


@pytest.mark.parametrize("kind", NARROW)
@pytest.mark.parametrize(
    "term",
    [
        "I(dose > 0.2)",
        "I(0.7 <= dose)",
        "I(dose == 0.3)",
        "I(dose - 0.2 > 0)",
        "I(log(dose) > log(0.2))",
        "dummy(dose, ref=0.2)",
        "dummy(I(2 * dose))",
    ],
)
def test_narrow_floats_mean_what_was_typed(trial, kind, term):
    narrow, expected = NARROW[kind](trial), formpen.fit(f"y ~ {term}", trial)
    assert_same(formpen.fit(f"y ~ {term}", narrow), expected)
    assert_allclose(expected.predict(narrow), expected.predict(trial))


def test_a_threshold_taken_from_a_narrow_column_equals_its_source(trial):
    cut = {"cut": float(np.float32(0.2))}
    fit = formpen.fit("y ~ I(dose >= $cut)", NARROW["numpy"](trial), params=cut)
    assert_allclose(fit.coef, formpen.fit("y ~ I(dose >= 0.2)", trial).coef)


def test_a_stated_missing_value_is_found_among_narrow_floats(trial, tmp_path, from_file):
    NARROW["numpy"](trial).to_parquet(tmp_path / "d.parquet")
    fit = from_file("y ~ dose", tmp_path / "d.parquet", "--na", "0.7")
    assert fit.n_obs == (trial["dose"] != 0.7).sum()


@pytest.mark.parametrize("formula", ["cured ~ x", "y ~ cured", 'y ~ I(cured == "yes")'])
@pytest.mark.parametrize("odd", ["yes ", " yes", "yes\u00a0"])
def test_labels_that_look_the_same_are_one(trial, formula, odd):
    dirty = trial.copy()
    dirty.loc[trial.index[trial["cured"] == "yes"][:5], "cured"] = odd
    fit, clean = formpen.fit(formula, dirty), formpen.fit(formula, trial)
    assert_same(fit, clean)
    assert_allclose(clean.predict(dirty), clean.predict(trial))


@pytest.mark.parametrize("formula", ["cured ~ x", "y ~ cured", "y ~ dummy(cured)"])
def test_labels_that_differ_in_case_must_be_declared(trial, formula, tmp_path, from_file):
    trial.loc[4:9, "cured"] = "Yes"
    with pytest.raises(formpen.DataError, match="'yes', and 'Yes' in rows 4, 5"):
        formpen.fit(formula, trial)
    trial.to_csv(tmp_path / "d.csv", index=False)
    kept = from_file(formula, tmp_path / "d.csv", "--spellings", "keep")
    assert_allclose(kept.coef, formpen.fit(formula, trial.astype({"cured": "category"})).coef)


@pytest.mark.parametrize("marker", ["NA", "?", ""])
def test_a_marker_of_missing_values_is_not_silently_a_label(trial, marker):
    trial.loc[4:9, "cured"] = marker
    with pytest.raises(formpen.DataError, match="rows 4, 5"):
        formpen.fit("cured ~ x", trial)
    for formula in ["multinomial(cured) ~ x", "y ~ cured"]:
        with pytest.warns(formpen.FormpenWarning, match="taken as a label"):
            assert formpen.fit(formula, trial).n_obs == 90


def test_na_in_an_unquoted_response_needs_the_flag(trial, tmp_path, from_file, capsys):
    trial.loc[4:9, "cured"] = None
    trial.to_csv(tmp_path / "d.csv", index=False, na_rep="NA")
    assert main(["fit", "cured ~ x", str(tmp_path / "d.csv")]) == 1
    assert "pass --na NA" in capsys.readouterr().err
    fit = from_file("cured ~ x", tmp_path / "d.csv", "--na", "NA")
    assert_same(fit, formpen.fit("cured ~ x", trial))


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"], ids=["write.csv", "write.csv2"])
def test_r_leaves_only_the_missing_na_unquoted(trial, tmp_path, from_file, separator, decimal):
    trial.loc[4:9, "cured"], trial.loc[8:12, "arm"], trial.loc[20, "x"] = None, None, None
    trial["arm"] = trial["arm"].replace("low", "NA")

    def cell(value):
        if isinstance(value, str):
            return f'"{value}"'
        return "NA" if pd.isna(value) else str(value).replace(".", decimal)

    rows = [["", *trial], *([str(i + 1), *row] for i, row in enumerate(trial.to_numpy()))]
    (tmp_path / "d.csv").write_text("".join(separator.join(map(cell, r)) + "\n" for r in rows))
    with warnings.catch_warnings(action="ignore"):
        fit = from_file("cured ~ .", tmp_path / "d.csv")
    assert fit.n_obs == 80
    assert_same(fit, formpen.fit("cured ~ .", trial.astype({"arm": "category"})))


@pytest.mark.parametrize("form", ["{}", "${}", "{}%", "{},5"])
@pytest.mark.parametrize("formula", ["y ~ age", "y ~ .", "age ~ x"])
def test_many_numbers_as_text_are_refused(trial, formula, form):
    trial["age"] = [form.format(20 + row % 30) for row in range(90)]
    with pytest.raises(formpen.DataError, match="age holds numbers as text"):
        formpen.fit(formula, trial)


def test_numbers_as_text_that_are_meant_as_labels(trial):
    text = pd.Series([str(20 + row % 15) for row in range(90)])
    for term, column in [("dummy(f)", text), ("f", text.astype("category")), ("f", "0" + text)]:
        assert len(formpen.fit(f"y ~ {term}", trial.assign(f=column)).coef) == 16


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("g#h", "g:h"),
        ("g##h", r"g \* h"),
        ("g#h#k", "g:h:k"),
        ("c.x#i.g", r"x:g.*dummy\(g\)"),
        ("c.x##c.x", r"x \+ I\(x\^2\)"),
        ("log(x)#`g h`", "a:b"),
        ("{g#h, g}", "g:h"),
    ],
)
def test_statas_interactions_are_not_comments(trial, terms, advice):
    read = (lambda text: formpen.compare(text, trial)) if "{" in terms else formpen.parse
    with pytest.raises(formpen.FormulaError, match=advice):
        read(f"y ~ {terms} | lasso")


@pytest.mark.parametrize("comment", [" #h", "# h", " # not g#h", "\n#h"])
def test_comments_beside_a_name(comment):
    assert str(formpen.parse(f"y ~ `a#b` + g{comment}")) == "y ~ `a#b` + g"


def as_enum(trial):
    return pl.from_pandas(trial).cast({"arm": pl.Enum(ARMS), "cured": pl.Categorical})


def as_categorical(trial):
    return trial.astype({"arm": pd.CategoricalDtype(["unused", *ARMS])})


DECLARED = {
    "categorical": as_categorical,
    "categorical in arrow": lambda d: pa.table(as_categorical(d)),
    "enum": as_enum,
    "enum in a dict": lambda d: as_enum(d).to_dict(),
    "enum in arrow": lambda d: as_enum(d).to_arrow(),
    "enum of views": lambda d: as_enum(d).to_arrow(compat_level=pl.CompatLevel.newest()),
}


@pytest.mark.parametrize("kind", DECLARED)
def test_the_first_level_is_the_first_declared(trial, kind):
    means = trial.groupby("arm")["y"].mean()[ARMS]
    coef = formpen.fit("y ~ arm", DECLARED[kind](trial)).coef
    assert list(coef.index[1:]) == [f"arm[{arm}]" for arm in ARMS]
    assert_allclose(coef, [means["placebo"], *(means - means["placebo"])], atol=1e-9)


@pytest.mark.parametrize(
    "formula", ["y ~ arm + cured | lasso(λ=1)", "y ~ bdiff(arm)", "arm ~ x", "cured ~ x"]
)
def test_polars_columns_from_parquet(trial, tmp_path, from_file, formula):
    data = as_enum(trial.sort_values("cured", ascending=False))
    data.write_parquet(path := tmp_path / "d.parquet")
    expected = formpen.fit(formula, data)
    for fit in [from_file(formula, path, "--na", "?"), formpen.fit(formula, pq.read_table(path))]:
        assert fit.family == expected.family
        assert list(fit.coef.index) == list(expected.coef.index)
        assert_allclose(fit.coef, expected.coef, atol=1e-9)


def test_string_views(trial, tmp_path, from_file):
    table = pl.from_pandas(trial).to_arrow(compat_level=pl.CompatLevel.newest())
    assert table.schema.field("arm").type == pa.string_view()
    pq.write_table(table, tmp_path / "d.parquet")
    expected = formpen.fit("cured ~ .", trial)
    assert_same(from_file("cured ~ .", tmp_path / "d.parquet"), expected)
    for data in [table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)]:
        assert_same(formpen.fit("cured ~ .", data), expected)
    tall = pa.concat_tables([table] * 30)
    assert formpen.design("cured ~ .", tall).columns == formpen.design("cured ~ .", table).columns


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow], ids=["arrow", "polars"])
def test_a_stored_index_is_no_variable(trial, convert):
    rows = trial.sample(70, random_state=0)
    assert_same(formpen.fit("y ~ .", convert(pa.table(rows))), formpen.fit("y ~ .", rows))


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrays", "polars columns"])
def test_later_edits_reach_neither_update_nor_bootstrap(trial, kind):
    expected = formpen.fit("y ~ x", trial.copy())
    data = pl.DataFrame(trial.to_dict("list")) if "polars" in kind else trial
    if kind in ("arrays", "polars columns"):
        data = data.to_dict() if "polars" in kind else {c: np.array(data[c]) for c in data}
    fit = formpen.fit("y ~ x", data)
    if kind == "polars":
        data[0, "y"] = 99.0
        data.drop_in_place("dose")
    elif kind == "pandas":
        data.loc[0, "y"] = 99.0
    else:
        data["y"][0] = 99.0
    assert_same(fit.update(". ~ . + dose"), expected.update(". ~ . + dose"))
    assert str(fit.bootstrap(20, seed=1)) == str(expected.bootstrap(20, seed=1))


@pytest.mark.parametrize(
    ("terms", "column", "names"),
    [
        ("x * dose", "x:dose", ["`x:dose`", "x:dose"]),
        ("arm", "arm[low]", ["`arm[low]`", "arm[low]"]),
        ("x * arm", "x:arm[low]", ["`x:arm[low]`", "x:arm[low]"]),
        ("log(dose)", "log(dose)", ["`log(dose)`", "log(dose)"]),
        ("poly(x, 2)", "I(x^2)", ["`I(x^2)`", "I(x^2)", "x"]),
        ("x + poly(x, 2)", "z", ["x", "poly(x, 2)[x]"]),
        ("I(x^2) + poly(x, 2)", "z", ["I(x^2)", "poly(x, 2)[I(x^2)]"]),
        ("x * dose + arm", "weight [kg] (net)", ["weight [kg] (net)"]),
        ("x * dose", "chr1:1234", ["chr1:1234"]),
        ("x + dose", "x:dose", ["x:dose"]),
    ],
)
def test_every_coefficient_has_its_own_name(trial, tmp_path, terms, column, names):
    trial[column] = np.random.default_rng(1).normal(size=90)
    fit = formpen.fit(f"y ~ {terms} + `{column}` | ridge(λ=1)", trial)
    assert set(names) <= set(fit.coef.index)
    for index in [fit.coef.index, fit.theta.index, fit.predict(type="terms").columns]:
        assert index.is_unique
    fit.save(path := tmp_path / "m.json")
    assert json.loads(path.read_text())["coefficients"] == fit.coef.to_dict()
    assert_same(formpen.load(path), fit)


def test_a_label_cannot_share_the_name_of_the_missing_level(trial):
    trial.loc[:5, "arm"], trial.loc[6:9, "arm"] = "(missing)", None
    with pytest.raises(formpen.DataError, match="share a name"):
        formpen.fit("y ~ dummy(arm, missing=level)", trial)
