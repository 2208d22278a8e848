"""Fits side by side, in four markups."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import formpen

LABEL = r"<b>$a_1$ & 5% | [x](y) \input{z} *--*" + "\x1b\n"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": ["0", "b", LABEL] * 30})
    frame["y"] = 5 + 2 * frame.x + rng.normal(size=90)
    return frame.assign(b=frame.x + rng.logistic(size=90) > 0, site=np.repeat(list("pqrstu"), 15))


def cells(table):
    rows = [line[2:-2].split(" | ") for line in table.markdown.splitlines() if line[:2] == "| "]
    return [[re.sub(r"\\(.)", r"\1", cell) for cell in row] for row in rows]


def test_the_figures_are_those_of_each_fit(data):
    formulas = {"Crude": "y ~ 1", "Adjusted": "y ~ x"}
    table = formpen.tabulate({title: formpen.fit(f, data) for title, f in formulas.items()})
    rows, theirs = cells(table), smf.ols("y ~ x", data).fit()
    assert rows[0] == ["", "Crude", "Adjusted"]
    assert rows[3:5] == [["x", "", f"{theirs.params.x:.2f}***"], ["", "", f"({theirs.bse.x:#.3g})"]]
    assert ["Observations", "90", "90"] in rows
    assert ["R²", "0.000", f"{theirs.rsquared:.3f}"] in rows
    for markup in (table.text, table.html, table.latex):
        assert f"({theirs.bse.x:#.3g})" in markup
    assert str(table) == table.text


def test_labels_stay_text(data):
    table = formpen.tabulate({LABEL: formpen.fit("y ~ g", data)})
    shown = LABEL[:-2] + r"\x1b\n"
    assert table.text.count(shown) == html.unescape(table.html).count(shown) == 2
    assert "<b>" not in table.html
    assert cells(table)[0] == ["", shown]
    assert r"\<b\>\$a\_1\$ \& 5% \| \[x\](y) \\input\{z\} \*--\*" in table.markdown
    latex = (
        r"\textless{}b\textgreater{}\$a\_1\$ \& 5\% \textbar{} {[}x{]}(y) "
        r"\textbackslash{}input\{z\} {*}-{}-{*}\textbackslash{}x1b\textbackslash{}n"
    )
    assert table.latex.count(latex) == 2


def test_curves_and_groups_take_a_line_each(data):
    fit = formpen.fit("y ~ s(x) + (1|site)", data)
    labels = [row[0] for row in cells(formpen.tabulate([fit]))]
    assert labels[1:6] == ["Intercept", "", "s(x)", "SD of (1|site)", "Observations"]


def test_fits_of_any_kind_and_loaded_ones_stand_together(data, tmp_path):
    formulas = [
        "b ~ x",
        "site ~ x",
        "ordinal(site, levels=[p, q, r, s, t, u]) ~ x",
        "y ~ x + g | lasso(λ=30)",
    ]
    fits = [formpen.fit(formula, data) for formula in formulas]
    for place, fit in enumerate(fits):
        fit.save(tmp_path / f"{place}.json")
    table = formpen.tabulate(fits)
    assert table.text == formpen.tabulate(map(formpen.load, sorted(tmp_path.iterdir()))).text
    rows = {row[0]: row[1:] for row in cells(table)}
    assert rows["Family"] == ["binomial", "multinomial", "ordinal", "gaussian"]
    assert rows["x"][3] == f"{fits[3].coef['x']:.2f}"
    assert {"q: x", "p|q"} <= rows.keys()
    assert "g[b]" not in rows


@pytest.mark.parametrize("fits", [[], ["y ~ x"], "y ~ x", {"a": None}, 3])
def test_it_takes_only_fits(fits):
    with pytest.raises(formpen.FormpenError, match="tabulate"):
        formpen.tabulate(fits)


def test_ratios_have_intervals(data):
    fit = formpen.fit("b ~ x + g", data, cluster="site")
    rows, line = cells(formpen.tabulate([fit], ratio=True)), fit.table().loc["x"]
    estimate, lower, upper = np.exp(line[["estimate", "lower", "upper"]].astype(float))
    assert float(rows[3][1].rstrip("*")) == pytest.approx(estimate, rel=0.005)
    assert rows[4] == ["", f"[{lower:#.3g}, {upper:#.3g}]"]
    assert ["Errors", "by site"] in rows
    assert "g[0]" not in (row[0] for row in rows)
