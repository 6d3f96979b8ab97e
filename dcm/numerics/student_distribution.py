"""Two-sided tail probabilities of Student's t, computed with basic arithmetic only.

They are stored and audited, and the last digits of scipy's results depend on the machine and the version.
"""

import math
from functools import cache

import numpy as np

from dcm.numerics.normal_distribution import compute_exp, compute_log, evaluate_normal

_MAX_FRACTION_TERMS = 10_000
_BISECTION_STEPS = 55


def compute_p_value(statistic: float, degrees_of_freedom: int | None) -> float:
    """Return P(|T| > |statistic|). Without `degrees_of_freedom`, T is standard normal."""
    if degrees_of_freedom is None:
        return float(2 * evaluate_normal(-abs(statistic))[1])
    # The probability is the regularised incomplete beta function I_x(a, 1/2); DLMF 8.17.22.
    square, a = statistic * statistic, degrees_of_freedom / 2
    x, complement = degrees_of_freedom / (degrees_of_freedom + square), square / (degrees_of_freedom + square)
    factor = compute_exp(a * compute_log(x)) * math.sqrt(complement) / _compute_beta(degrees_of_freedom)
    if x < (a + 1) / (a + 2.5):
        return factor / (a * _evaluate_fraction(a, 0.5, x))
    return 1 - factor / (0.5 * _evaluate_fraction(0.5, a, complement))


def compute_critical_value(p_value: float, degrees_of_freedom: int | None) -> float:
    """Return the positive statistic that has this two-sided `p_value`."""
    low, high = 0.0, 1 / p_value  # the bound holds for one degree of freedom, which has the heaviest tail
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if compute_p_value(middle, degrees_of_freedom) > p_value else (low, middle)
    return high


@cache
def _compute_beta(degrees_of_freedom: int) -> float:
    """Return B(a, 1 / 2) for a = degrees_of_freedom / 2, by B(a + 1, b) = B(a, b) a / (a + b)."""
    first, start = (math.pi, 1) if degrees_of_freedom % 2 else (2.0, 2)
    doubled = np.arange(start, degrees_of_freedom, 2)
    return float(np.cumprod(np.append(first, doubled / (doubled + 1)))[-1])


def _evaluate_fraction(a: float, b: float, x: float) -> float:
    """Return 1 + d_1 / (1 + d_2 / ...), the continued fraction of I_x(a, b), by Lentz's method."""
    value, numerator_ratio, denominator_ratio = 1.0, 1.0, 0.0
    for index in range(1, _MAX_FRACTION_TERMS):
        m = index // 2
        d = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        numerator_ratio, denominator_ratio = 1 + d / numerator_ratio, 1 / (1 + d * denominator_ratio)
        value *= numerator_ratio * denominator_ratio
        if index % 2 and abs(numerator_ratio * denominator_ratio - 1) < 1e-15:
            break
    return value
