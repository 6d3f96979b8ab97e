"""The intervals between a stream's samples, and derivatives by divided differences over them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.extrapolation import Intervals, cut_at_gap

MIN_INTERVAL = 0.5
"""In periods."""
_TIME_ERROR_ULPS = 2
_MAX_TIME_ERROR = 0.125
"""In periods."""


@lru_cache(maxsize=16)
def measure_interval(t: float, previous_t: float, period: float) -> float:
    """Return the interval in periods, which is a multiple of 1/2 if only the rounding of t contradicts that.

    Seconds since 1970 have a resolution of 2.4e-7, which extrapolation would amplify 63 times.
    """
    interval = (t - previous_t) / period
    nearest = round(interval / MIN_INTERVAL) * MIN_INTERVAL
    time_error = _TIME_ERROR_ULPS * math.ulp(max(abs(t), abs(previous_t))) / period
    return nearest if abs(interval - nearest) <= min(time_error, _MAX_TIME_ERROR) else interval


def describe_early_time(t: float, previous_t: float | None, period: float) -> str | None:
    """Return the reason why a sample at `t` cannot follow one at `previous_t`, if there is one."""
    if previous_t is None or measure_interval(t, previous_t, period) >= MIN_INTERVAL:
        return None
    return (
        f"t = {t:.16g} is not at least period / 2 = {MIN_INTERVAL * period:g} "
        f"after the last sample, at t = {previous_t:.16g}"
    )


def select_derivative_intervals(intervals: Intervals) -> Intervals:
    return cut_at_gap(intervals[:2])


def differentiate_values(values: Sequence[FloatArray], intervals: Intervals, period: float) -> FloatArray:
    """Return the derivative at `values[0]` of the polynomial through up to three values, newest first.

    With intervals of 1, the operations are those for a samples file.
    """
    if not intervals:
        return np.zeros_like(values[0])
    slope = (values[0] - values[1]) / intervals[0]
    if len(intervals) > 1:
        earlier_slope = (values[1] - values[2]) / intervals[1]
        slope = slope + (slope - earlier_slope) * (intervals[0] / (intervals[0] + intervals[1]))
    return slope / period


def bound_derivative_error(value_errors: Sequence[float], intervals: Intervals, period: float) -> float:
    """Bound the error of `differentiate_values`, given those of its values."""
    unit_vectors = list(np.eye(len(value_errors)))
    return (
        float(abs(differentiate_values(unit_vectors, intervals, period)) @ value_errors) if intervals else 0.0
    )
