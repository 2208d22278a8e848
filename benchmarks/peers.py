"""The table of peers: where each comes from and which models it can fit."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workloads import Row, Workload

_UNGROUPED = ("lasso", "enet", "ridge")
_COMMON_FAMILIES = ("gaussian", "binomial", "poisson")


@dataclass(frozen=True)
class Peer:
    name: str
    driver: str  # a file in drivers/
    packages: tuple[str, ...]  # from conda-forge for R, from PyPI for Python
    can_fit: Callable[[Workload, Row], bool] = lambda workload, row: False
    python: str | None = None  # its own version, if it has no build for ours

    @property
    def is_r(self) -> bool:
        return self.driver.endswith(".R")


def _glmnet_can_fit(workload: Workload, row: Row) -> bool:
    # Its grouped multinomial joins the classes of one column, never the columns of a term.
    families = (*_COMMON_FAMILIES, "multinomial", "cox")
    return row.penalty in (*_UNGROUPED, "relaxed") and workload.family in families


def _adelie_can_fit(workload: Workload, row: Row) -> bool:
    if workload.family == "multinomial":
        return row.penalty == "group"  # it always joins the classes, so it has no plain lasso
    return (_is_common(workload, row) or workload.family == "cox") and row.penalty != "mcp"


def _sklearn_can_fit(workload: Workload, row: Row) -> bool:
    return row.penalty in _UNGROUPED and workload.family in ("gaussian", "binomial")


def _glum_can_fit(workload: Workload, row: Row) -> bool:
    return row.penalty in _UNGROUPED and workload.family not in ("multinomial", "cox")


def _skglm_can_fit(workload: Workload, row: Row) -> bool:
    if row.penalty == "mcp" and row.terms:
        return False  # its MCP has no groups
    return _is_common(workload, row) and workload.exposure is None


def _smurf_can_fit(workload: Workload, row: Row) -> bool:
    return row.penalty == "fused"


def _is_common(workload: Workload, row: Row) -> bool:
    return workload.family in _COMMON_FAMILIES and row.penalty != "fused"


def _grpreg_can_fit(workload: Workload, row: Row) -> bool:
    # It always standardizes, so its lasso on unscaled indicators would be another model.
    has_penalty = row.penalty == "group" or (row.penalty != "ridge" and workload.is_standardized())
    return has_penalty and _is_common(workload, row) and workload.exposure is None


# Those that are usually faster come first.
PEERS = (
    Peer("glmnet", "glmnet.R", ("r-glmnet", "r-domc"), _glmnet_can_fit),
    Peer("adelie", "run_adelie.py", ("adelie",), _adelie_can_fit, python="3.12"),
    Peer("scikit-learn", "run_sklearn.py", ("scikit-learn",), _sklearn_can_fit),
    Peer("glum", "run_glum.py", ("glum",), _glum_can_fit),
    Peer("grpreg", "grpreg.R", ("r-grpreg",), _grpreg_can_fit),
    Peer("skglm", "run_skglm.py", ("skglm",), _skglm_can_fit),
    Peer("smurf", "smurf.R", ("r-smurf",), _smurf_can_fit),
)
# For models with a λ for each term.
BOOSTING = Peer("boosting", "run_boosting.py", ("interpret-core", "scikit-learn", "pandas"))
MIXED_MODELS = Peer("mgcv", "mixed.R", ("r-mgcv", "r-lme4"))
# On a cluster.
DASK_ML = Peer("dask-ml", "run_dask_ml.py", ("dask-ml",))


def running_order(workload: Workload, row: Row) -> list[Peer]:
    able = [peer for peer in PEERS if peer.can_fit(workload, row)]
    able = [peer for peer in able if row.penalty != "relaxed" or peer.name == "glmnet"]
    return sorted(able, key=lambda peer: peer.name not in row.favourites.split())
