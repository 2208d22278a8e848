"""The families. A new one is a small class and an entry in FAMILIES."""

from formpen.families.base import Family
from formpen.families.binomial import Binomial
from formpen.families.cox import Cox
from formpen.families.gaussian import Gaussian
from formpen.families.multiclass import Multinomial, Ordinal
from formpen.families.negbin import NegativeBinomial
from formpen.families.positive import Gamma, Poisson, Tweedie

__all__ = ["FAMILIES", "Family", "Gaussian"]

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (
        Gaussian,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        Tweedie,
        Multinomial,
        Ordinal,
        Cox,
    )
}
