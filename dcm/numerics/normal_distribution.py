"""The normal distribution far into its tails, computed with basic arithmetic only.

The last bit of libm's results differs between machines, and an ill-conditioned fit would amplify the
difference beyond the audit's tolerance.
"""

import math
from typing import Any

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import LN_2, compute_exp_negative

SQRT_2_PI = math.sqrt(2 * math.pi)
_MIN_MANTISSA = 0.707
_TAIL_START = 8.0
_KNOTS_PER_UNIT = 16
_TAYLOR_TERMS = 9


def compute_exp(x: float) -> float:
    return compute_exp_negative(-x) if x <= 0.0 else 1.0 / compute_exp_negative(min(x, 690.0))


def compute_log(x: float) -> float:
    """Return ln x for x > 0."""
    mantissa, exponent = math.frexp(x)
    if mantissa < _MIN_MANTISSA:
        mantissa, exponent = 2.0 * mantissa, exponent - 1
    return _sum_log_series(mantissa, exponent)


def compute_logs(x: FloatArray) -> FloatArray:
    """Apply `compute_log` to each positive, finite entry. NaN stays NaN."""
    mantissas, exponents = np.frexp(x)
    is_small = mantissas < _MIN_MANTISSA
    return _sum_log_series(np.where(is_small, 2.0 * mantissas, mantissas), exponents - is_small)


def _sum_log_series[Value: (float, FloatArray)](mantissa: Value, exponent: Any) -> Value:
    """Return ln(m 2^exponent), using ln m = 2 artanh((m - 1) / (m + 1)) for a mantissa m near 1."""
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    total: Any = 0.0
    for term in range(10):
        total = total * (ratio * ratio) + 1.0 / (19 - 2 * term)
    logarithm: Value = 2.0 * ratio * total + exponent * LN_2
    return logarithm


def _compute_hazard_excess(x: float) -> float:
    """Return 1 / R(x) - x for x >= _TAIL_START, by Laplace's continued fraction."""
    fraction = 0.0
    for depth in range(20):
        fraction = (20 - depth) / (x + fraction)
    return fraction


def _build_taylor_table() -> FloatArray:
    """Expand the Mills ratio R at each knot, using R' = xR - 1, which is stable for decreasing x."""
    rows, value = [], 1.0 / (_TAIL_START + _compute_hazard_excess(_TAIL_START))
    for knot in range(int(_TAIL_START * _KNOTS_PER_UNIT), -1, -1):
        series = [value, knot / _KNOTS_PER_UNIT * value - 1.0]
        for power in range(2, 2 * _TAYLOR_TERMS):
            series.append((knot / _KNOTS_PER_UNIT * series[-1] + series[-2]) / power)
        rows.append(series[:_TAYLOR_TERMS][::-1])
        value = 0.0
        for coefficient in reversed(series):
            value = coefficient - value / _KNOTS_PER_UNIT
    return np.array(rows[::-1])


_TAYLOR_TABLE = _build_taylor_table()


def compute_mills_ratio(x: float) -> float:
    """Return R(x) = (1 - Phi(x)) / phi(x), for x >= 0."""
    if not x < _TAIL_START:
        return 1.0 / (x + _compute_hazard_excess(x))
    knot = int(x * _KNOTS_PER_UNIT + 0.5)
    offset, total = x - knot / _KNOTS_PER_UNIT, 0.0
    for term in range(_TAYLOR_TERMS):
        total = total * offset + _TAYLOR_TABLE[knot, term]
    return total


def evaluate_normal(a: float) -> tuple[float, float, float, float]:
    """Return phi(a), Phi(a), and the inverse Mills ratios lambda(a) = phi(a) / Phi(a) and lambda(-a)."""
    density, ratio = compute_exp_negative(0.5 * a * a) * (1.0 / SQRT_2_PI), compute_mills_ratio(abs(a))
    tail = density * ratio
    if a > 0.0:
        return density, 1.0 - tail, density / (1.0 - tail), 1.0 / ratio
    return density, tail, 1.0 / ratio, density / (1.0 - tail)


def compute_likelihood_derivatives(t: float, side: int) -> tuple[float, float]:
    """Return the first and the negated second derivative of a reading's log-likelihood with respect to t.

    t = (mean - reading) / sigma. `side` is -1 at the lower limit, 1 at the upper limit, and 0 between them.
    """
    if side == 0:
        return -t, 1.0
    a = side * t
    hazard = evaluate_normal(a)[2]
    return side * hazard, hazard * (_compute_hazard_excess(-a) if a < -_TAIL_START else hazard + a)


def compute_log_cdf(a: float) -> float:
    if a > 0.0:
        return compute_log(evaluate_normal(a)[1])
    return compute_log(compute_mills_ratio(-a) / SQRT_2_PI) - 0.5 * a * a


def get_censoring_side(reading: float, lower: float, upper: float) -> int:
    return -1 if reading <= lower else 1 if reading >= upper else 0
