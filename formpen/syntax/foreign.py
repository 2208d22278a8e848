"""What to write for other tools' functions that formpen has no spelling of."""

import re

from formpen.syntax import tree

_WORD_BEFORE, _WORD_AFTER = re.compile(r"[\w.-]*\Z"), re.compile(r"[\w.-]*")
# No column's name is longer, and a formula may be a million characters.
_LONGEST_NAME = 200
_OWN_ROW = "A formula reads each row on its own, so add a column"

HINTS = {
    **dict.fromkeys(
        ("lag", "lead", "shift", "L", "Lag"),
        f'{_OWN_ROW}: data["x_lag"] = data["x"].shift(1), with the rows in order of time.',
    ),
    **dict.fromkeys(
        ("diff", "d", "D", "np.diff"),
        f'{_OWN_ROW}: data["x_diff"] = data["x"].diff(), with the rows in order of time.',
    ),
    **dict.fromkeys(
        ("cumsum", "rank", "ave", "rollmean", "np.cumsum"), f"{_OWN_ROW} with those values."
    ),
    **dict.fromkeys(
        ("mean", "sd", "np.mean", "np.std"),
        "Write center(x) for x - mean(x), and std(x) to standardize; or write the number itself.",
    ),
    **dict.fromkeys(
        ("median", "quantile", "np.median", "np.quantile"),
        'Write the number itself, or $m with params={"m": data["x"].median()}.',
    ),
    **dict.fromkeys(
        ("min", "max", "np.min", "np.max"),
        "Write pmin(a, b) or pmax(a, b) within a row; for a column's extreme, write the number.",
    ),
    **dict.fromkeys(("cr", "rcs", "lo"), "Write s(x) for a smooth term."),
    **dict.fromkeys(("t2", "ti"), "Write te(x, z) for a smooth surface."),
    "polym": "Write the joint basis out: poly(x, 2) + poly(z, 2) + x:z for degree 2.",
    "seq": "Write the list out, as in [0, 10, 20], or as a range such as 1:10.",
    "quasipoisson": "Write poisson(y); the standard errors allow for overdispersion.",
    "quasibinomial": "Write binomial(k, trials=n); the standard errors allow for overdispersion.",
    **dict.fromkeys(
        ("nb", "nbinom2", "negbinomial", "negative.binomial", "NegativeBinomial"),
        "Write negbin(y), or negbin(y, theta=2) to fix θ.",
    ),
    "Gamma": "Write gamma(y), which has the log link.",
    "frailty": "Write (1|g) for a Gaussian frailty.",
    "pspline": "Write s(x) for a smooth term.",
    "tt": "Split each row in time, and write Surv(start, stop, status).",
}


def as_typed(number: tree.Number) -> str:
    """The number with what touches it, since the 6 of IL-6 is most likely part of a name."""
    if number.span is None:
        return number.text
    source, start, end = number.span
    before = _WORD_BEFORE.search(source[max(start - _LONGEST_NAME, 0) : start])
    after = _WORD_AFTER.match(source[end : end + _LONGEST_NAME])
    assert before is not None
    assert after is not None
    return (before[0] + number.text + after[0]).strip("-")
