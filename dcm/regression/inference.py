"""Standard errors, confidence intervals and p-values of a batch fit. They are bit-identical on every machine.

Rows that share a time share their weather, so their noise is not independent. The standard errors are then
those of the jackknife over times (the sandwich estimator CR3), with one Newton step for each omitted time.
With 10 times, 95% intervals from the plain sandwich cover only about 88%.
"""

from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray, IntArray
from dcm.numerics.elimination import PIVOT_TOLERANCE, back_substitute, triangulate_system
from dcm.numerics.normal_distribution import compute_exp
from dcm.numerics.student_distribution import compute_critical_value, compute_p_value
from dcm.numerics.vector_operations import compute_dot_product, copy_vector
from dcm.regression.batch_fit import BatchFit, eliminate_sigmas
from dcm.regression.observations import Observations
from dcm.regression.tobit_likelihood import QuadraticModel, accumulate_row, build_quadratic_model

SIGNIFICANCE_LEVEL = 0.05
MIN_PIVOT_FRACTION = 1e-6
"""If omitting a cluster leaves less of a pivot, that cluster alone determines a parameter."""


class Inference(NamedTuple):
    standard_errors: FloatArray
    sigma_errors: FloatArray  # indexed by node
    confidence_intervals: FloatArray  # indexed [weight, lower or upper end]
    p_values: FloatArray
    cluster_count: int | None  # None if the rows are treated as independent


class _Jackknife(NamedTuple):
    """The arrays of `_sum_squared_steps`."""

    reduced_system: FloatArray  # of all rows, after eliminating ln sigma
    pivots: FloatArray  # of `reduced_system`
    borders: FloatArray  # of all rows, as in QuadraticModel
    cluster: QuadraticModel  # a buffer for the model of one cluster
    step: FloatArray  # a buffer
    squared_steps: FloatArray  # the result, for each weight and then a common ln sigma


def compute_inference(rows: Observations, fit: BatchFit, times: FloatArray | None) -> Inference:
    """`fit` is the fit of `rows`. The standard errors are clustered if some of `times` are equal."""
    errors, sigma_errors, cluster_count = fit.standard_errors, fit.sigma_errors, None
    if times is not None:
        order = np.argsort(times, kind="stable")
        starts = np.flatnonzero(np.diff(times[order], prepend=-np.inf, append=np.inf))
        if 1 < len(starts) - 1 < len(times):
            cluster_count = len(starts) - 1
            errors, sigma_errors = _compute_clustered_errors(rows, fit, order, starts)
    return derive_inference(fit.weights, errors, sigma_errors, cluster_count)


def derive_inference(
    weights: FloatArray, errors: FloatArray, sigma_errors: FloatArray, cluster_count: int | None = None
) -> Inference:
    """Add the confidence intervals and p-values that follow from the standard errors."""
    degrees_of_freedom = cluster_count and cluster_count - 1
    margins = compute_critical_value(SIGNIFICANCE_LEVEL, degrees_of_freedom) * errors
    return Inference(
        errors,
        sigma_errors,
        np.column_stack([weights - margins, weights + margins]),
        np.array([compute_p_value(t, degrees_of_freedom) for t in (weights / errors).tolist()]),
        cluster_count,
    )


def _compute_clustered_errors(
    rows: Observations, fit: BatchFit, order: IntArray, starts: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Cluster g has the rows order[starts[g] : starts[g + 1]]. Per-node sigmas keep their errors."""
    from dcm.numerics.jit import compile_function

    size, cluster_count, has_common_sigma = len(fit.weights), len(starts) - 1, len(fit.log_sigmas) == 1
    if has_common_sigma:
        rows = rows._replace(nodes=np.zeros_like(rows.nodes))
    _, system, borders = build_quadratic_model(rows, fit.weights, fit.log_sigmas)
    eliminate_sigmas(system, borders)
    triangular = system.copy()
    triangulate_system(triangular, size, PIVOT_TOLERANCE)
    cluster = QuadraticModel(0.0, np.zeros_like(system), np.zeros_like(borders))
    arrays = _Jackknife(system, np.diag(triangular).copy(), borders, cluster, *np.zeros((2, size + 1)))
    precisions = np.array([compute_exp(-log_sigma) for log_sigma in fit.log_sigmas])
    arguments = rows, fit.weights, precisions, order, starts, arrays
    skipped_count = compile_function(_sum_squared_steps, *arguments)(*arguments)
    jackknife_errors = np.sqrt(arrays.squared_steps * (cluster_count - 1) / cluster_count)
    errors = jackknife_errors[:size]
    sigma_errors = fit.sigmas * jackknife_errors[size] if has_common_sigma else fit.sigma_errors
    if skipped_count or not errors.all():  # the jackknife is blind to the noise of a skipped cluster
        return np.maximum(errors, fit.standard_errors), np.maximum(sigma_errors, fit.sigma_errors)
    return errors, sigma_errors


def _sum_squared_steps(
    rows: Observations,
    weights: FloatArray,
    precisions: FloatArray,
    order: IntArray,
    starts: IntArray,
    arrays: _Jackknife,
) -> int:
    """Sum the squared Newton steps that omit one cluster each. Return how many clusters cannot be omitted."""
    size, skipped_count, step = len(weights), 0, arrays.step
    system, borders = arrays.cluster.system, arrays.cluster.borders
    common_border = np.zeros(size + 2)
    for cluster in range(len(starts) - 1):
        members = order[starts[cluster] : starts[cluster + 1]]
        system[:] = 0.0
        for row in members:
            accumulate_row(rows, row, weights, precisions, system, borders)
        for i in range(size):
            for k in range(i, size):
                system[i, k] = arrays.reduced_system[i, k] - system[i, k]
        copy_vector(borders[0], common_border)
        is_determined = True
        for row in members:
            index = rows.nodes[row]
            if borders[index, size + 1] > 0.0:
                is_determined &= _replace_border(system, arrays.borders[index], borders[index])
        triangulate_system(system, size, PIVOT_TOLERANCE)
        for i in range(size):
            is_determined &= system[i, i] > MIN_PIVOT_FRACTION * arrays.pivots[i]
        if not is_determined:
            skipped_count += 1
            continue
        back_substitute(system, size, step)
        total_border = arrays.borders[0]
        coupling = compute_dot_product(step[:size], total_border) - compute_dot_product(
            step[:size], common_border
        )
        step[size] = (common_border[size] - coupling) / (total_border[size + 1] - common_border[size + 1])
        for i in range(size + 1):
            arrays.squared_steps[i] += step[i] * step[i]
    return skipped_count


def _replace_border(system: FloatArray, total: FloatArray, cluster: FloatArray) -> bool:
    """Undo the elimination of one ln sigma, eliminate it without the cluster's rows, and zero `cluster`.

    Return whether the remaining rows determine that sigma.
    """
    size = len(total) - 2
    remaining_curvature = total[size + 1] - cluster[size + 1]
    for i in range(size):
        old_factor, new_factor = total[i] / total[size + 1], (total[i] - cluster[i]) / remaining_curvature
        for k in range(i, size):
            system[i, k] += old_factor * total[k] - new_factor * (total[k] - cluster[k])
        system[i, size] -= new_factor * cluster[size]
    for i in range(size + 2):
        cluster[i] = 0.0
    return bool(remaining_curvature > MIN_PIVOT_FRACTION * total[size + 1])
