"""For each older version of the format, the change that makes its document the next version's."""

from collections.abc import Callable
from typing import Any

type Document = dict[str, Any]


def _from_1(document: Document) -> Document:
    inference = document["inference"]
    return document | {
        # Each row was counted under one cause.
        "dropped_rows": sum(count for _, count in document["dropped"]),
        # Trials counted as weights; a binomial's true weights show only if they were a column.
        "is_weighted": document["is_weighted"] and "trials=" not in document["formula"],
        # There were no constants such as pi.
        "constants": [],
        "cells": [],
        "open_directions": None,
        "inference": inference and inference | {"kind": "model"},
    }


def _from_2(document: Document) -> Document:
    # There were no clustered errors, and no covariances in original units.
    added = {"tested_root": None, "clusters": 0, "clustered_by": ""}
    inference = document["inference"] and document["inference"] | added
    return document | {
        "log_likelihood": "nan",
        "events": "nan",
        "column_types": None,
        "exposures": [],
        # Every test had the residual degrees of freedom.
        "inference": inference and inference | {"df": None, "population_df": "inf"},
    }


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_1, 2: _from_2}
