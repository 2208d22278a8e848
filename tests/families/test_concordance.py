"""Concordance against a count of all pairs."""

import numpy as np
import pytest

from formpen.families.concordance import concordance
from formpen.families.follow_up import FollowUp


def by_pairs(follow_up, y, weights, eta):
    stop, strata = follow_up.stop, follow_up.strata
    outlives = (stop > stop[:, None]) | ((stop == stop[:, None]) & (y == 0))
    has_entered = True if follow_up.start is None else follow_up.start < stop[:, None]
    pairs = np.outer(weights * y, weights) * outlives * has_entered * (strata == strata[:, None])
    return (pairs * (1 + np.sign(eta[:, None] - eta)) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize("strata", [1, 4])
def test_it_equals_a_count_of_all_pairs(has_start, strata):
    random = np.random.default_rng(0)
    stop = random.integers(1, 15, 200).astype(float)
    start = stop - random.integers(1, 9, 200) if has_start else None
    codes = random.integers(strata, size=200)
    follow_up = FollowUp(stop=stop, start=start, strata=codes, labels=list("abcd"[:strata]))
    y, weights = random.integers(2, size=200).astype(float), random.uniform(0.1, 3, 200)
    etas = np.array([random.normal(size=200), random.integers(5, size=200), np.zeros(200), -stop])
    expected = [by_pairs(follow_up, y, weights, eta) for eta in etas]
    assert concordance(follow_up, y, weights, etas) == pytest.approx(expected, abs=1e-12)
    assert concordance(follow_up, y, weights, etas[2]) == pytest.approx(0.5)


@pytest.mark.parametrize("y", [[0.0, 0.0], [0.0, 1.0]])
def test_it_is_undefined_without_a_pair(y):
    follow_up = FollowUp(stop=np.array([1.0, 2]), start=None, strata=np.zeros(2, int), labels=[""])
    assert np.isnan(concordance(follow_up, np.array(y), np.ones(2), np.array([0.0, 1])))
