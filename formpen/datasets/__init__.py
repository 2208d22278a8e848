"""Data sets that ship with formpen."""

from importlib.resources import files

import pandas as pd

__all__ = ["wisconsin"]


def wisconsin() -> pd.DataFrame:
    """The Wisconsin breast cancer data: 699 biopsies, in a new frame on every call.

    Nine attributes are scored from 1 to 10, and `Class` is `benign` or `malignant`.
    `Bare.Nuclei` is missing in 16 rows, and no row has `Mitoses` equal to 9.

    Dr. William H. Wolberg assessed the biopsies at the University of Wisconsin Hospitals,
    Madison, and the UCI Machine Learning Repository published them. This copy is `biopsy` from
    R's MASS package, without its sample code. Please cite:

    W. H. Wolberg and O. L. Mangasarian (1990). Multisurface method of pattern separation for
    medical diagnosis applied to breast cytology. Proceedings of the National Academy of
    Sciences 87, 9193-9196.
    """
    with files(__name__).joinpath("wisconsin.csv").open("rb") as file:
        return pd.read_csv(file)
