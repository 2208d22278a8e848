"""From the pieces of a model frame to the solver's shards, and what their response sums to."""

from typing import NamedTuple

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.errors import DataError
from formpen.families.base import Family, Responses
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.folds import Partition
from formpen.shards.base import Shards
from formpen.solver.shard import Shard

# Beyond this, sums of weighted squares could overflow.
_LARGEST_RESPONSE = 1e100


class Spread(NamedTuple):
    """Of a response."""

    weight: float
    mean: float
    deviation: float


def coded_shards(
    model_frame: ModelFrame, partition: Partition, shift: float = 0.0
) -> Shards[Shard]:
    """For squared error, the response is taken less its offset and the `shift`."""
    is_quadratic = model_frame.family.quadratic
    return model_frame.shards.map(_coded, model_frame.design_spec, partition, is_quadratic, shift)


def _coded(
    rows: FrameRows, design_spec: DesignSpec, partition: Partition, is_quadratic: bool, shift: float
) -> Shard:
    arrangement = partition.arrange(rows)
    own, edges = rows.subset(arrangement), arrangement.edges
    y, offset = (_less_offset(own), None) if is_quadratic else (own.y, own.offset)
    z = design_spec.rows(own.column_values, own.positions, parts=len(edges) - 1)
    return Shard(z, y - shift if shift else y, own.total_weights, offset, edges, own.cases)


def _less_offset(rows: FrameRows) -> np.ndarray:
    return rows.y if rows.offset is None else rows.y - rows.offset


def response_spread(shards: Shards[Shard], typical: float) -> Spread:
    """Measured from a `typical` value, so that a constant has a deviation of exactly 0."""
    weights, means, deviations = np.array(shards.each(_spread, typical)).T
    shares = weights / weights.sum()
    mean = shares @ means
    deviation = float(np.sqrt(shares @ (deviations**2 + (means - mean) ** 2)))
    if not deviation < _LARGEST_RESPONSE:
        raise DataError("the response has values beyond 1e100.", hint="Change its units.")
    return Spread(float(weights.sum()), float(typical + mean), deviation)


def _spread(shard: Shard, typical: float) -> Spread:
    if not (total := shard.weights.sum()):
        return Spread(0.0, 0.0, 0.0)
    shifted = shard.y - typical
    shifted -= (mean := shifted @ shard.weights / total)
    return Spread(total, mean, np.sqrt(np.einsum("i,i,i", shifted, shifted, shard.weights) / total))


def condensed_responses(shards: Shards[Shard], family: Family, has_offset: bool) -> Responses:
    """A few rows that give the model with no terms as all the rows would."""
    found: Responses = shards.total(_condensed, family, has_offset, merge=Responses.joined)
    return found


def _condensed(shard: Shard, family: Family, has_offset: bool) -> Responses:
    return family.condensed(shard.y, shard.weights, shard.offset if has_offset else None)
