"""What each coding, and each kind of bare column, puts in the coded matrix."""

import numpy as np
import pandas as pd
import pytest
from matrices import (
    assert_columns,
    assert_columns_in_any_order,
    backward_differences,
    coded,
    indicators,
    level_effects,
    products,
    standardized,
    without_intercept,
)
from numpy.testing import assert_allclose
from samples import GRADES, SITES, labelled
from scipy import sparse

import formpen

# R: contr.sum(4) and contr.helmert(4)
SUM = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]])
HELMERT = np.array([[-1, -1, -1], [1, -1, -1], [0, 2, -1], [0, 0, 3]])

WRITTEN = {
    "std(x1)": lambda d: standardized(d.x1),
    "std(x1, ddof=0)": lambda d: standardized(d.x1, ddof=0),
    "std(smoker)": lambda d: standardized(d.smoker),
    "center(x1)": lambda d: d.x1 - d.x1.mean(),
    "raw(x1)": lambda d: d.x1,
    "dummy(site, ref=first)": lambda d: indicators(d.site, SITES[1:]),
    "dummy(site, ref=last)": lambda d: indicators(d.site, SITES[:-1]),
    "dummy(site, ref=frequent)": lambda d: indicators(d.site, ["east", "north", "west"]),
    "dummy(site, ref=north)": lambda d: indicators(d.site, ["east", "south", "west"]),
    "dummy(site, ref=first, scale=true)": lambda d: standardized(indicators(d.site, SITES[1:])),
    "dummy(site, ref=first, levels=[west, south, north, east])": (
        lambda d: indicators(d.site, ["south", "north", "east"])
    ),
    "dummy(copies, ref=2)": lambda d: indicators(d.copies, [1, 3]),
    "bdiff(grade)": lambda d: backward_differences(d.grade, GRADES),
    "fdiff(grade)": lambda d: -backward_differences(d.grade, GRADES),
    "sum(site)": lambda d: indicators(d.site, SITES) @ SUM,
    "helmert(site)": lambda d: indicators(d.site, SITES) @ HELMERT,
    "score(grade)": lambda d: standardized(d.grade.cat.codes),
    "score(grade, values=[0, 1, 5, 20])": (
        lambda d: standardized(indicators(d.grade, GRADES) @ [0, 1, 5, 20])
    ),
}


@pytest.mark.parametrize("penalty", ["", "| lasso(λ=1)"])
@pytest.mark.parametrize("term", WRITTEN)
def test_written_coding(data, term, penalty):
    assert_columns(coded(f"y ~ {term} {penalty}", data), WRITTEN[term](data))


@pytest.mark.parametrize(
    "term", ["dummy(site, ref=first)", "bdiff(grade)", "fdiff(grade)", "sum(site)", "helmert(site)"]
)
def test_written_coding_is_never_swapped(data, term):
    expected = WRITTEN[term](data)
    assert_columns(coded(f"y ~ 0 + {term}", data), expected)
    assert_columns(coded(f"y ~ raw(x1):{term}", data), products(data["x1"], expected))


def test_std_without_an_intercept_only_scales(data):
    assert_columns(coded("y ~ 0 + std(x1)", data), data["x1"] / data["x1"].std())


@pytest.mark.parametrize("ddof", [0, 1])
def test_std_with_weights(data, ddof):
    data.loc[:9, "w"] = 0
    mean = np.average(data["x1"], weights=data["w"])
    variance = np.average((data["x1"] - mean) ** 2, weights=data["w"]) * 110 / (110 - ddof)
    fit = formpen.fit(f"y ~ std(x1, ddof={ddof})", data, weights="w")
    columns = without_intercept(fit.design.matrix(data))
    assert_columns(columns, (data["x1"] - mean) / np.sqrt(variance))


BARE = {
    "x1": (WRITTEN["std(x1)"], WRITTEN["raw(x1)"]),
    "log(dose)": (lambda d: standardized(np.log(d.dose)), lambda d: np.log(d.dose)),
    "one_or_two": (lambda d: standardized(d.one_or_two), lambda d: d.one_or_two),
    "sick": (lambda d: d.sick,) * 2,
    "smoker": (lambda d: d.smoker,) * 2,
    "I(dose > 3)": (lambda d: d.dose > 3,) * 2,
    "sex": (lambda d: d.sex == "M",) * 2,
    "grade": (WRITTEN["bdiff(grade)"],) * 2,
    "site": (lambda d: indicators(d.site, SITES), WRITTEN["dummy(site, ref=first)"]),
    "dummy(site)": (lambda d: indicators(d.site, SITES), WRITTEN["dummy(site, ref=first)"]),
    "site_category": (lambda d: indicators(d.site, SITES), WRITTEN["dummy(site, ref=first)"]),
}


