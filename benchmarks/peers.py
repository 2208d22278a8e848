"""The table of peers: where each comes from and which models it can fit."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workloads import Row, Workload


@dataclass(frozen=True)
class Peer:
    name: str
    driver: str  # a file in drivers/
    packages: tuple[str, ...]  # from conda-forge for R, from PyPI for Python
    can_fit: Callable[[Workload, Row], bool]

    @property
    def is_r(self) -> bool:
        return self.driver.endswith(".R")


def _any_model(workload: Workload, row: Row) -> bool:
    return True


def _ungrouped(workload: Workload, row: Row) -> bool:
    return row.penalty != "group"


def _no_offset(workload: Workload, row: Row) -> bool:
    return workload.exposure is None


def _sklearn_can_fit(workload: Workload, row: Row) -> bool:
    return _ungrouped(workload, row) and workload.family in ("gaussian", "binomial")


def _grpreg_can_fit(workload: Workload, row: Row) -> bool:
    # It always standardizes, so its lasso on unscaled indicators would be another model.
    has_penalty = row.penalty == "group" or (row.penalty != "ridge" and workload.is_standardized())
    return has_penalty and _no_offset(workload, row)


# Those that are usually faster come first.
PEERS = (
    Peer("glmnet", "glmnet.R", ("r-glmnet", "r-domc"), _ungrouped),
    Peer("adelie", "run_adelie.py", ("adelie",), _any_model),
    Peer("scikit-learn", "run_sklearn.py", ("scikit-learn",), _sklearn_can_fit),
    Peer("glum", "run_glum.py", ("glum",), _ungrouped),
    Peer("grpreg", "grpreg.R", ("r-grpreg",), _grpreg_can_fit),
    Peer("skglm", "run_skglm.py", ("skglm",), _no_offset),
)


def running_order(workload: Workload, row: Row) -> list[Peer]:
    able = [peer for peer in PEERS if peer.can_fit(workload, row)]
    return sorted(able, key=lambda peer: peer.name != row.favourite)
