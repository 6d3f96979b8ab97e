"""Weighted support vector data description: the smallest enclosing sphere in a Gaussian kernel's space.

The dual (eq. 2) is: minimise a'Ga subject to sum a = 1 and 0 <= a <= bound, with G = exp(-gamma |x - x'|^2).
A model is a matrix with one row per point: its coordinates, then its dual weight a.
"""

import math

from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import compute_exp_negative, compute_squared_distance, copy_vector

_BOUND_TOLERANCE = 1e-12
_GAP_TOLERANCE = 1e-6  # on the optimality gap, relative to the mean of 1 - G
_MAX_STEPS_PER_POINT = 200  # in case rounding errors prevent convergence


def fit_svdd(model: FloatArray, gamma: float, scratch: FloatArray) -> float:
    """Replace the upper bounds in the model's last column by a. Return rho, the value of Ga on the surface.

    `scratch` needs len(model) + 3 rows and len(model) columns.
    """
    point_count, dimension = len(model), model.shape[1] - 1
    gram, bounds = scratch, scratch[point_count, :point_count]
    a, gradient = scratch[point_count + 1, :point_count], scratch[point_count + 2, :point_count]
    bound_sum = dissimilarity_sum = 0.0
    for i in range(point_count):
        gram[i, i], bounds[i], a[i], gradient[i] = 1.0, model[i, dimension], 0.0, 0.0
        bound_sum += bounds[i]
        for j in range(i):
            gram[i, j] = gram[j, i] = compute_exp_negative(
                gamma * compute_squared_distance(model[i, :dimension], model[j])
            )
            dissimilarity_sum += 1.0 - gram[i, j]
    if bound_sum < 1.0:  # otherwise the problem is infeasible
        for i in range(point_count):
            bounds[i] /= bound_sum
    _initialise_weights(gram, bounds, a, gradient)
    tolerance = _GAP_TOLERANCE * dissimilarity_sum / max(1, point_count * (point_count - 1) // 2) + 1e-15
    for _ in range(_MAX_STEPS_PER_POINT * point_count):
        if not _run_smo_step(gram, bounds, a, gradient, tolerance):
            break
    for i in range(point_count):
        model[i, dimension] = a[i]
    return _compute_rho(bounds, a, gradient)


def compact_support_vectors(model: FloatArray) -> int:
    """Move the support vectors, which alone define the sphere, to the first rows. Return their number."""
    support_count = 0
    for i in range(len(model)):
        if model[i, -1] > 0.0:
            copy_vector(model[i], model[support_count])
            support_count += 1
    return support_count


def compute_radius_excess(model: FloatArray, rho: float, gamma: float, point: FloatArray) -> float:
    """Return the squared distance from the centre minus the squared radius (eq. 4); positive outside."""
    dimension, similarity = model.shape[1] - 1, 0.0
    for i in range(len(model)):
        similarity += model[i, dimension] * compute_exp_negative(
            gamma * compute_squared_distance(model[i, :dimension], point)
        )
    return 2.0 * (rho - similarity)


def _find_min_gradient_point(bounds: FloatArray, a: FloatArray, gradient: FloatArray) -> int:
    """Consider only points whose weight is below its bound. Return -1 if there is none."""
    best_index, min_gradient = -1, math.inf
    for i in range(len(a)):
        if a[i] < bounds[i] - _BOUND_TOLERANCE and gradient[i] < min_gradient:
            best_index, min_gradient = i, gradient[i]
    return best_index


def _initialise_weights(gram: FloatArray, bounds: FloatArray, a: FloatArray, gradient: FloatArray) -> None:
    """Find a feasible start by repeatedly giving weight to the point farthest from those already chosen."""
    remaining = 1.0
    while remaining > _BOUND_TOLERANCE:
        i = _find_min_gradient_point(bounds, a, gradient)
        if i < 0:
            return
        a[i] = min(bounds[i], remaining)
        remaining -= a[i]
        for k in range(len(a)):
            gradient[k] += a[i] * gram[i, k]


def _run_smo_step(
    gram: FloatArray, bounds: FloatArray, a: FloatArray, gradient: FloatArray, tolerance: float
) -> bool:
    """Sequential minimal optimisation: move weight within the pair with the largest gain, if any."""
    target = _find_min_gradient_point(bounds, a, gradient)
    if target < 0:
        return False
    source, best_gain, amount = -1, 0.0, 0.0
    for j in range(len(a)):
        gap = gradient[j] - gradient[target]
        if a[j] > _BOUND_TOLERANCE and gap > tolerance:
            optimal_step = gap / max(2.0 - 2.0 * gram[target, j], 1e-15)
            if gap * optimal_step > best_gain:
                source, best_gain, amount = j, gap * optimal_step, optimal_step
    if source < 0:
        return False
    amount = min(amount, min(bounds[target] - a[target], a[source]))
    a[target] += amount
    a[source] -= amount
    for k in range(len(a)):
        gradient[k] += amount * (gram[target, k] - gram[source, k])
    return True


def _compute_rho(bounds: FloatArray, a: FloatArray, gradient: FloatArray) -> float:
    total, surface_count, outside, inside = 0.0, 0, -math.inf, math.inf
    for i in range(len(a)):
        if a[i] <= _BOUND_TOLERANCE:
            inside = min(inside, gradient[i])
        elif a[i] >= bounds[i] - _BOUND_TOLERANCE:
            outside = max(outside, gradient[i])
        else:
            total += gradient[i]
            surface_count += 1
    if surface_count:
        return total / surface_count
    # No point lies on the surface, a case that eq. 3 omits: use the midpoint between inside and outside.
    return outside if inside == math.inf else 0.5 * (outside + inside)
