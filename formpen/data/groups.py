"""The groups of a nested random effect: each combination of labels that occurs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formpen.data.series import Labelled
from formpen.data.spellings import tidied


def combined(sides: Sequence[Labelled]) -> Labelled:
    """Missing where any side is. Colons within labels are marked, so that none collide."""
    codes, labels = np.zeros(len(sides[0].codes), np.int64), [""]
    for side in sides:
        own = [label.replace("\\", "\\\\").replace(":", "\\:") for label in tidied(side.labels)]
        known = (codes >= 0) & (side.codes >= 0)
        found, cells = pd.factorize((codes * len(own) + side.codes)[known])
        labels = [f"{labels[cell // len(own)]}:{own[cell % len(own)]}" for cell in cells.tolist()]
        codes = np.full(len(codes), -1, np.int64)
        codes[known] = found
    return Labelled(codes.astype(np.int32), [label[1:] for label in labels])
