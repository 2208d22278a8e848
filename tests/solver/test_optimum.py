"""Every family and penalty reaches the optimum that cvxpy finds, with exact zeros."""

import numpy as np
import pytest
from oracle import Group, Problem, assert_optimal
from samples import RESPONSES, response, wide_clinic

import formpen

PENALTIES = ["ridge", "lasso", "enet", "group", "coop"]
TERMS = "std(x1) + std(x3) + bdiff(stage) + dummy(site, ref=none) + dummy(arm, ref=first)"
STAGE_SIZE = (8**2 - 1) / (6 * 8)

every_family = pytest.mark.parametrize("family", RESPONSES)
every_penalty = pytest.mark.parametrize("penalty", PENALTIES)


def groups_of_terms(penalty, **options):
    shapes = [(1, 1), (1, 1), (7, STAGE_SIZE), (4, 1), (2, 1)]
    return [Group(width, penalty, size, **options) for width, size in shapes]


def check(right_side, groups, family, data, lam, *, weighted=False, offset=False, objective="sum"):
    formula = f"{response(family)} ~ {'offset(log(exposure)) + ' if offset else ''}{right_side}"
    fit = formpen.fit(formula, data, weights="w" if weighted else None, params={"lam": lam})
    problem = Problem(
        fit.design.matrix(data),
        data[RESPONSES[family]],
        family,
        groups,
        weights=data["w"] if weighted else None,
        offset=np.log(data["exposure"]) if offset else None,
        objective=objective,
    )
    assert_optimal(fit, problem, lam)
    assert fit.lam == lam


def moderate_lambda(family):
    """Strong enough to zero some of the clinic's columns, and to leave others."""
    return {"gaussian": 40.0, "binomial": 4.0, "poisson": 10.0}[family]


@every_family
@every_penalty
@pytest.mark.parametrize("strength", [1, 0.03])
def test_plain(data, family, penalty, strength):
    lam = strength * moderate_lambda(family)
    check(f"{TERMS} | {penalty}(λ=$lam)", groups_of_terms(penalty), family, data, lam)


@every_family
@every_penalty
def test_weights_and_offset(data, family, penalty):
    right_side, groups = f"{TERMS} | {penalty}(λ=$lam)", groups_of_terms(penalty)
    check(right_side, groups, family, data, moderate_lambda(family), weighted=True, offset=True)


@every_family
@every_penalty
def test_mean_objective(data, family, penalty):
    right_side, groups = f"{TERMS} | {penalty}(λ=$lam, objective=mean)", groups_of_terms(penalty)
    check(right_side, groups, family, data, 0.04, weighted=True, objective="mean")


@every_family
@every_penalty
def test_no_intercept(data, family, penalty):
    right_side, groups = f"0 + {TERMS} | {penalty}(λ=$lam)", groups_of_terms(penalty)
    check(right_side, groups, family, data, moderate_lambda(family))


@every_family
@every_penalty
def test_more_columns_than_rows(family, penalty):
    right_side = f'{TERMS} + cols("gene_*") | {penalty}(λ=$lam)'
    groups = groups_of_terms(penalty) + [Group(1, penalty)] * 40
    check(right_side, groups, family, wide_clinic(), 0.1 * moderate_lambda(family))


@every_family
@pytest.mark.parametrize("alpha", [0.1, 1])
def test_enet_mix(data, family, alpha):
    right_side, groups = f"{TERMS} | enet(λ=$lam, α={alpha})", groups_of_terms("enet", alpha=alpha)
    check(right_side, groups, family, data, moderate_lambda(family), weighted=True)


