"""Random models with smooths, random effects or `auto`, on the frames of `generation`."""

import numpy as np

from checks.generation import Case, Side

_MOST_SMOOTHS, _MOST_FOR_AUTO = 3, 8


def make_reml(case: Case, seed: int) -> None:
    """Each term is free, or has a λ of its own."""
    random, (numbers, factors) = np.random.default_rng([seed, 7]), _names(case)
    _add_groups_and_curve(case, seed)
    numbers, few = numbers[:_MOST_SMOOTHS], [f for f in factors if case.data[f].nunique() < 5]
    curves = ["s(u)", "s(u, k=6)", "s(u, cyclic=[0, 1])", "u", *(f"s(u, by={f})" for f in few)]
    curves += [f"te(u, {x}, k=4)" for x in numbers[:1]]
    terms = [random.choice(curves), random.choice(["(1|g)", "(1|g)", "(u||g)", "(1|g/h)", "h"])]
    is_ridge = random.random() < 0.4
    for x in numbers:
        terms.append(random.choice([x, f"s({x})", f"s({x}, k=5)", f"{x} + curve({x}, k=8)"]))
    for f in factors:
        terms.append(random.choice([f"(1|{f})", f] if is_ridge or f in few else [f"(1|{f})"]))
    if terms[:2] == ["u", "h"]:
        terms[0] = "s(u)"
    case.whole = " + ".join(terms) + _offset(case) + " | ridge(λ=reml)" * is_ridge


def make_auto(case: Case, seed: int) -> None:
    numbers, factors = _names(case)
    _add_groups_and_curve(case, seed)
    terms = ["u", "g", "h", *numbers[:_MOST_FOR_AUTO], *factors]
    case.whole = f"{' + '.join(terms)}{_offset(case)} | auto"


def make_mixed(case: Case, seed: int) -> None:
    """A smooth, and often a random effect, beside the terms that share a λ."""
    _add_groups_and_curve(case, seed)
    case.more_terms = ["s(u, k=8)", *[[], ["(1|g)"], ["(1|g/h)"]][seed % 3]]
    case.more_penalties = ["group(u)"]


def _offset(case: Case) -> str:
    return " + offset(shift)" * case.has_offset


def _names(case: Case) -> tuple[list[str], list[str]]:
    sides: dict[Side, None] = dict.fromkeys(side for term in case.terms for side in term.sides)
    return [s.name for s in sides if not s.levels], [s.name for s in sides if s.levels]


def _add_groups_and_curve(case: Case, seed: int) -> None:
    """Groups g and h, and a number u from 0 to 1, which tell much, little or nothing of y."""
    random, rows = np.random.default_rng([seed, 8]), len(case.data)
    ranks = case.data["stop" if case.family == "cox" else "y"].rank(pct=True).to_numpy()
    blurred = ranks + random.normal(size=(2, rows)) * random.choice([0.3, 1, 100], (2, 1))
    places = blurred.argsort().argsort() / rows
    groups = (places[0] ** random.choice([1, 3]) * random.choice([3, 8, rows // 6])).astype(int)
    u = (places[1] * random.choice([1, 2])) % 1
    case.data = case.data.copy().assign(
        g=np.char.add("G", groups.astype(str)),
        h=random.choice(["left", "right"], rows),
        u=u.round(random.choice([1, 9])),
    )
    case.intercept = True
