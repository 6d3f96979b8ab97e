"""The Tobit model, reading = clip(u'w + sigma z, lower, upper) for standard normal z.

scipy and numba are imported on first use, so that loading a scenario does not wait for them.
"""

from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.numerics.normal_distribution import (
    SQRT_2_PI,
    compute_exp,
    compute_likelihood_derivatives,
    compute_log_cdf,
)
from dcm.numerics.vector_operations import compute_dot_product
from dcm.regression.observations import Limit, Observations


class QuadraticModel(NamedTuple):
    """The second-order expansion of the log-likelihood in the weights w and in eta = ln sigma."""

    log_likelihood: float  # without the constant -ln sqrt(2 pi) of each uncensored row
    system: FloatArray  # [curvature in w | gradient in w], in the layout of `numerics.elimination`
    borders: FloatArray  # a row per sigma: the mixed curvature c, the gradient in eta, the curvature j


def compute_expected_reading(
    mean: FloatArray, sigma: FloatArray | float, lower: Limit, upper: Limit
) -> FloatArray:
    """Return E[clip(mean + sigma z, lower, upper)]."""
    from scipy.special import ndtr

    def compute_positive_part(offset: FloatArray) -> FloatArray:
        """E[max(offset + sigma z, 0)]."""
        z = offset / sigma
        return np.asarray(offset * ndtr(z) + sigma * np.exp(-z * z / 2) / SQRT_2_PI)

    # An absent limit gives NaN, which np.where discards.
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isfinite(lower), lower + compute_positive_part(mean - lower), mean)
        return np.where(np.isfinite(upper), expected - compute_positive_part(mean - upper), expected)


def compute_expected_exponential(mean: FloatArray, sigma: float, lower: float, upper: float) -> FloatArray:
    """Return E[exp(clip(mean + sigma z, lower, upper))]."""
    from scipy.special import ndtr

    a, b = (lower - mean) / sigma, (upper - mean) / sigma
    # Of two equal differences, this one does not cancel in the tail.
    probability = np.where(a > sigma, ndtr(sigma - a) - ndtr(sigma - b), ndtr(b - sigma) - ndtr(a - sigma))
    expected = np.exp(mean + sigma * sigma / 2) * probability + np.exp(lower) * ndtr(a)
    return np.asarray(expected + np.exp(upper) * ndtr(-b) if np.isfinite(upper) else expected)


def compute_log_likelihoods(rows: Observations, mean: FloatArray, sigma: FloatArray) -> FloatArray:
    """Return the log-likelihood of each row."""
    from scipy.special import log_ndtr

    t = (mean - rows.values) / sigma
    return np.where(rows.is_uncensored, -t * t / 2 - np.log(sigma * SQRT_2_PI), log_ndtr(rows.sides * t))


def build_quadratic_model(rows: Observations, weights: FloatArray, log_sigmas: FloatArray) -> QuadraticModel:
    """Expand the log-likelihood at (`weights`, `log_sigmas`). `rows.nodes` indexes `log_sigmas`.

    The result is bit-identical on every machine, and that of several sets of rows is the sum of theirs.
    """
    from dcm.numerics.jit import compile_function

    system = np.zeros((len(weights) + 1,) * 2)
    borders = np.zeros((len(log_sigmas), len(weights) + 2))
    precisions = np.array([compute_exp(-log_sigma) for log_sigma in log_sigmas])
    arguments = rows, weights, log_sigmas, precisions, system, borders
    return QuadraticModel(compile_function(_accumulate_rows, *arguments)(*arguments), system, borders)


def _accumulate_rows(
    rows: Observations,
    weights: FloatArray,
    log_sigmas: FloatArray,
    precisions: FloatArray,
    system: FloatArray,
    borders: FloatArray,
) -> float:
    """Add each row's derivatives to `system` and `borders`, and return the log-likelihood."""
    log_likelihood = 0.0
    for row in range(len(rows.values)):
        t, side = accumulate_row(rows, row, weights, precisions, system, borders), rows.sides[row]
        log_likelihood += compute_log_cdf(side * t) if side else -0.5 * t * t - log_sigmas[rows.nodes[row]]
    return log_likelihood


def accumulate_row(
    rows: Observations,
    row: int,
    weights: FloatArray,
    precisions: FloatArray,
    system: FloatArray,
    borders: FloatArray,
) -> float:
    """Add one row's derivatives to `system` and `borders`, and return t = (u'w - reading) / sigma.

    The curvature is that of Olsen (1978). It is never negative, and equals the negated Hessian at the
    maximum of a model with a common sigma.
    """
    size, side, sigma_index = len(weights), rows.sides[row], rows.nodes[row]
    u, border, precision = rows.regressors[row], borders[sigma_index], precisions[sigma_index]
    t: float = (compute_dot_product(u, weights) - rows.values[row]) * precision
    slope, curvature = compute_likelihood_derivatives(t, side)
    for i in range(size):
        scaled_input = u[i] * precision
        for k in range(i, size):
            system[i, k] += curvature * scaled_input * precision * u[k]
        system[i, size] += slope * scaled_input
        border[i] -= curvature * t * scaled_input
    border[size] -= slope * t + (side == 0)
    border[size + 1] += curvature * t * t + (side == 0)
    return t
