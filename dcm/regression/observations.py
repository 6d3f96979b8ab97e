"""The rows to which a regression is fitted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.numerics.array_types import BoolArray, FloatArray, IntArray

type Limit = float | FloatArray
"""A censoring limit that all rows share, or one per row. An absent limit is infinite."""


class Observations(NamedTuple):
    """Complete rows. Each array is indexed by row."""

    regressors: FloatArray
    values: FloatArray  # the readings, clipped to their censoring limits
    nodes: IntArray  # the index of the node that holds the row
    sides: NDArray[np.int8]  # -1 at the row's lower limit, 1 at its upper limit, and 0 between them

    @property
    def is_uncensored(self) -> BoolArray:
        return np.asarray(self.sides == 0)

    def select_rows(self, rows: slice | IntArray | BoolArray) -> Observations:
        return Observations(self.regressors[rows], self.values[rows], self.nodes[rows], self.sides[rows])


def censor_readings(
    regressors: FloatArray, readings: FloatArray, nodes: IntArray, lower: Limit, upper: Limit
) -> Observations:
    """Clip each reading to its limits. A reading at a limit is censored."""
    sides = np.where(readings <= lower, np.int8(-1), (readings >= upper).astype(np.int8))
    return Observations(np.ascontiguousarray(regressors), readings.clip(lower, upper), nodes, sides)
