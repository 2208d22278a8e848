"""Reading a survival response, and fitting Cox's model to it."""

import numpy as np
import pytest
from survival_data import patients

import formpen

TERMS = ["x", "z", "grade[b]", "grade[c]"]
# coef(coxph(<the formula>, patients, weights = <the weights>, ties = <the ties>)) in R.
COXPH = [
    ("time", "", None, "efron", [1.317729710, 0.084744911, 0.802538185, 1.150025271]),
    ("time", "", None, "breslow", [1.169324397, 0.074866354, 0.689278983, 1.011847051]),
    ("time", "+ offset(o)", "w", "efron", [1.280879240, 0.075302834, 0.909450960, 1.211415711]),
    ("time", "+ offset(o)", "w", "breslow", [1.135593218, 0.066451611, 0.791897114, 1.073094070]),
    ("time", "+ strata(site)", None, "efron", [1.335144722, 0.112316062, 0.7712712, 1.207148882]),
    (
        "start, time",
        "+ strata(site) + offset(o)",
        "w",
        "efron",
        [1.159216266, 0.061244276, 0.676757354, 1.152610727],
    ),
    (
        "start, time",
        "+ strata(site) + offset(o)",
        "w",
        "breslow",
        [1.034645336, 0.040234485, 0.593535347, 1.011562197],
    ),
]


@pytest.mark.parametrize(("times", "more", "weights", "ties", "expected"), COXPH)
def test_it_equals_coxph_in_any_row_order(times, more, weights, ties, expected):
    formula = f"Surv({times}, status, ties={ties}) ~ x + z + grade {more}"
    for data in (patients(), patients().sample(frac=1, random_state=0)):
        fit = formpen.fit(formula, data, weights=weights, se="model")
        assert fit.converged
        np.testing.assert_allclose(fit.coef[TERMS], expected, atol=1e-7)
