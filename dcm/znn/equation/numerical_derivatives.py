"""The derivative of a Python function at the sample times, from finite differences of order 6.

A stencil is accepted if its sixth difference is negligible. The first is central, and spans at most two
periods. The others are for the ends of the run, for a kink or jump, and for a fast function. As with
expressions, the right derivative takes precedence over the left one.

A function with a kink or a jump at many samples is a table of samples, not a smooth signal. The right
derivative of a linear interpolant would reveal the next sample, and that of a staircase is 0.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.derivative_check import VALUE_ROUNDING, find_derivative_mismatch
from dcm.znn.equation.recorded_samples import differentiate_rows

_CENTRAL_WEIGHTS = np.array([-1, 9, -45, 0, 45, -9, 1]) / 60
_FORWARD_WEIGHTS = np.array([-147, 360, -450, 400, -225, 72, -10]) / 60
_CENTRAL_OFFSETS, _FORWARD_OFFSETS = np.arange(-3, 4), np.arange(7)
_STENCILS = [
    (_CENTRAL_OFFSETS, _CENTRAL_WEIGHTS, 1),
    (_CENTRAL_OFFSETS, _CENTRAL_WEIGHTS, 1 / 8),
    (_FORWARD_OFFSETS, _FORWARD_WEIGHTS, 1 / 4),
    (_FORWARD_OFFSETS, _FORWARD_WEIGHTS, -1 / 4),
    (_FORWARD_OFFSETS, _FORWARD_WEIGHTS, 1 / 32),
    (_FORWARD_OFFSETS, _FORWARD_WEIGHTS, -1 / 32),
]
"""The offsets and weights, and the step relative to that of the first stencil."""
_MAX_ROUGHNESS = 1e-7
"""The limit on the sixth difference, relative to the entry's change over the stencil."""
_MAX_IRREGULAR_FRACTION = 0.1
"""The limit on the fraction of samples at which a function is not smooth."""
_VALUES_PER_BATCH = 2**15


class NumericalDerivative(NamedTuple):
    values: FloatArray
    """Backward differences where no stencil was accepted, as at t = 0 for a root."""
    tolerances: FloatArray
    """A bound on the error of each entry. It is infinite unless a central stencil was accepted."""


def differentiate_function(
    evaluate: Callable[[float], FloatArray | None], values: FloatArray, period: float
) -> NumericalDerivative | None:
    """`values` has the matrices at t = k·`period`, and `evaluate` returns None where there is no value.

    It is called only between the first and the last sample, since it may be undefined elsewhere. Return None
    if the function is noisy or tabulated.
    """
    last_time, undefined = (len(values) - 1) * period, np.full(values.shape[1:], np.nan)
    base_step = math.ldexp(1.0, math.frexp(period / 3)[1] - 1)  # a power of two, so that most times are exact
    increments = abs(np.diff(values, axis=0))
    mean_rates = increments.mean(axis=0) / period
    rounding = VALUE_ROUNDING * abs(values).max(axis=(1, 2), keepdims=True)
    result = NumericalDerivative(np.zeros_like(values), np.full_like(values, np.inf))
    is_resolved = np.zeros(len(values), bool)
    max_irregular_count = max(1, _MAX_IRREGULAR_FRACTION * len(values))

    def evaluate_point(index: int, offset: float) -> FloatArray:
        t = index * period + offset
        value = values[index] if not offset else evaluate(t) if 0 <= t <= last_time else None
        return undefined if value is None else value

    for offsets, weights, step_ratio in _STENCILS:
        step, pending_indices = step_ratio * base_step, np.flatnonzero(~is_resolved)
        if offsets is _FORWARD_OFFSETS and np.count_nonzero(~is_resolved[1:-1]) > max_irregular_count:
            return None
        batch_length, time_offsets = max(1, _VALUES_PER_BATCH // undefined.size), (step * offsets).tolist()
        for start in range(0, len(pending_indices), batch_length):
            indices = pending_indices[start : start + batch_length]
            points = np.array(
                [[evaluate_point(index, offset) for index in indices.tolist()] for offset in time_offsets]
            )
            changes = points - values[indices]
            limits = _MAX_ROUGHNESS * (np.ptp(changes, axis=0) + abs(step) * mean_rates)
            limits += rounding[indices]
            is_smooth = ((abs(np.diff(changes, 6, axis=0)[0]) <= limits) & np.isfinite(limits)).all(
                axis=(1, 2)
            )
            accepted = indices[is_smooth]
            result.values[accepted] = np.tensordot(weights, changes[:, is_smooth], 1) / step
            is_resolved[accepted] = True
            if offsets is _CENTRAL_OFFSETS:
                result.tolerances[accepted] = limits[is_smooth] / step
    is_jump = ((result.values[:-1] == 0) & (increments > rounding[:-1]))[1:].any(axis=(1, 2))
    rows = np.flatnonzero(~is_resolved)
    history = (values[np.maximum(rows - lag, 0)] for lag in range(3))
    result.values[rows] = differentiate_rows(period, rows, *history).derivative
    if is_jump.sum() > max_irregular_count or find_derivative_mismatch(values, result.values, period):
        return None
    return result
