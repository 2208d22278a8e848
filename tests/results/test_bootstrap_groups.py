"""A bootstrap resamples a random effect's groups, however they are written."""

import numpy as np
import pandas as pd
import pytest

import formpen


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    group = np.arange(120) % 12
    return pd.DataFrame(
        {
            "y": rng.normal(size=12)[group] + rng.normal(size=120) / 4,
            "g": group + 1,
            "a": group // 4,
            "b": group % 4,
            "date": pd.to_datetime({"year": 2024, "month": group + 1, "day": 1}),
        }
    )


@pytest.mark.parametrize("groups", ["month(date)", "a:b"])
def test_computed_groups_are_resampled_like_a_column_of_them(data, groups):
    computed, plain = (
        formpen.fit(f"y ~ (1|{g})", data).bootstrap(8).draws["Intercept"] for g in (groups, "g")
    )
    np.testing.assert_allclose(computed, plain, atol=1e-6)


def test_rows_with_no_group_are_resampled_one_by_one(data):
    # As one cluster, they would be left out of a third of the resamples.
    alone = np.arange(120) >= 80
    gapped = data.assign(g=data["g"].mask(alone), alone=alone, y=data["y"] + 10 * alone)
    spread = formpen.fit("y ~ alone + (1|g)", gapped, missing="keep").bootstrap(20)
    assert "clusters of g" in str(spread)
    assert spread.draws.filter(like="alone").iloc[:, -1].between(8, 12).all()
