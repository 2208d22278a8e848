"""Random models, with data that are hard for them."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "tweedie", "multinomial", "ordinal"]
PENALTIES = ["ridge", "lasso", "enet", "group", "coop", "sgl", "fused"]


@dataclass(frozen=True)
class Side:
    """A variable with its coding; `size` is its share of a group's size, as documented."""

    name: str
    coding: str
    options: str = ""
    levels: int = 0
    size: float = 1

    def written(self, label: str = "L") -> str:
        listed = f", levels=[{', '.join(f'{label}{k}' for k in range(self.levels))}]"
        options = self.options.replace("=L", f"={label}")
        return f"{self.coding}({self.name}{options}{listed * bool(self.levels)})"


@dataclass
class Term:
    sides: tuple[Side, ...]
    penalty: str = "free"
    weight: float = 1
    block: bool = False
    # The range of a coefficient in original units, or of each step.
    range: tuple[float, float] = (-math.inf, math.inf)

    @property
    def label(self) -> str:
        return ":".join(side.name for side in self.sides)


@dataclass
class Case:
    data: pd.DataFrame
    family: str
    link: str
    terms: list[Term]
    intercept: bool
    has_offset: bool
    objective: str
    alpha: float
    arguments: dict[str, str] = field(default_factory=dict)
    gamma: float = 3.0
    # The negative binomial's θ, if it is given.
    shape: float | None = None
    ties: str = "efron"
    # Written beside `terms` and their penalties; or, after the ~, in place of them all.
    more_terms: list[str] = field(default_factory=list)
    more_penalties: list[str] = field(default_factory=list)
    whole: str = ""

    def formula(self, lam: float | str, label: str = "L") -> str:
        written = {id(t): ":".join(side.written(label) for side in t.sides) for t in self.terms}
        right = [
            "1" if self.intercept else "0",
            *(written[id(t)] for t in self.terms if not t.block),
            *self.more_terms,
        ]
        if blocked := [written[id(t)] for t in self.terms if t.block]:
            right.append(f"block({', '.join(blocked)})")
        calls, shared = [], f", λ={lam}, objective={self.objective}"
        for name, weight in dict.fromkeys((t.penalty, t.weight) for t in self.terms):
            labels = ", ".join(
                t.label for t in self.terms if (t.penalty, t.weight) == (name, weight)
            )
            mix = f", α={self.alpha}" * (name in ("enet", "sgl"))
            mix += f", γ={self.gamma}" * (name in ("mcp", "scad"))
            calls.append(f"{name}({labels}, weight={weight}{mix}{shared})")
            shared = ""
        calls += [*self.more_penalties, *filter(None, map(_constraint, self.terms))]
        link = f", link={self.link}" * (self.family == "binomial")
        link += f", theta={self.shape}" * bool(self.shape)
        offset = " + offset(shift)" * self.has_offset
        left, strata = f"{self.family}(y{link})", ""
        if self.family == "cox":
            left = f"Surv({'start, ' * ('start' in self.data)}stop, y, ties={self.ties})"
            strata = "strata(stratum) + " * ("stratum" in self.data)
        own = f"{' + '.join(right)}{offset} | {' + '.join(calls)}"
        return f"{left} ~ {strata}{self.whole or own}"


def _constraint(term: Term) -> str:
    if term.range in ((0, math.inf), (-math.inf, 0)):
        return f"{'decreasing' if term.range[0] else 'increasing'}({term.label})"
    return f"bounds({term.label}, lower={term.range[0]}, upper={term.range[1]})" * (
        term.range[1] < math.inf
    )


