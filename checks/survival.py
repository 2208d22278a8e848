"""The derivative of Cox's loss, straight from its definition: one risk set at a time."""

import numpy as np

from checks.generation import Case


def cox_slopes(case: Case, link: np.ndarray, weights: np.ndarray) -> np.ndarray:
    data, ones = case.data, np.ones(len(link), int)
    stop, is_event = data["stop"].to_numpy(), data["y"].to_numpy() == 1
    start, stratum = (np.asarray(data.get(name, -ones)) for name in ("start", "stratum"))
    cases = data["n"].to_numpy() if "counts" in case.arguments else ones
    slopes = -weights * is_event
    for own, time in set(zip(stratum[is_event], stop[is_event], strict=True)):
        at_risk = (stratum == own) & (start < time) & (stop >= time)
        ends = (is_event & (stop == time))[at_risk]
        risk = weights[at_risk] * np.exp(link[at_risk] - link[at_risk].max())
        turns = cases[at_risk][ends].sum() if case.ties == "efron" else 1
        left = risk * (1 - np.outer(np.arange(turns) / turns, ends))
        shares = left / left.sum(axis=1, keepdims=True)
        slopes[at_risk] += weights[at_risk][ends].sum() * shares.mean(axis=0)
    return slopes
