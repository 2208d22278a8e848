"""Bases held at their distinct values give the sums and the fits of bases held row by row."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.coding import layout
from formpen.matrices.raw_rows import RawRows, Table
from formpen.matrices.tabulated_rows import TabulatedRows
from formpen.solver.cross_products import add_cross_products

ROWS = 12_000


def plain_rows(rng, numeric):
    dense = np.vstack([np.ones(ROWS), rng.normal(size=(numeric - 1, ROWS))])
    codes = np.array([rng.integers(levels, size=ROWS) for levels in (3, 40)], np.int32)
    strips = np.array([[0, 0, numeric], [0, 2, numeric + 3], [1, 0, numeric + 6]])
    return RawRows(dense, codes, strips, numeric + 46)


def test_products_are_those_of_the_matrix_written_out():
    rng = np.random.default_rng(0)
    plain = plain_rows(rng, numeric=3)
    tables = [
        Table(slice(start, start + 4), rng.integers(count, size=ROWS), rng.normal(size=(4, count)))
        for start, count in ((1, 7), (6, 1500))
    ]
    matrix = without = plain.as_sparse().toarray()
    for columns, codes, values in tables:
        matrix = np.insert(matrix, [columns.start] * 4, values.T[codes], axis=1)
    z = TabulatedRows(plain, tables)
    coefficients, weights = rng.normal(size=(2, z.width)), rng.random((2, ROWS))
    np.testing.assert_allclose(z.times(coefficients), coefficients @ matrix.T, atol=1e-10)
    assert z.from_compact(weights @ z.compact.as_sparse()) == pytest.approx(weights @ matrix)
    assert (z.as_sparse().toarray() == matrix).all()
    assert (z.sliced(slice(5, 50)).as_sparse().toarray() == matrix[5:50]).all()
    for rows, x in ((z, matrix), (plain, without)):
        grams = np.zeros((2, rows.width, rows.width))
        for chunk in (slice(0, 100), slice(100, ROWS)):
            add_cross_products(rows, chunk, weights[:, chunk].copy(), grams)
        np.testing.assert_allclose(grams, [(x.T * w) @ x for w in weights], atol=1e-8)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "hour": rng.integers(24, size=ROWS) / 1,
            "day": rng.integers(365, size=ROWS) + 1e4,
            "x": rng.normal(size=ROWS),
            "g": pd.Categorical(rng.integers(5, size=ROWS)),
            "site": pd.Categorical(rng.integers(1500, size=ROWS)),
            "w": rng.random(ROWS) + 0.5,
        }
    )
    signal = np.sin(frame["hour"] / 4) + np.cos(frame["day"] / 50) + frame["x"] ** 2 / 4
    frame["y"] = signal + frame["g"].cat.codes / 4 + rng.normal(size=ROWS)
    frame["yes"], frame["grade"] = frame["y"] > 1, pd.cut(frame["y"], [-99, 0, 1, 99])
    return frame.assign(gappy=frame["hour"].mask(rng.random(ROWS) < 0.1))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(hour) + x + s(day) + (x||g)", {"weights": "w"}),
        ("yes ~ s(hour, cyclic=[0, 24]) + s(x, by=g, k=5) + s(day)", {}),
        ("y ~ s(day) + s(hour) + (1|site)", {}),
        ("y ~ s(gappy) + s(day) + te(x, w) | auto(pairs=0)", {}),
        ("y ~ bs(day, df=9) + ns(hour, df=8) + x:g", {}),
        ("y ~ s(hour) + s(day) + g | group", {}),
        ("multinomial(grade) ~ bs(day, df=9) + g | ridge(λ=1)", {}),
    ],
)
def test_fits_are_those_without_tables(data, monkeypatch, formula, options):
    built = []
    monkeypatch.setattr(layout, "TabulatedRows", lambda *a: built.append(a) or TabulatedRows(*a))
    fit = formpen.fit(formula, data, **options)
    assert built
    monkeypatch.setattr(layout, "LEAST_ROWS", np.inf)
    plain = formpen.fit(formula, data, **options)
    np.testing.assert_allclose(fit.predict(), plain.predict(), atol=1e-5)
    np.testing.assert_allclose(fit.predict(data), plain.predict(), atol=1e-5)
