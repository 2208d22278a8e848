"""Real frames have classes of one row, and names that are alike by chance."""

import numpy as np
import pytest

import formpen


def test_a_class_of_one_row_stays_in_every_training_fold(data):
    data.loc[7, "arm"] = "lost"
    fit = formpen.fit("arm ~ x1 | lasso", data)
    assert np.isfinite(fit.cv["mean"]).all()
    assert fit.held_out.index[fit.held_out["lost"].isna()].tolist() == [7]
    assert fit.update(". ~ . + x2").converged


def test_genotypes_are_not_misspellings(data):
    data["locus"] = np.resize(["AA", "Aa", "aa"], len(data))
    expected = data.groupby("locus")["y"].transform("mean")
    np.testing.assert_allclose(formpen.fit("y ~ locus", data).predict(), expected)


def test_many_names_may_be_alike_by_chance_but_not_by_habit(data):
    data["town"] = [f"town {k % 60}" for k in range(len(data))]
    data.loc[0, "town"] = "Town 0"
    assert "town[Town 0]" in formpen.fit("y ~ town | ridge(λ=1)", data).coef
    data.loc[:20, "town"] = data["town"].str.upper()
    with pytest.raises(formpen.DataError, match="differ only in case"):
        formpen.fit("y ~ town | ridge(λ=1)", data)
