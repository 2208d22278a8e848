"""What every coding, penalty and family must do. A new entry in a registry is tested at once."""

from pathlib import Path

import numpy as np
import pytest
from samples import clinic

import formpen
from formpen.coding.codings import CODINGS, FactorCoding
from formpen.families import FAMILIES
from formpen.penalties.kinds import PENALTIES

LANGUAGE = (Path(__file__).parents[1] / "docs" / "language.md").read_text("utf-8")


def assert_survives_saving(fit, data, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    assert loaded.predict(data).equals(fit.predict(data))
    assert str(loaded) == str(fit)


@pytest.mark.parametrize("name", [*CODINGS, *PENALTIES, *FAMILIES])
def test_it_is_documented(name):
    assert f"`{name}(" in LANGUAGE or f"`{name}`" in LANGUAGE


@pytest.mark.parametrize("name", CODINGS)
def test_a_coding_predicts_as_its_matrix_does(name, tmp_path):
    data, variable = clinic(), "grade" if issubclass(CODINGS[name], FactorCoding) else "x1"
    variable += ", contrast=contr.poly" * (name == "C")
    fit = formpen.fit(f"y ~ {name}({variable}) * x2 | ridge(λ=1)", data)
    np.testing.assert_allclose(fit.design.matrix(data) @ fit.theta, fit.predict(data))
    np.testing.assert_allclose(fit.predict(data[5:6]), fit.predict(data)[5:6])
    assert_survives_saving(fit, data, tmp_path)


@pytest.mark.parametrize("name", sorted(set(PENALTIES) - {"free", "auto"}))
def test_a_penalty_leads_from_no_effect_to_the_plain_fit(name, tmp_path):
    data = clinic()
    fit = formpen.fit(f"y ~ x1 + grade + site | {name}", data)
    plain = formpen.fit("y ~ x1 + grade + site", data)
    np.testing.assert_allclose(fit.at(1e12).predict(), data["y"].mean(), atol=1e-6)
    np.testing.assert_allclose(fit.at(1e-7).predict(), plain.predict(), atol=1e-5)
    assert_survives_saving(fit, data, tmp_path)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_has_consistent_derivatives(name):
    family, random = FAMILIES[name](), np.random.default_rng(0)
    y = random.uniform(0.5, 3, 20)
    if family.has_classes:
        family.classes = list("abc" if family.by_class else "ab")
        y = np.arange(20.0) % len(family.classes)
    count, small = family.predictors, 1e-6
    eta = np.sort(random.normal(size=(1, count, 20)), axis=1) + np.arange(count)[:, None]
    slope, bend = family.evaluate(eta, y)[1], family.curvature(eta, y).reshape(count, count, -1)
    for k, step in enumerate(small * np.eye(count)[:, :, None]):
        up, down = family.evaluate(eta + step, y), family.evaluate(eta - step, y)
        of_loss, of_slope = ((a - b) / (2 * small) for a, b in zip(up, down, strict=True))
        np.testing.assert_allclose(of_loss.ravel(), slope[0, k], atol=1e-7)
        np.testing.assert_allclose(of_slope[0], bend[k], atol=1e-7)
    assert (family.evaluate(eta, y)[0] >= family.saturated(y)).all()
