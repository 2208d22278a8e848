import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.fitting.term_tests import TermTests

TERMS = ["strong", "a", "b", "site"]


@pytest.mark.parametrize(
    "response",
    ["yes", "poisson(count)", "multinomial(grade)", "ordinal(grade)", "Surv(time, yes)"],
)
def test_anova_gives_the_fall_in_deviance_and_refits_no_weak_term(monkeypatch, response):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(600, 3)), columns=TERMS[:3])
    eta = 2 * data["strong"] + data["a"] / 4
    data = data.assign(
        site=random.choice(list("pqrs"), 600),
        b=data["b"] + data["a"] + 100,
        yes=(eta > random.logistic(size=600)) * 1,
        count=random.poisson(np.exp(eta / 2)),
        grade=pd.qcut(eta + random.logistic(size=600), 3),
        time=random.exponential(np.exp(-eta)),
    )
    fit = formpen.fit(f"{response} ~ {' + '.join(TERMS)}", data)
    falls = [fit.update(f". ~ . - {term}").deviance - fit.deviance for term in TERMS]
    refits, refit = [], TermTests._refitted_deviance
    monkeypatch.setattr(
        TermTests, "_refitted_deviance", lambda *given: refits.append(1) or refit(*given)
    )
    np.testing.assert_allclose(fit.anova()["statistic"], falls, atol=1e-7)
    assert len(refits) <= 1
