"""The check of recorded derivatives d against the recorded values f.

By Simpson's rule, f(k+1) − f(k−1) − τ (d(k−1) + 4 d(k) + d(k+1)) / 3 is about −Δ⁵f / 90. The tolerance is a
multiple of the nearby fifth differences, which also covers noise, a kink or a jump in the values.
"""

from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.sampling_period import estimate_resolutions

_DIFFERENCE_ORDER = 5
_NEIGHBORHOOD_RADIUS = 6
_DIFFERENCE_FACTOR = 0.5
_MAX_NOISE_RATIO = 4
"""A bound above this multiple of the entry's median bound is attributed to a kink or a jump."""
VALUE_ROUNDING = 1e-13
"""Relative to the largest entry of the matrix: a small entry can be the result of cancellation."""
_DERIVATIVE_ROUNDING = 1e-6
_MAX_DERIVATIVE_RESOLUTION = 0.01
"""Relative to the entry's largest derivative. A column of exact integers is not accurate to only ±0.5."""
_WINDOW_GROWTH = 8


class DerivativeMismatch(NamedTuple):
    sample_index: int
    row: int
    column: int
    excess: float
    """The given derivative minus the one that the values imply."""


def find_derivative_mismatch(
    values: FloatArray, derivatives: FloatArray, period: float
) -> DerivativeMismatch | None:
    """Both arrays have the shape (samples, rows, columns). Fewer than six samples have no mismatch."""
    if len(values) <= _DIFFERENCE_ORDER:
        return None
    rounding = VALUE_ROUNDING * abs(values).max(axis=(1, 2))[2:-2, None]
    for row in range(values.shape[1]):
        with np.errstate(all="ignore"):
            if mismatch := _find_row_mismatch(values[:, row], derivatives[:, row], period, rounding):
                return DerivativeMismatch(mismatch[0], row, *mismatch[1:])
    return None


def _find_row_mismatch(
    values: FloatArray, rates: FloatArray, period: float, rounding: FloatArray
) -> tuple[int, int, float] | None:
    # The first and last derivatives are excluded: at a kink there, the values do not determine them.
    residuals = period / 3 * (rates[1:-3] + 4 * rates[2:-2] + rates[3:-1]) - (values[3:-1] - values[1:-3])
    bounds = _bound_truncation(values)
    median_bounds = np.median(bounds, axis=0)
    noise = bounds.clip(median_bounds, _MAX_NOISE_RATIO * median_bounds)
    bias = (
        (bounds - noise).clip(min=0) + rounding + 2 * period * _DERIVATIVE_ROUNDING * abs(rates).mean(axis=0)
    )
    for column in np.flatnonzero(_compute_excess(residuals, noise, bias).max(axis=0) > 0).tolist():
        # Only now are the digits of the numbers analysed, which is slow.
        rate_resolution = min(
            estimate_resolutions(rates[:, column]).max(),
            _MAX_DERIVATIVE_RESOLUTION * abs(rates[:, column]).max(),
        )
        excess = _compute_excess(
            residuals[:, column], noise[:, column], bias[:, column] + period * rate_resolution
        )
        # In a sum of consecutive residuals, the rounding errors of all but four values cancel.
        if (is_mismatch := excess > 2 * estimate_resolutions(values[:, column]).max()).any():
            sizes = abs(residuals[:, column]) - bias[:, column]
            offset = int(np.where(is_mismatch, sizes, -np.inf).argmax())
            return offset + 2, column, residuals[offset, column] / (2 * period)
    return None


def _bound_truncation(values: FloatArray) -> FloatArray:
    """Return a bound for each sample except the first two and the last two."""
    differences = abs(np.diff(values, _DIFFERENCE_ORDER, axis=0))
    padded = np.pad(differences, [(_NEIGHBORHOOD_RADIUS, _NEIGHBORHOOD_RADIUS), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBORHOOD_RADIUS, axis=0)
    return np.asarray(_DIFFERENCE_FACTOR * windows.max(axis=-1))


def _compute_excess(residuals: FloatArray, noise: FloatArray, bias: FloatArray) -> FloatArray:
    """Return for each sample the largest excess over the tolerance of a window's sum of residuals.

    Over a window, `bias` adds linearly and `noise` in quadrature, so a persistent error stands out.
    """
    excess, length = abs(residuals) - noise - bias, 1
    while length < len(residuals):
        length *= _WINDOW_GROWTH
        starts = np.arange(0, len(residuals), length)
        totals = abs(np.add.reduceat(residuals, starts)) - np.add.reduceat(bias, starts)
        window_excess = totals - np.hypot.reduceat(noise, starts)
        excess = np.maximum(excess, window_excess[np.arange(len(residuals)) // length])
    return excess