@pytest.mark.parametrize("term", BARE)
def test_bare_column(data, term):
    data = data.assign(one_or_two=data["sick"] + 1, site_category=data["site"].astype("category"))
    penalized, unpenalized = (columns(data) for columns in BARE[term])
    assert_columns(coded(f"y ~ {term} | lasso(λ=1)", data), penalized)
    assert_columns(coded(f"y ~ {term}", data), unpenalized)
    in_free = coded(f"y ~ {term} + x3 | lasso(x3, λ=1) + free", data)
    assert_columns(in_free, unpenalized, standardized(data["x3"]))


@pytest.mark.parametrize(("factor", "levels"), [("site", SITES), ("sex", "FM"), ("grade", GRADES)])
def test_marginality_gives_a_bare_factor_all_its_levels(data, factor, levels):
    every_level = indicators(data[factor], levels)
    assert_columns(coded(f"y ~ 0 + {factor}", data), every_level)
    assert_columns(coded(f"y ~ x1:{factor}", data), products(data["x1"], every_level))


def test_bare_numeric_is_centred_only_beside_its_margin(data):
    sites = indicators(data["site"], SITES)
    alone = coded("y ~ x1:site | ridge(λ=1)", data)
    assert_columns_in_any_order(alone, products(data["x1"] / data["x1"].std(), sites))
    nested = coded("y ~ site + x1:site | ridge(λ=1)", data)
    assert_columns_in_any_order(nested, sites, products(standardized(data["x1"]), sites))


@pytest.mark.parametrize(
    "terms",
    ["x1 + site", "0 + x1", "x1:x2", "x1 + x1:x2", "x1:site", "x1 + x1:grade", "x1 * x2 * sex"],
)
def test_ridge_at_zero_predicts_as_no_penalty(data, terms):
    ridge = formpen.fit(f"y ~ {terms} | ridge(λ=0)", data)
    assert_allclose(ridge.predict(data), formpen.fit(f"y ~ {terms}", data).predict(data), 1e-7)


@pytest.mark.parametrize(("coding", "sign"), [("bdiff", 1), ("fdiff", -1)])
def test_difference_coefficients_are_steps(data, coding, sign):
    means = data.groupby("grade")["y"].mean().to_numpy()
    fit = formpen.fit(f"y ~ {coding}(grade)", data)
    assert_allclose(fit.theta.drop("Intercept"), sign * np.diff(means))
    assert_allclose(level_effects(fit, "grade", GRADES), means - means[0], atol=1e-10)


def test_quotes_make_a_keyword_a_level():
    data = labelled(["early", "first", "none"])
    for reference, others in [
        ("first", ["first", "none"]),
        ('"first"', ["early", "none"]),
        ('"none"', ["early", "first"]),
    ]:
        assert_columns(coded(f"y ~ dummy(f, ref={reference})", data), indicators(data.f, others))


@pytest.mark.parametrize("coding", ["dummy", "bdiff", "fdiff", "sum", "helmert"])
def test_missing_as_a_level_keeps_its_rows_and_has_its_own_mean(data, coding):
    cells = data["grade"].astype(object).where(data.index >= 15, "no answer")
    data.loc[:14, "grade"] = np.nan
    fit = formpen.fit(f"y ~ {coding}(grade, missing=level)", data)
    assert fit.n_obs == len(data)
    assert_allclose(fit.predict(data), data["y"].groupby(cells).transform("mean"))


def test_missing_level_stands_outside_the_scores(data):
    data.loc[:14, "grade"] = np.nan
    answered = data.iloc[15:]
    line = np.polyfit(answered["grade"].cat.codes, answered["y"], 1)
    predicted = formpen.fit("y ~ score(grade, missing=level)", data).predict(data)
    assert_allclose(predicted.iloc[:15], data["y"].iloc[:15].mean())
    assert_allclose(predicted.iloc[15:], np.polyval(line, answered["grade"].cat.codes))


def test_new_rows_are_coded_with_the_recorded_transforms(data):
    design = formpen.design("y ~ x1 + site | lasso(λ=1)", data)
    new = pd.DataFrame({"x1": [70.0], "site": ["south"]})
    expected = [(70 - data["x1"].mean()) / data["x1"].std(), 0, 0, 1, 0]
    assert_columns(without_intercept(design.matrix(new)), [expected])


def test_sparse_matrix_holds_the_same_numbers(data):
    design = formpen.design("y ~ x1 * site + grade | lasso(λ=1)", data)
    matrix = design.matrix(data, sparse=True)
    assert sparse.issparse(matrix)
    assert_columns(matrix.toarray(), design.matrix(data))


def test_transforms_record_centre_scale_and_reference(data):
    transforms = formpen.design("y ~ std(x1) + dummy(site, ref=north)", data).transforms
    assert {"coding", "centre", "scale", "levels", "reference"} <= set(transforms.columns)
    numeric = transforms[transforms["coding"] == "std"].iloc[0]
    assert numeric["centre"] == pytest.approx(data["x1"].mean())
    assert numeric["scale"] == pytest.approx(data["x1"].std())
    factor = transforms[transforms["coding"] == "dummy"].iloc[0]
    assert list(factor["levels"]) == SITES
    assert factor["reference"] == "north"
