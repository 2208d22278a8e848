"""Half the unit deviance of each family, from the response and the linear predictor."""

import numpy as np
from scipy.special import xlogy

LOSSES = {
    "gaussian": lambda y, link: (y - link) ** 2 / 2,
    "binomial": lambda y, link: np.log1p(np.exp(-np.abs(link))) + np.maximum(link, 0) - y * link,
    "poisson": lambda y, link: np.exp(link) - y * link + (xlogy(y, y) - y),
}
