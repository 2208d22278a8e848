"""What is kept of `| auto`, besides the formula that it chose."""

from typing import NamedTuple

from formpen.formula.formula import Formula


class Contribution(NamedTuple):
    """Of all the terms in one variable, or in one product of variables."""

    # As the formula writes them.
    variables: list[str]
    # Such as "dropped", "straight" or "curved".
    shape: str
    # Its standard deviation over the training rows, on the scale of the link.
    deviation: float

    @property
    def label(self) -> str:
        return ":".join(self.variables)


class Choice(NamedTuple):
    asked: Formula
    # The largest first; none if the lasso was chosen.
    contributions: list[Contribution]
