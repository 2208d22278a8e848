"""A Cox model's chance of surviving to given times."""

import numbers
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.survival import read_strata
from formpen.data.frame import Frame
from formpen.errors import DataError, FormpenError
from formpen.model.baselines import Baselines, survival
from formpen.model.model import Model
from formpen.model.prediction import warn
from formpen.text.phrases import listing

_EXAMPLE = 'For example: predict(data, type="survival", times=[365, 730]).'


def require_survival(model: Model, purpose: str) -> Baselines:
    if model.baselines is None:
        raise FormpenError(
            f"{purpose} needs a Cox model, not a {model.family.name} response.",
            hint="Write the response as Surv(time, status).",
        )
    return model.baselines


def asked_times(model: Model, kind: str, times: Any) -> pd.Index | None:
    """The times of type="survival", as the labels of its columns."""
    if kind != "survival":
        if times is not None:
            raise FormpenError('times= is for type="survival".', hint=_EXAMPLE)
        return None
    require_survival(model, 'type="survival"')
    if times is None:
        raise FormpenError('type="survival" needs times=.', hint=_EXAMPLE)
    listed = list(times) if pd.api.types.is_list_like(times) else [times]
    are_numbers = all(isinstance(t, numbers.Real) and not isinstance(t, bool) for t in listed)
    if not (listed and are_numbers and np.isfinite(np.array(listed, float)).all()):
        time = model.family.settings["time"]
        problem = f"times must be numbers in the units of {time}, not {times!r:.40}."
        raise FormpenError(problem, hint=_EXAMPLE)
    return pd.Index(listed)


def survival_table(
    model: Model, frame: Frame, eta: np.ndarray, times: pd.Index, unseen: str
) -> pd.DataFrame:
    """A column for each time; NaN after the last time at which a row's stratum was seen."""
    baselines, at = require_survival(model, 'type="survival"'), times.to_numpy(float)
    present, places = np.unique(_strata(baselines, frame, unseen), return_inverse=True)
    hazards = np.full((len(present), len(at)), np.nan)
    for own, stratum in zip(hazards, present.tolist(), strict=True):
        if stratum >= 0:
            own[:] = baselines[stratum].at(at)
    if ended := [k for k in present[present >= 0].tolist() if baselines.ends[k] < at.max()]:
        ends = (f"{baselines.ends[k]:g} for {baselines.labels[k]}" for k in ended)
        when = listing(ends, 4) if baselines.variables else f"{baselines.ends[0]:g}"
        warn(f"survival is NaN after follow-up ends, at {model.family.settings['time']} = {when}.")
    return pd.DataFrame(
        survival(hazards[places], eta[:, None] - baselines.link), frame.index, times
    )


def _strata(baselines: Baselines, frame: Frame, unseen: str) -> np.ndarray:
    """Each row's position among the baselines; -1 if it has none."""
    if not baselines.variables:
        return np.zeros(len(frame), int)
    codes, labels = read_strata(frame, baselines.variables)
    strata = np.append(pd.Index(baselines.labels).get_indexer(pd.Index(labels)), -1)[codes]
    if unseen != "nan" and len(new := np.unique(codes[(strata < 0) & (codes >= 0)])):
        raise DataError(
            f"there is no baseline for a stratum that training did not see: "
            f"{listing([labels[k] for k in new.tolist()], 4)}.",
            hint=f'The strata are {listing(baselines.labels, 4)}. unseen="nan" leaves others out.',
        )
    return strata
