"""The table of what is timed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from benchmarks import datasets
from benchmarks.terms import Dummy, Numeric, Steps, Term, numerics, terms_by_type


@dataclass(frozen=True)
class Row:
    """One penalty on a workload, and one line of the results."""

    penalty: str
    target: float  # the least that the fastest peer's time over ours should be
    # The peers that have been the fastest, parted by spaces. They run first: the sooner the fastest
    # finishes, the sooner the rest stop.
    favourites: str
    terms: tuple[Term, ...] = ()  # in place of the workload's
    min_ratio: float | None = None  # in place of the workload's


@dataclass(frozen=True)
class Workload:
    load: Callable[[], pd.DataFrame]
    family: str
    terms: tuple[Term, ...]  # if empty, every column of the frame
    rows: tuple[Row, ...]
    # A peer's fastest form: "dense" (the default) or "sparse", and for glmnet also "serial".
    forms: Mapping[str, str] = field(default_factory=dict)
    exposure: str | None = None  # a column whose logarithm is the offset
    min_ratio: float = 1e-3
    dot: bool = False  # write `.` for the terms, as a user with this many columns would

    def terms_of(self, row: Row) -> tuple[Term, ...]:
        return row.terms or self.terms or terms_by_type(self.load())

    def min_ratio_of(self, row: Row) -> float:
        return row.min_ratio or self.min_ratio

    def is_standardized(self) -> bool:
        return all(isinstance(term, Numeric) for term in self.terms_of(self.rows[0]))


_ALL_SPARSE = dict.fromkeys(["glmnet", "adelie", "scikit-learn", "skglm", "glum"], "sparse")


def _real(family: str, rows: tuple[Row, ...], *source: Any, **rest: Any) -> Workload:
    return Workload(partial(datasets.as_it_comes, *source), family, (), rows, **rest)


_LASSO, _GROUP = Row("lasso", 3, "glmnet"), Row("group", 3, "adelie")
_MCP = Row("mcp", 3, "skglm grpreg")
_RELAXED = Row("relaxed", 3, "glmnet")  # the lasso, with relax=true
_SERIAL = {"glmnet": "dense serial"}
_FLIGHTS = Workload(
    datasets.flight_delays,
    "gaussian",
    (
        *numerics("distance", "day"),
        *map(Dummy, ["carrier", "origin", "dest"]),
        *map(Steps, ["month", "hour"]),
    ),
    (Row("lasso", 50, "scikit-learn"), Row("group", 50, "adelie")),
    forms=_ALL_SPARSE | {"scikit-learn": "dense"},  # which lets it use the Gram matrix
)
_WIDE_NAMES = datasets.predictor_names(10_000)
_WIDE = Workload(
    partial(datasets.simulated, 300, 10_000, binary=False),
    "gaussian",
    numerics(*_WIDE_NAMES),
    (
        Row("lasso", 3, "glmnet"),
        Row("enet", 3, "glmnet"),
        Row("group", 3, "adelie", terms=numerics(*_WIDE_NAMES, block_size=5)),
        _MCP,
        _RELAXED,
    ),
    min_ratio=1e-2,
    dot=True,
)
_TALL_NAMES = datasets.predictor_names(100)
_TALL = Workload(
    partial(datasets.simulated, 10_000, 100, binary=False),
    "gaussian",
    numerics(*_TALL_NAMES),
    (_MCP, _RELAXED),
    dot=True,
)


def _in_fives(workload: Workload, names: Sequence[str]) -> Workload:
    return replace(workload, rows=(replace(_MCP, terms=numerics(*names, block_size=5)),))


_PATIENT = numerics("xage", "female", "child", "linc", "educdec", "disea", "physlm", "mhi")
_COSTS = Workload(
    datasets.medical_costs,
    "tweedie",
    (*_PATIENT, *map(Dummy, ["plan", "site", "year", "num"])),
    (Row("lasso", 5, "glum"),),
)

WORKLOADS = {
    "wisconsin": Workload(
        datasets.wisconsin,
        "binomial",
        tuple(Steps(f"V{j}", tuple(range(1, 11))) for j in range(1, 10)),
        (Row("lasso", 3, "adelie glmnet"), Row("group", 4, "adelie")),
        forms={"glmnet": "dense serial"},  # forking costs more than it saves
    ),
    "diamonds": Workload(
        datasets.diamonds,
        "gaussian",
        (
            *numerics("carat", "depth", "table", "x", "y", "z"),
            Steps("cut", ("Fair", "Good", "Very Good", "Premium", "Ideal")),
            Steps("color", tuple("DEFGHIJ")),
            Steps("clarity", ("I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF")),
        ),
        (Row("lasso", 10, "scikit-learn"), Row("group", 20, "adelie")),
    ),
    "flights": _FLIGHTS,
    "flights-logistic": replace(
        _FLIGHTS,
        load=datasets.late_flights,
        family="binomial",
        rows=(Row("lasso", 60, "glmnet"), Row("group", 20, "adelie")),
        forms=_ALL_SPARSE,
    ),
    "flights-poisson": replace(
        _FLIGHTS,
        load=datasets.quarter_hours_late,
        family="poisson",
        exposure="air_time",
        rows=(Row("lasso", 40, "glmnet"), Row("group", 20, "adelie")),
    ),
    "dense-logistic": Workload(
        partial(datasets.simulated, 50_000, 200, binary=True),
        "binomial",
        numerics(*datasets.predictor_names(200)),
        (Row("lasso", 5, "glmnet"),),
        dot=True,
    ),
    "tall": _TALL,
    "tall-logistic": replace(
        _TALL, load=partial(datasets.simulated, 10_000, 100, binary=True), family="binomial"
    ),
    "tall-grouped": _in_fives(_TALL, _TALL_NAMES),
    "wide-grouped": _in_fives(_WIDE, _WIDE_NAMES),
    "wide": _WIDE,
    "wide-correlated": replace(
        _WIDE,
        load=partial(datasets.simulated, 300, 10_000, binary=False, correlation=0.95),
        rows=(Row("lasso", 3, "glmnet"),),
    ),
    "wide-logistic": replace(
        _WIDE, load=partial(datasets.simulated, 300, 10_000, binary=True), family="binomial"
    ),
    "flchain": Workload(
        datasets.light_chains,
        "cox",
        (
            *numerics("age", "kappa", "lam", "creatinine", "mgus"),
            Dummy("sex"),
            *map(Steps, ["year", "decile"]),
        ),
        (Row("lasso", 5, "glmnet adelie"), Row("group", 5, "adelie")),
    ),
    "tall-cox": replace(
        _TALL,
        load=partial(datasets.simulated_lives, 10_000, 100),
        family="cox",
        rows=(Row("lasso", 5, "glmnet adelie"),),
    ),
    "wide-cox": replace(
        _WIDE,
        load=partial(datasets.simulated_lives, 300, 10_000),
        family="cox",
        rows=(Row("lasso", 3, "glmnet adelie"),),
    ),
    "insteval": Workload(
        datasets.lecture_ratings,
        "gaussian",
        (*map(Dummy, ["s", "d", "dept"]), *map(Steps, ["studage", "lectage"])),
        (
            Row("lasso", 3, "glmnet adelie"),
            Row("group", 10, "adelie"),
            # Ridge's grid starts at almost full shrinkage, far above any useful λ.
            Row("ridge", 3, "adelie", min_ratio=1e-6),
        ),
        forms=_ALL_SPARSE,
    ),
    "diamonds-multinomial": Workload(
        datasets.diamond_cuts,
        "multinomial",
        (*numerics("carat", "depth", "table", "price"), *map(Dummy, ["color", "clarity"])),
        (Row("lasso", 3, "glmnet"), Row("group", 3, "adelie")),
    ),
    "randhie-gamma": replace(_COSTS, load=datasets.positive_medical_costs, family="gamma"),
    "randhie-tweedie": _COSTS,
    "randhie-negbin": replace(_COSTS, load=datasets.doctor_visits, family="negbin"),
    "randhie-logistic": Workload(
        datasets.first_year_claims,
        "binomial",
        (*_PATIENT, *map(Dummy, ["coins", "site"])),  # the 18 plans take smurf too long
        (Row("fused", 10, "smurf"),),
    ),
    # Real data as they come.
    "nmes": _real("poisson", (_LASSO, _GROUP), "AER", "NMES1988", "visits"),
    "gapminder": _real(
        "multinomial", (_LASSO, _GROUP), "gapminder", "gapminder", "continent", forms=_ALL_SPARSE
    ),
    "hitters": _real("gaussian", (_LASSO, _RELAXED), "ISLR", "Hitters", "Salary", forms=_SERIAL),
    "ames": _real("gaussian", (_LASSO, _GROUP), "modeldata", "ames", "Sale_Price"),
    "caravan": _real("binomial", (Row("lasso", 3, "glum"),), "ISLR", "Caravan", "Purchase", "Yes"),
    "nci60": _real(
        "gaussian", (_LASSO,), "ISLR", "NCI60", "data.1", None, ("labs",), min_ratio=1e-2, dot=True
    ),
    "fertility": _real("binomial", (_LASSO,), "AER", "Fertility", "morekids", "yes"),
}
