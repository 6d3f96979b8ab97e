"""The settling time: the time of the first sample from which the error stays within a threshold."""

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.tolerances import TIE_MARGIN

DEFAULT_THRESHOLD_RATIO = 0.02
"""Relative to the largest error of the run."""


def choose_settling_threshold(errors: FloatArray, threshold: float | None) -> float:
    """`errors` begins with that of the initial X, and `threshold` is the scenario's."""
    return TIE_MARGIN * (threshold or DEFAULT_THRESHOLD_RATIO * float(errors.max()))


def find_settling_index(errors: FloatArray, threshold: float) -> int:
    """Return the first index from which all `errors` are at most `threshold`, or else their number."""
    return int(np.flatnonzero(~(errors <= threshold)).max(initial=-1)) + 1