def random_case(seed: int) -> Case:
    random = np.random.default_rng(seed)
    is_wide = random.random() < 0.1
    rows = int(random.integers(20, 60) if is_wide else 10 ** random.uniform(1.5, 3.3))
    family = str(random.choice(FAMILIES, p=[0.3, 0.25, 0.11, 0.07, 0.07, 0.1, 0.1]))
    intercept = family == "ordinal" or random.random() < 0.88
    columns: dict[str, np.ndarray] = {}
    sides, signal, last = [], np.zeros(rows), random.normal(size=rows)
    for j in range(random.integers(80, 200) if is_wide else random.integers(0, 5)):
        last = _standard_values(random, last)
        side, columns[f"x{j}"] = _number(random, f"x{j}", last, intercept, is_wide)
        sides.append(side)
        signal += np.tanh(last) * random.normal() * (j < 4)
    for j in range(random.integers(not sides, 4)):
        side, codes = _factor(random, f"f{j}", rows)
        sides.append(side)
        columns[side.name] = np.char.add("L", codes.astype(str))
        signal += random.normal(0, 0.7, side.levels)[codes]
    terms = [Term((side,)) for side in sides]
    pairs = list(itertools.combinations(sides[-4:], 2))
    terms += [Term(pairs[k]) for k in random.permutation(len(pairs))[: random.choice([0, 0, 1, 2])]]
    if len(sides) >= 3 and random.random() < 0.05:
        terms.append(Term(tuple(sides[-3:])))
    _choose_penalties(random, terms, family, intercept, may_be_free=not is_wide and rows > 100)
    # A strong signal brings classes close to separation.
    signal *= random.choice(
        [0.3, 1, 1, 6 if family in ("binomial", "multinomial", "ordinal") else 2]
    )
    data = pd.DataFrame(
        columns | {"shift": random.normal(0, 0.5, rows), "y": _response(random, family, signal)}
    )
    data["shift"] *= data["y"].std() if family == "gaussian" else 1
    data["w"], data["n"] = np.exp(random.normal(0, 1, rows)), random.integers(1, 4, rows)
    arguments = [{}, {}, {"weights": "w"}, {"counts": "n"}][random.integers(4)]
    link = str(random.choice(["logit", "logit", "probit", "cloglog"]))
    has_offset = family != "multinomial" and random.random() < 0.3
    objective, mix = str(random.choice(["sum", "mean"])), round(random.uniform(0.05, 0.95), 2)
    return Case(data, family, link, terms, intercept, has_offset, objective, mix, arguments)


def add_gaps(case: Case, seed: int) -> None:
    random = np.random.default_rng([seed, 2])
    for side in dict.fromkeys(side for term in case.terms for side in term.sides):
        # With one more level, a scaled dummy would not have the size that its side states.
        if random.random() < 0.7 and "scale" not in side.options:
            gaps = random.random(len(case.data)) < random.choice([0.01, 0.1, 0.5])
            # A factor's first two rows are those that make sure of two levels.
            case.data[side.name] = case.data[side.name].mask(gaps & (case.data.index > 1))


def make_concave(case: Case, seed: int) -> None:
    """Puts `mcp` or `scad` in the place of the first penalty, and perhaps of others."""
    random = np.random.default_rng([seed, 3])
    names = list(dict.fromkeys(term.penalty for term in case.terms))
    new = {
        name: str(random.choice(["mcp", "scad", name][: 2 + bool(k)]))
        for k, name in enumerate(names)
    }
    for term in case.terms:
        term.penalty = new[term.penalty]
    case.gamma = float(random.choice([2.1, 3, 3.7, 10]))


