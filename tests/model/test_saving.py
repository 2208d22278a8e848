import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.model.saving import files

BY_REML = ["y ~ s(x, k=5) + (1|site) + (w||kind)", "y ~ x + w + site + grade | auto"]
FORMULAS = [
    "y ~ x * site + bdiff(grade, missing=level) + t | coop",
    "y ~ t * site + score(grade) + sum(code)",
    "sick ~ dummy(site, scale=true) + helmert(code) + I(x > 0) | enet(λ=holdout(0.3, refit=false))",
    'binomial(kind, event=a) ~ 0 + block(x, log(t)) + `odd "name` | group(λ=2)',
    "poisson(code) ~ fdiff(grade, levels=[A, B, C, D]) + offset(log(w)) | lasso(λ=cv(rule=1se))",
    'y ~ I(site == "007") + dummy(sick)',
    "y ~ poly(x, 2) + ns(t, df=3) + bs(w, df=4):kind",
    "site ~ x + bdiff(code) | sgl(α=cv, adaptive=true)",
    "ordinal(code) ~ x + site + offset(w)",
    "gamma(w) ~ x + site + grade | fused(λ=bic) + increasing(grade)",
    "tweedie(code, power=1.3) ~ x | bounds(x, lower=0.5)",
    "binomial(code, trials=code + sick + 1, link=probit) ~ x",
    "y ~ 1",
    *BY_REML,
    "y ~ x + ns(x, df=3) + bs(w, df=4):kind | free(x) + group(λ=1)",
    "poisson(I(abs(y)^3)) ~ x + I(2 * x) + dummy(I(code > 1)) * dummy(I(code > 2))",
]


def sample():
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(150, 3)), columns=["x", "y", 'odd "name'])
    data["t"], data["w"] = 1.7e9 + random.uniform(0, 1e4, 150), random.uniform(0.5, 2, 150)
    data["site"] = random.choice(["007", "7", "Zürich"], 150)
    data["grade"] = pd.Series(random.choice(list("ABC"), 150)).mask(data.index % 11 == 0)
    data["code"], data["kind"] = random.integers(0, 4, 150), random.choice(["a", "b"], 150)
    return data.assign(y=data["y"] + data["x"], sick=random.logistic(data["x"]) > 0)


@pytest.fixture
def saved(tmp_path):
    formpen.fit(FORMULAS[0], sample()).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_loaded_model_is_the_same(formula, tmp_path):
    data = sample()
    fit = formpen.fit(formula, data, weights="w")
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    if fit.lam == 0 and fit.family == "gaussian":
        wanted = {"data": data, "interval": "prediction"}
        assert loaded.predict(**wanted).equals(fit.predict(**wanted))
    for kind in ("response", "link", "terms"):
        assert loaded.predict(data, type=kind).equals(fit.predict(data, type=kind))
    for name in ("coef", "theta", "components" if formula in BY_REML else "path"):
        assert getattr(loaded, name).equals(getattr(fit, name))
    assert loaded.table().equals(fit.table())
    assert loaded.design.matrix(data).equals(fit.design.matrix(data))
    assert str(loaded.summary(full=True)) == str(fit.summary(full=True))
    assert (loaded.formula, loaded.score(data)) == (fit.formula, fit.score(data))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_the_file_holds_no_row(saved):
    text, data = saved.read_text(encoding="utf-8"), sample()
    assert not [value for value in [*data["x"], *data["y"], *data["t"]] if repr(value) in text]


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.residuals,
        lambda fit: fit.held_out,
        lambda fit: fit.predict(),
        lambda fit: fit.at("1se"),
        lambda fit: fit.update(". ~ . + w"),
    ],
)
def test_what_needs_the_data_says_so(saved, use):
    with pytest.raises(formpen.FormpenError, match="needs the training data"):
        use(formpen.load(saved))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content.replace(b'"rows": 150', b'"rows": 151'), "damaged"),
        (lambda content: content.replace(b'"version": 3', b'"version": 99'), "newer release"),
        (lambda content: b'{"weights": [1, 2]}', "not a formpen model"),
        (lambda content: pickle.dumps([1]), "not a formpen model"),
        (lambda content: b"", "not a formpen model"),
        (lambda content: b"{" + b'"a": [' * 100_000, "damaged"),
    ],
)
def test_bad_files_are_named(saved, change, cause):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(formpen.FormpenError, match=cause):
        formpen.load(saved)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_laid_out_anew_still_opens(saved, encoding):
    before = str(formpen.load(saved))
    document = json.loads(saved.read_bytes())
    saved.write_text(json.dumps(document, indent=4, sort_keys=True), encoding, newline="\r\n")
    assert str(formpen.load(saved)) == before


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(28, "No space left"), formpen.FormpenError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_save_leaves_the_old_file(saved, monkeypatch, fault, raised):
    before, fit = saved.read_bytes(), formpen.fit("y ~ x", sample())

    def write_half(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise fault

    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(raised):
        fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("version", range(1, files.VERSION + 1))
def test_every_released_version_opens_whole(version):
    """The files were written by the release of that version, and are never written again."""
    folder = Path(__file__).parents[1] / "saved" / f"version-{version}"
    rows = pd.read_csv(folder / "rows.csv", dtype={"site": str})
    expected = json.loads((folder / "expected.json").read_bytes())
    assert expected
    for name, then in expected.items():
        fit = formpen.load(folder / f"{name}.json")
        np.testing.assert_allclose(fit.predict(rows), then["predictions"], rtol=1e-9)
        np.testing.assert_allclose(fit.coef, then["coef"], rtol=1e-9, atol=1e-14)
        if "edf" in then:
            np.testing.assert_allclose(fit.components["edf"], then["edf"], rtol=1e-9)
        else:
            assert fit.path.shape == tuple(then["path_shape"])
        assert (fit.lam, fit.relax) == (then["lam"], then.get("relax"))
        for key, value in then.get("stats", {}).items():
            assert fit.stats[key] == pytest.approx(value, rel=1e-9)
        if "variances" in then:
            np.testing.assert_allclose(np.diag(fit.vcov), then["variances"], rtol=1e-9)
        if "survival" in then:
            curves = fit.predict(rows, "survival", times=[0.8, 1.2])
            np.testing.assert_allclose(curves, then["survival"], rtol=1e-9)
        assert str(fit.equation())
        assert str(fit.summary(full=True))


@pytest.mark.parametrize("name", ["pi", "NA", "TRUE"])
def test_a_column_is_never_taken_for_the_constant_of_its_name(tmp_path, name):
    data, formula = sample(), f"y ~ ifelse(w > 1, x, {name})"
    formpen.fit(formula, data.assign(**{name: data["w"]})).save(tmp_path / "model.json")
    with pytest.raises(formpen.FormpenError, match=f"no column '{name}'"):
        formpen.load(tmp_path / "model.json").predict(data)
    with pytest.raises(formpen.DataError, match="constant in training"):
        formpen.fit(formula, data).predict(data.assign(**{name: 1.0}))
