"""The decisions that depend on the singular values of a sample's P. Every machine must make the same ones.

The source chooses P, so it can put a condition number exactly at a threshold. Near one, the singular values
are computed again without LAPACK, in operations whose order is fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.preconditioning import MAX_UNPRECONDITIONED_CONDITION
from dcm.znn.equation.singularity import MAX_CONDITION
from dcm.znn.norms import compute_score

MIN_NORM = 1e-30
# Relative to the threshold. The error of LAPACK is a few epsilon times the condition number.
_SINGULARITY_MARGIN = 0.05
_PRECONDITIONING_MARGIN = 1e-9
_MIN_ROUNDED_UP_MANTISSA = 0.7022224378689986
"""2 ** -0.51, as in `choose_preconditioner_scale`."""
_MAX_SWEEP_COUNT = 30
_ORTHOGONALITY_TOLERANCE = 1e-14


class Conditioning(NamedTuple):
    fault: str | None
    needs_preconditioner: bool = False


def assess_conditioning(P: FloatArray, operator_name: str) -> Conditioning:
    """The entries of P must be finite."""
    if (largest_entry := abs(P).max()) < MIN_NORM:
        return Conditioning(
            f"{operator_name} is singular: its largest entry is {largest_entry:.3g}, below {MIN_NORM:g}"
        )
    condition, spectral_condition = _compute_conditions(np.linalg.svd(P, compute_uv=False))
    if (
        abs(condition / MAX_CONDITION - 1) < _SINGULARITY_MARGIN
        or abs(spectral_condition / MAX_UNPRECONDITIONED_CONDITION - 1) < _PRECONDITIONING_MARGIN
    ):
        condition, spectral_condition = _compute_conditions(compute_singular_values_reproducibly(P))
    if condition > MAX_CONDITION:
        return Conditioning(
            f"{operator_name} is singular: its condition number is {condition:.3g}, above {MAX_CONDITION:g}"
        )
    return Conditioning(None, P.shape[0] != P.shape[1] or spectral_condition > MAX_UNPRECONDITIONED_CONDITION)


def compute_preconditioner_scale(P: FloatArray) -> float:
    """Return the s that `choose_preconditioner_scale` derives from P, without LAPACK or libm."""
    mantissa, exponent = math.frexp(compute_score(P) / math.sqrt(min(P.shape)))
    return math.ldexp(1.0, exponent - (mantissa < _MIN_ROUNDED_UP_MANTISSA))


def compute_singular_values_reproducibly(P: FloatArray) -> FloatArray:
    """One-sided Jacobi rotations, in round-robin order. The result is in descending order."""
    vectors = np.array(P if P.shape[0] <= P.shape[1] else P.T)
    count = len(vectors)
    if count % 2:
        vectors = np.vstack([vectors, np.zeros_like(vectors[0])])
    order = np.arange(len(vectors))
    for _ in range(_MAX_SWEEP_COUNT):
        rotation_count = 0
        for _ in range(len(order) - 1):
            rotation_count += _rotate_pairs(vectors, order[: len(order) // 2], order[len(order) // 2 :][::-1])
            order[1:] = np.roll(order[1:], 1)
        if not rotation_count:
            break
    return np.sort(np.sqrt(_sum_rows(vectors * vectors)))[::-1][:count]


def _rotate_pairs(vectors: FloatArray, first: np.ndarray, second: np.ndarray) -> int:
    """Make each row of `first` orthogonal to its row of `second`, and return the number of rotations."""
    x, y = vectors[first], vectors[second]
    xx, yy, xy = _sum_rows(x * x), _sum_rows(y * y), _sum_rows(x * y)
    is_rotated = abs(xy) > _ORTHOGONALITY_TOLERANCE * np.sqrt(xx * yy)
    with np.errstate(all="ignore"):
        ratio = (yy - xx) / (2 * xy)
        tangent = np.where(is_rotated, np.copysign(1, ratio) / (abs(ratio) + np.sqrt(1 + ratio * ratio)), 0)
    cosine = (1 / np.sqrt(1 + tangent * tangent))[:, None]
    sine = cosine * tangent[:, None]
    vectors[first], vectors[second] = cosine * x - sine * y, sine * x + cosine * y
    return int(is_rotated.sum())


def _sum_rows(matrix: FloatArray) -> FloatArray:
    """Unlike `sum`, `cumsum` has a defined order."""
    return np.cumsum(matrix, axis=1)[:, -1]


def _compute_conditions(singular_values: FloatArray) -> tuple[float, float]:
    """Return ‖P‖_F / σ_min and σ_max / σ_min."""
    values = singular_values.tolist()
    if not values[-1]:
        return math.inf, math.inf
    return math.sqrt(math.fsum(value * value for value in values)) / values[-1], values[0] / values[-1]
