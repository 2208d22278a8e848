"""A prediction depends on its own row alone, and on no memory that was never written."""

import numpy as np
import pytest

import formpen


@pytest.mark.parametrize(
    "right",
    [". | lasso", "horsepower * origin | ridge(λ=1)", "s(horsepower) + weight | group", ". | auto"],
)
def test_complete_rows_after_training_with_gaps(right, monkeypatch):
    empty = np.empty

    def poisoned(*arguments, **keywords):
        array = empty(*arguments, **keywords)
        array[...] = np.nan if array.dtype.kind == "f" else array
        return array

    data = formpen.datasets.cars()
    expected = formpen.fit(f"mpg ~ {right}", data).predict()
    monkeypatch.setattr(np, "empty", poisoned)
    fit = formpen.fit(f"mpg ~ {right}", data)
    np.testing.assert_allclose(fit.predict(data[:3]), expected[:3], equal_nan=False)
    np.testing.assert_allclose(fit.predict(data[:3], "terms").sum(axis=1), expected[:3])
