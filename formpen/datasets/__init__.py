"""Data sets that ship with formpen."""

from importlib.resources import files

import pandas as pd

__all__ = ["cars", "wisconsin"]


def cars() -> pd.DataFrame:
    """The fuel economy `mpg` of 398 cars of 1970 to 1982, in a new frame on every call.

    `displacement` is in cubic inches, `weight` in pounds, and `acceleration` is the seconds taken
    to reach 60 miles an hour. `horsepower` is missing in 6 rows.

    These are the Auto MPG data, which the UCI Machine Learning Repository publishes under
    CC BY 4.0. This copy has no names, and spells out `year` and `origin`. Please cite:

    R. Quinlan (1993). Auto MPG. UCI Machine Learning Repository. doi:10.24432/C5859H
    """
    return _read("cars.csv")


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
    return _read("wisconsin.csv")


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)