MIXED = {
    "one of each": (
        "smoker + x1 + x3 + bdiff(stage) + site + arm + x2 | free(smoker) + ridge(x1)"
        " + coop(stage) + group(site, weight=2) + enet(arm, α=0.3) + lasso(λ=$lam)",
        [
            Group(1, "free"),
            Group(1, "ridge"),
            Group(1, "lasso"),
            Group(7, "coop", STAGE_SIZE),
            Group(4, "group", weight=2),
            Group(3, "enet", alpha=0.3),
            Group(1, "lasso"),
        ],
    ),
    "λ in a penalty that names terms": (
        "x1 + x2 + site | lasso(x1 + x2, λ=$lam, weight=0.5) + ridge",
        [Group(1, "lasso", weight=0.5), Group(1, "lasso", weight=0.5), Group(4, "ridge")],
    ),
    "a free factor has a reference": (
        "site + x1 + grade | free(site) + coop(λ=$lam)",
        [Group(3, "free"), Group(1, "coop"), Group(3, "coop")],
    ),
    "a variable names its main effect only": (
        "std(x1) * bdiff(grade) | free(x1) + ridge(grade) + group(λ=$lam)",
        [Group(1, "free"), Group(3, "ridge"), Group(3, "group")],
    ),
    "an interaction by name": (
        "std(x1) * bdiff(grade) | lasso(x1:grade) + ridge(λ=$lam)",
        [Group(1, "ridge"), Group(3, "ridge"), Group(3, "lasso")],
    ),
    "blocks": (
        "block(x1, x2) + block(x3, dose, exposure) | coop(λ=$lam)",
        [Group(2, "coop", 2), Group(3, "coop", 3)],
    ),
    "sizes by columns": (
        "x1 + bdiff(stage) + site | group(λ=$lam, size=columns)",
        [Group(1, "group"), Group(7, "group", 7), Group(4, "group", 4)],
    ),
    "columns far from zero mean and unit variance": (
        "raw(x1) + center(x3) + raw(dose) + helmert(site) | lasso(λ=$lam)",
        [Group(1, "lasso"), Group(1, "lasso"), Group(1, "lasso"), Group(3, "lasso")],
    ),
    "two factors crossed": (
        "dummy(site, ref=none) * dummy(arm, ref=none) | group(λ=$lam)",
        [Group(4, "group"), Group(3, "group"), Group(12, "group")],
    ),
}


@every_family
@pytest.mark.parametrize("case", MIXED)
def test_penalties_per_term(data, family, case):
    right_side, groups = MIXED[case]
    check(right_side, groups, family, data, moderate_lambda(family), weighted=True, offset=True)


@pytest.mark.parametrize("penalty", ["lasso", "group", "coop"])
@pytest.mark.parametrize("choice", ["min", "1se", 2.345])
def test_fits_taken_from_a_path_are_exact(data, penalty, choice):
    fit = formpen.fit(f"sick ~ {TERMS} | {penalty}(λ=cv(folds=fold), grid=10)", data)
    lam = {"min": fit.lam_min, "1se": fit.lam_1se}.get(choice, choice)
    problem = Problem(fit.design.matrix(data), data["sick"], "binomial", groups_of_terms(penalty))
    assert_optimal(fit.at(choice), problem, lam)
    assert_optimal(fit, problem, fit.lam_min)


@every_family
@pytest.mark.parametrize("penalty", ["lasso", "enet", "group", "coop"])
def test_grid_starts_where_the_first_term_enters(data, family, penalty):
    formula = (
        f"{response(family)} ~ x2 + {TERMS} + offset(log(exposure))"
        f" | free(x2) + {penalty}(λ=cv(folds=fold), grid=4, min_ratio=0.1, weight=2)"
    )
    fit = formpen.fit(formula, data, weights="w")
    problem = Problem(
        fit.design.matrix(data),
        data[RESPONSES[family]],
        family,
        [Group(1, "free"), *groups_of_terms(penalty, weight=2)],
        weights=data["w"],
        offset=np.log(data["exposure"]),
    )
    largest = fit.cv["lam"].max()
    assert largest == pytest.approx(problem.largest_lambda(), rel=1e-4)
    assert (fit.at(largest).theta.iloc[2:] == 0).all()
    assert (fit.at(0.99 * largest).theta.iloc[2:] != 0).any()


@pytest.mark.parametrize(
    ("term", "options", "size"),
    [
        ("x1", "", 1),
        ("smoker", "", 1),
        ("dummy(site, ref=none)", "", 1),
        ("dummy(site, ref=first)", "", 1),
        ("dummy(site, ref=none, scale=true)", "", 4),
        ("bdiff(grade)", "", 1),
        ("bdiff(stage)", "", STAGE_SIZE),
        ("fdiff(stage)", "", STAGE_SIZE),
        ("score(stage)", "", 1),
        ("sum(site)", "", 3 * 2 / 4),
        ("helmert(site)", "", (2 + 6 + 12) / 4),
        ("block(x1, x2, x3)", "", 3),
        ("block(x1, bdiff(stage))", "", 1 + STAGE_SIZE),
        ("block(x1, site)", "", 2),
        ("std(x1):bdiff(stage)", "", STAGE_SIZE),
        ("sum(site):bdiff(stage)", "", 1.5 * STAGE_SIZE),
        ("dummy(site, ref=none)", ", size=columns", 4),
        ("bdiff(stage)", ", size=columns", 7),
    ],
)
def test_group_size(data, term, options, size):
    formula = f"y ~ {term} | group(λ=cv(folds=fold), grid=2, min_ratio=0.5{options})"
    fit = formpen.fit(formula, data)
    columns = fit.design.matrix(data).drop(columns="Intercept").to_numpy(float)
    pull = 2 * columns.T @ (data["y"] - data["y"].mean())
    assert (np.linalg.norm(pull) / fit.cv["lam"].max()) ** 2 == pytest.approx(size, rel=1e-4)