def make_survival(case: Case, seed: int) -> None:
    """Times that shorten as the response rises, perhaps with ties, late entry and strata."""
    random, data = np.random.default_rng([seed, 4]), case.data
    rows, risk = len(data), data["y"].rank(pct=True) * random.choice([1, 3, 10])
    life = random.exponential(np.exp(risk.mean() - risk))
    seen = random.exponential(random.choice([0.3, 1, 100]), rows)
    seen[-4:] = np.inf
    ranks = np.minimum(life, seen).argsort().argsort()
    data["y"], data["stop"] = 1 * (life <= seen), 1 + ranks // random.choice([1, 1, 3, rows // 4])
    data["shift"] = random.normal(0, 0.5, rows)
    if random.random() < 0.3:
        data["start"] = np.floor(data["stop"] * random.uniform(-1, 1, rows).clip(0))
    if random.random() < 0.3:
        data["stratum"] = random.integers(random.choice([2, 5, rows // 5]), size=rows)
    case.family, case.intercept = "cox", True
    case.ties = str(random.choice(["efron", "efron", "breslow"]))


def make_negbin(case: Case, seed: int) -> None:
    """Counts that follow the order of the response, from Poisson to wildly overdispersed."""
    random = np.random.default_rng([seed, 4])
    ranks = case.data["y"].rank(pct=True).to_numpy()
    mean = np.exp(3 * ranks + random.choice([-3, -1, -1, 5]))
    shape = random.choice([0.2, 1, 5, 1e6])
    counts = random.poisson(mean * random.gamma(shape, 1 / shape, len(mean)))
    case.data["y"] = np.append(counts[:-4], [1, 2, 1, 3])
    case.data["shift"] = random.normal(0, 0.5, len(mean))
    case.family, case.shape = "negbin", [None, None, None, 0.5, 300.0][random.integers(5)]


def _standard_values(random: np.random.Generator, previous: np.ndarray) -> np.ndarray:
    rows = len(previous)
    kinds = [
        random.normal(size=rows),
        random.normal(size=rows),
        random.standard_t(1.5, rows),
        np.exp(random.normal(0, 1.5, rows)),
        previous + random.normal(0, 10 ** random.uniform(-3, -1), rows),
        previous,
    ]
    return kinds[random.integers(len(kinds))]


def _number(
    random: np.random.Generator, name: str, values: np.ndarray, intercept: bool, is_wide: bool
) -> tuple[Side, np.ndarray]:
    codings = [("std", "", 1)] * 5 + [("std", ", ddof=0", 1), ("center", "", 1), ("raw", "", 1)]
    codings += [("poly", ", 2", 2), ("bs", ", df=4", 4), ("ns", ", df=3", 3)] * (not is_wide)
    coding, options, size = codings[random.integers(len(codings))]
    if intercept and random.random() < 0.12:
        values = 1.7e9 + values * 10 ** random.uniform(2, 7)
    elif random.random() < 0.4:
        values = values * 10 ** random.uniform(-12, 12)
    return Side(name, coding, options, size=size), values


def _factor(random: np.random.Generator, name: str, rows: int) -> tuple[Side, np.ndarray]:
    count = int(random.choice([2, 3, 4, 4, 6, 9, 25]))
    shares = random.dirichlet(np.full(count, random.choice([0.4, 5])))
    codes = np.append([0, 1], random.choice(count, rows - 2, p=shares))
    steps, helmert = (count**2 - 1) / (6 * count), sum(j + j * j for j in range(count)) / count
    codings = [
        *[("dummy", ", ref=none", 1)] * 3,
        ("dummy", ", ref=L1", 1),
        ("dummy", ", ref=none, scale=true", count),
        *[("bdiff", "", steps)] * 2,
        ("fdiff", "", steps),
        ("sum", "", 2 * (count - 1) / count),
        ("helmert", "", helmert),
        ("score", "", 1),
    ]
    coding, options, size = codings[random.integers(len(codings))]
    return Side(name, coding, options, count, max(size, 1)), codes


def _choose_penalties(
    random: np.random.Generator, terms: list[Term], family: str, intercept: bool, may_be_free: bool
) -> None:
    choices = list(random.choice(PENALTIES + ["free"] * may_be_free, random.choice([1, 1, 2, 3])))
    multiplied = {side for term in terms if len(term.sides) > 1 for side in term.sides}
    for term in terms:
        side = term.sides[0]
        term.penalty, term.weight = (
            str(random.choice(choices)),
            float(random.choice([1, 1, 1, 0.4])),
        )
        is_simple = len(term.sides) == 1 and side.coding in (
            "std",
            "raw",
            "center",
            "bdiff",
            "fdiff",
        )
        has_pairs = len(term.sides) == 1 and side.coding == "dummy" and "scale" not in side.options
        if term.penalty == "fused" and not (is_simple or (has_pairs and intercept)):
            term.penalty = "lasso"
        if (
            is_simple
            and side not in multiplied
            and family != "multinomial"
            and random.random() < 0.15
        ):
            term.range = [(0, math.inf), (-math.inf, 0)][random.integers(2)]
            if not side.levels and random.random() < 0.3:
                term.range = (-0.01, 0.02)
    first, *others = terms[:3]
    if others and first.penalty != "fused" and random.random() < 0.2:
        for term in terms[:3]:
            term.penalty, term.weight, term.block = first.penalty, first.weight, True
            term.range = (-math.inf, math.inf) if term.range[1] == 0.02 else term.range


def _response(random: np.random.Generator, family: str, signal: np.ndarray) -> np.ndarray:
    rows, mean = len(signal), np.exp(np.clip(signal, -6, 6))
    if family == "gaussian":
        values = signal + random.standard_t(random.choice([2, 30]), rows)
        return (values + random.choice([0, 0, 1e3])) * 10.0 ** random.choice([0, 0, 0, -9, 9])
    if family in ("poisson", "gamma", "tweedie"):
        counts, sizes = random.poisson(mean), random.gamma(2, mean / 2)
        values = {"poisson": counts, "gamma": sizes, "tweedie": counts * sizes}[family]
        return np.append(values[:-4], [1, 2, 1, 3])
    if family == "binomial":
        return np.append((random.random(rows) < expit(signal))[:-8], [0, 1] * 4).astype(int)
    if family == "ordinal":
        classes = np.digitize(random.logistic(signal), [-1, 0, 1.5])
    else:
        shares = softmax(np.outer(signal, [-1, 0, 1, 0.3]), axis=1)
        classes = (shares.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1).clip(max=3)
    return np.append(classes[:-12], [0, 1, 2, 3] * 3)
