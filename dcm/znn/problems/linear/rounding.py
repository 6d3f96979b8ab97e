"""The tolerances on residuals and errors of P X = Q that two machines compute from the same X."""

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation
from dcm.znn.norms import compute_norm
from dcm.znn.step_system import ROUNDING_TOLERANCE


def compute_residual_tolerance(equation: Equation, index: int, X: FloatArray) -> float:
    """Return the tolerance on each entry of P X − Q at sample `index`."""
    sample, X_norm = equation.get_sample(index), compute_norm(X)
    scale = compute_norm(sample.P) * X_norm + compute_norm(sample.Q)
    tolerance = float(ROUNDING_TOLERANCE * scale / X.size**0.5)
    if equation.stored_format == 1:
        return tolerance
    errors = equation.bound_sample_errors(index)
    return tolerance + _multiply_bound(errors.P, X_norm) + errors.Q


def bound_solution_rounding(equation: Equation, index: int) -> float:
    """A solution that is 0 only up to rounding can be exactly 0 on another machine."""
    tolerance = compute_residual_tolerance(equation, index, np.zeros(equation.shape))
    return tolerance * float(np.linalg.matrix_norm(np.linalg.inv(equation.get_sample(index).P), ord=np.inf))


def compute_error_tolerances(
    equation: Equation, index: int, X_norm: float, error: float
) -> tuple[float, float]:
    """Return the tolerances on the error of an X at sample `index`, and on its distance from `truth`."""
    P_norm, Q_norm = map(compute_norm, equation.get_linear_system(index))
    errors = equation.bound_metric_errors(index)
    truth_norm = compute_norm(equation.compute_exact_solution(index)) if equation.has_truth else 0.0
    return (
        ROUNDING_TOLERANCE * (P_norm * X_norm + Q_norm)
        + _multiply_bound(errors.per_X, X_norm)
        + _multiply_bound(errors.per_error, error)
        + errors.constant,
        ROUNDING_TOLERANCE * (X_norm + truth_norm) + errors.truth,
    )


def _multiply_bound(bound: float, factor: float) -> float:
    """An infinite bound contributes nothing if `factor` is zero."""
    return bound * factor if factor else 0.0
