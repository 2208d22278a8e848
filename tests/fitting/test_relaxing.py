import numpy as np
import pandas as pd
import pytest

import formpen


def simulated(family: str = "gaussian", rows: int = 200) -> pd.DataFrame:
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(rows, 8)).round(3)).add_prefix("x")
    eta = data.x0 - 0.7 * data.x1 + 0.2 * data.x2
    data["y"] = {
        "gaussian": (eta + random.normal(size=rows)).round(3),
        "binomial": random.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": random.poisson(np.exp(eta / 2)),
    }[family]
    return data.assign(fold=np.arange(rows) % 5 + 1)


def like_glmnet(family: str) -> formpen.Fit:
    terms = " + ".join(f"raw(x{j})" for j in range(8))
    options = "λ=cv(folds=fold), relax=true, objective=mean, grid=8, min_ratio=0.02"
    return formpen.fit(f"{family}(y) ~ {terms} | lasso({options})", simulated(family))


# glmnet's cv.glmnet(x, y, family, foldid=fold, lambda=fit.cv.lam, relax=TRUE, standardize=FALSE,
# thresh=1e-14). For "min" and "1se": λ's place, 1 - gamma, and the first four coefficients. Then
# cvm at the third λ, from gamma = 1 to 0. Its refits stop at gamma = 1e-5.
GLMNET = {
    "gaussian": (
        (3, 1.0, [0.01334076, 0.85149897, -0.71815324, 0.22930739]),
        (1, 0.75, [0.01584402, 0.68184820, -0.59012577, 0]),
        [1.256341, 1.196697, 1.152851, 1.124804, 1.112556],
    ),
    "binomial": (
        (1, 0.75, [-0.17309261, 0.72797092, -0.66571361, 0]),
        (1, 0.25, [-0.15155136, 0.39342753, -0.40007111, 0]),
        [1.233551, 1.223871, 1.221531, 1.225739, 1.235749],
    ),
    "poisson": (
        (2, 1.0, [-0.15439817, 0.54935441, -0.39385719, 0]),
        (1, 0.5, [-0.05879971, 0.40453085, -0.25864881, 0]),
        [1.252039, 1.219040, 1.194744, 1.179147, 1.172362],
    ),
}


@pytest.mark.parametrize("family", GLMNET)
def test_it_chooses_what_glmnet_does(family):
    fit, (best, simple, errors) = like_glmnet(family), GLMNET[family]
    for own, (place, share, coef) in ((fit, best), (fit.at("1se"), simple)):
        assert (own.lam, own.relax) == (fit.cv["lam"][place], share)
        assert own.coef.to_numpy()[:4] == pytest.approx(coef, abs=3e-6)
    assert fit.cv.filter(like="relax=").iloc[2].to_numpy() == pytest.approx(errors, rel=2e-4)
